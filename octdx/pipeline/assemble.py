"""Step 3, on a worker: gathers one partition's people from every piece, and decides their results."""

import math
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from octdx.pipeline.job import Job
from octdx.pipeline.rows import decide_people
from octdx.pipeline.score import BUCKETS
from octdx.storage import Location

PARTITION_ROWS = 250_000


class Partition(NamedTuple):
    buckets: range
    fingerprints: list[str]


class Assembled(NamedTuple):
    results: Location
    rejects: Location
    rows_used: int
    rows_rejected: int


def partition(fingerprints: list[str], rows: int, partition_rows: int = PARTITION_ROWS) -> list[Partition]:
    count = min(math.ceil(rows / partition_rows), BUCKETS)
    return [Partition(range(BUCKETS * n // count, BUCKETS * (n + 1) // count), fingerprints) for n in range(count)]


def assemble_partition(job: Job, part: Partition) -> Assembled:
    own = (pc.field("bucket") >= part.buckets.start) & (pc.field("bucket") < part.buckets.stop)
    rows = pa.concat_tables(
        job.output.piece(fingerprint).read_table(filters=own, page_checksum_verification=True)
        for fingerprint in part.fingerprints
    )
    decided = decide_people(job.bundle, rows.drop_columns("bucket").replace_schema_metadata())
    results, rejects = (job.scratch / f"{name}-{part.buckets.start}.parquet" for name in ("results", "rejects"))
    for file, table in ((results, decided.results), (rejects, decided.rejects)):
        file.write_table(table, use_dictionary=["source_file", "detail"], write_statistics=False)
    return Assembled(results, rejects, decided.rows_used, decided.rejects.num_rows)
