"""On a worker: gathers one partition's people from every piece, and decides their results."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa

from octdx.pipeline import withdrawn_list
from octdx.pipeline.job import Job, Run
from octdx.pipeline.steps.outdated import Outdated
from octdx.pipeline.steps.score import BUCKETS
from octdx.schema.tables import REJECTS
from octdx.scoring.deciding import Decided, decide_people
from octdx.scoring.referrals import refer
from octdx.storage import Location
from octdx.storage.arrow import read_arrow, read_whole, write_arrow

PARTITION_ROWS = 250_000


class Partition(NamedTuple):
    buckets: range
    pieces: list[str]


class Assembled(NamedTuple):
    results: Location
    rejects: Location
    ungraded: Location
    referrals: Location
    columns: list[str]  # of the results
    rows_used: int
    rows_rejected: int


class Assembly(NamedTuple):
    """Every partition's rows, left in the store so that no process need hold them all. A run is made from these."""

    parts: list[Assembled]
    rows_withdrawn: int

    def results(self, *columns: str) -> Iterator[pa.Table]:
        return (read_arrow(part.results, columns=columns) for part in self.parts)

    def rejects(self) -> Iterator[pa.Table]:
        yield from (read_arrow(part.rejects) for part in self.parts)
        if self.rows_withdrawn:
            anonymous = REJECTS.from_records([{"reason": withdrawn_list.REASON, "detail": withdrawn_list.DETAIL}])
            yield anonymous.take(pa.repeat(0, self.rows_withdrawn))

    def ungraded(self) -> pa.Table:
        return pa.concat_tables(read_arrow(part.ungraded) for part in self.parts)

    def referrals(self) -> pa.Table:
        return pa.concat_tables(read_arrow(part.referrals) for part in self.parts)

    @contextmanager
    def at_hand(self) -> Iterator["Assembly"]:
        """With the results on this machine's disk. In a store, each column of each part costs several requests."""
        with TemporaryDirectory() as folder:
            parts = []
            for part in self.parts:
                if not part.results.is_local:
                    (copy := Location.of(folder) / part.results.name).write(read_whole(part.results), durable=False)
                    part = part._replace(results=copy)
                parts.append(part)
            yield self._replace(parts=parts)

    def has(self, name: str) -> bool:
        return name in self.parts[0].columns

    def column(self, name: str) -> pa.ChunkedArray:
        """All null if the results lack it, as those of a published run lack what was never published."""
        if not self.has(name):
            return pa.chunked_array([pa.nulls(len(self.column("score")))])
        return pa.concat_tables(self.results(name))[name]


def bucket_ranges(rows: int, partition_rows: int = PARTITION_ROWS) -> list[range]:
    count = min(math.ceil(rows / partition_rows), BUCKETS)
    return [range(BUCKETS * n // count, BUCKETS * (n + 1) // count) for n in range(count)]


def assemble_partition(job: Job, part: Partition) -> Assembled:
    try:
        most = len(part.buckets) >= BUCKETS / 4
        pieces = [read_arrow(job.output.piece(name), part.buckets, most=most) for name in part.pieces]
    except (FileNotFoundError, pa.ArrowInvalid):
        raise Outdated(
            "A scored piece was removed or damaged during the run. Leave `work/` alone, and run again."
        ) from None
    return set_aside(job, part.buckets, decide_people(job.bundle, pa.concat_tables(pieces)))


def set_aside(run: Run, buckets: range, decided: Decided) -> Assembled:
    tables = {
        "results": decided.results,
        "rejects": decided.rejects,
        "ungraded": decided.ungraded,
        "referrals": refer(decided.results, decided.ungraded, run.condition.per_eye),
    }
    files = {name: run.scratch / f"{name}-{buckets.start}.arrow" for name in tables}
    for name, table in tables.items():
        write_arrow(files[name], table)
    results, rejects, ungraded, referrals = files.values()
    columns = decided.results.column_names
    return Assembled(results, rejects, ungraded, referrals, columns, decided.rows_used, decided.rejects.num_rows)
