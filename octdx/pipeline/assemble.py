"""Step 3, on a worker: gathers one partition's people from every piece, and decides their results."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from octdx.pipeline.job import Job
from octdx.pipeline.rows import decide_people
from octdx.pipeline.score import BUCKETS
from octdx.storage import Location
from octdx.storage.arrow import read_arrow, write_arrow

PARTITION_ROWS = 250_000


class Partition(NamedTuple):
    buckets: range
    fingerprints: list[str]


class Assembled(NamedTuple):
    results: Location
    rejects: Location
    rows_used: int
    rows_rejected: int


class Assembly(NamedTuple):
    """Every partition's rows, left in the store so that no process need hold them all."""

    parts: list[Assembled]

    def results(self) -> Iterator[pa.Table]:
        return (read_arrow(part.results) for part in self.parts)

    def rejects(self) -> Iterator[pa.Table]:
        return (read_arrow(part.rejects) for part in self.parts)

    def column(self, name: str) -> pa.ChunkedArray:
        return pa.concat_tables(read_arrow(part.results, columns=[name]) for part in self.parts)[name]


def partition(fingerprints: list[str], rows: int, partition_rows: int = PARTITION_ROWS) -> list[Partition]:
    count = min(math.ceil(rows / partition_rows), BUCKETS)
    return [Partition(range(BUCKETS * n // count, BUCKETS * (n + 1) // count), fingerprints) for n in range(count)]


def assemble_partition(job: Job, part: Partition) -> Assembled:
    pieces = (read_arrow(job.output.piece(fingerprint), part.buckets) for fingerprint in part.fingerprints)
    decided = decide_people(job.bundle, pa.concat_tables(pieces).combine_chunks())
    results, rejects = (job.scratch / f"{name}-{part.buckets.start}.arrow" for name in ("results", "rejects"))
    for file, table in ((results, decided.results), (rejects, decided.rejects)):
        write_arrow(file, table.schema, table.combine_chunks().to_batches())
    return Assembled(results, rejects, decided.rows_used, decided.rejects.num_rows)
