"""On a worker: reads one piece from the store and leaves its narrow rows in `work/`."""

import zlib
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.hashing import hash_texts
from octdx.inputs.pool import Pool
from octdx.pipeline.job import Job
from octdx.pipeline.steps.images import looking_up
from octdx.pipeline.steps.outdated import unchanging
from octdx.pipeline.steps.plan import Piece
from octdx.schema.scans import as_array
from octdx.scoring.checks import Tally, tally
from octdx.scoring.measuring import measure_scans
from octdx.storage.arrow import decode_arrow, encode_arrow, read_whole

BUCKETS = 32  # of people; a partition is a range of them


class Receipt(NamedTuple):
    name: str | None  # in `work/`; None for a piece without rows
    tallies: list[Tally]
    withdrawn: int  # scans that are counted in the tallies, and not stored
    reused: bool
    near_miss: bool = False  # whether a stored id is almost one of the withdrawn


def score_piece(job: Job, piece: Piece) -> Receipt:
    for name in piece.stored:
        if receipt := _reuse(job, piece, name):
            return receipt
    if not (batches := list(filter(len, _measured(job, piece)))):
        return Receipt(None, [], 0, reused=False)
    rows, tallies = _without_withdrawn(job, pa.concat_tables(batches))
    withdrawn = sum(map(len, batches)) - len(rows)
    del batches  # so that no more than two copies of the rows are ever held
    rows, buckets = _by_bucket(rows.drop_columns("doubts"))  # which the tallies now hold
    listed = len(job.withdrawn) if withdrawn else 0
    about = {"tallies": tallies, "withdrawn": withdrawn, "listed": listed, "context": _context(job, rows, listed)}
    data = encode_arrow(rows.schema, buckets, about)
    job.output.piece(name := _name(piece, data)).write(data, durable=False)
    return Receipt(name, tallies, withdrawn, reused=False, near_miss=job.withdrawn.nearly_among(rows["person_id"]))


def _measured(job: Job, piece: Piece) -> Iterator[pa.Table]:
    measure, look, pool = partial(measure_scans, job.bundle), looking_up(job, piece.images), Pool()
    for each in piece.slices:
        with unchanging(each.file):
            yield from map(measure, job.reader.read_file(each.file.location, each.parts, look, pool))
    yield from map(measure, pool.scans())


def bucket_of(person_ids: pa.Array) -> np.ndarray:
    return (hash_texts(person_ids) % BUCKETS).astype(np.uint8)


def _name(piece: Piece, data: pa.Buffer) -> str:
    """With the checksum, a name never stands for two contents, and any damage shows."""
    return f"{piece.fingerprint}-{zlib.crc32(data):08x}"


def _context(job: Job, rows: pa.Table, listed: int) -> list[str]:
    """What the rows depend on that is not known until they have been read, and so is not in the fingerprint."""
    return [job.reader.joined_digest(as_array(rows["person_id"])), job.withdrawn.digest(listed)]


def _reuse(job: Job, piece: Piece, name: str) -> Receipt | None:
    try:
        data = read_whole(job.output.piece(name))
    except FileNotFoundError:
        return None
    if _name(piece, data) != name:
        return None
    rows, about = decode_arrow(data)
    if job.withdrawn and pc.any(job.withdrawn.among(rows["person_id"])).as_py():
        return None
    if about["context"] != _context(job, rows, about["listed"]):
        return None
    tallies, near_miss = [Tally(*each) for each in about["tallies"]], job.withdrawn.nearly_among(rows["person_id"])
    return Receipt(name, tallies, about["withdrawn"], reused=True, near_miss=near_miss)


def _without_withdrawn(job: Job, rows: pa.Table) -> tuple[pa.Table, list[Tally]]:
    """Nothing of them stays but a count: not even the name of a file that holds nobody else."""
    if not job.withdrawn or not pc.any(gone := job.withdrawn.among(rows["person_id"])).as_py():
        return rows, tally(rows)
    kept = rows.filter(pc.invert(gone))
    kept = pa.table(list(map(_without_unused_texts, kept.columns)), kept.schema)
    tallies = tally(kept)
    files = {each.file for each in tallies}
    # They count as valid, so that a withdrawal never makes a file mostly invalid.
    left = [
        Tally(each.file if each.file in files else None, None, None, each.rows) for each in tally(rows.filter(gone))
    ]
    return kept, [*tallies, *left]


def _without_unused_texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_dictionary(column.type):
        return column
    return column.cast(column.type.value_type).dictionary_encode().cast(column.type)


def _by_bucket(rows: pa.Table) -> tuple[pa.Table, list[pa.RecordBatch]]:
    """The rows in order, and as one batch for each bucket, so that a partition fetches its own people and no others."""
    bucket = bucket_of(as_array(rows["person_id"]))
    rows = rows.take(np.argsort(bucket, kind="stable"))
    batch = pa.record_batch(list(map(as_array, rows.columns)), rows.schema)
    ends = np.cumsum(np.bincount(bucket, minlength=BUCKETS))
    return rows, [batch[start:end] for start, end in pairwise([0, *ends])]
