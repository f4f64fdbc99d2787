"""Step 2, on a worker: reads one piece from the store and leaves its narrow rows in `work/`."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from octdx.errors import OctdxError
from octdx.inputs.hashing import hash_texts
from octdx.pipeline.checks import Tally, tally
from octdx.pipeline.job import Job
from octdx.pipeline.plan import Piece
from octdx.pipeline.rows import measure_scans
from octdx.storage import Location
from octdx.storage.arrow import read_about, write_arrow

BUCKETS = 32  # of people; a partition is a range of them


class Receipt(NamedTuple):
    fingerprint: str
    tallies: list[Tally]
    reused: bool


def score_piece(job: Job, piece: Piece) -> Receipt:
    target = job.output.piece(piece.fingerprint)
    if (tallies := _stored_tallies(target)) is not None:
        return Receipt(piece.fingerprint, tallies, reused=True)
    batches: list[pa.Table] = []
    for each in piece.slices:
        file = each.file.location
        batches += map(partial(measure_scans, job.bundle), job.reader.read_file(file, each.row_groups))
        if each.file.has_changed():
            raise OctdxError("A file changed while it was read. Run again when the export has finished.", file.url)
    if not batches:
        return Receipt(piece.fingerprint, [], reused=False)
    rows = pa.concat_tables(batches)
    tallies = tally(rows)
    write_arrow(target, rows.schema, _by_bucket(rows), about=tallies)
    return Receipt(piece.fingerprint, tallies, reused=False)


def _by_bucket(rows: pa.Table) -> list[pa.RecordBatch]:
    """One batch for each bucket, so that a partition fetches its own people and no others."""
    (batch,) = rows.combine_chunks().to_batches()
    bucket = (hash_texts(batch["person_id"]) % BUCKETS).astype(np.uint8)
    ordered = batch.take(np.argsort(bucket, kind="stable"))
    ends = np.cumsum(np.bincount(bucket, minlength=BUCKETS))
    return [ordered[start:end] for start, end in pairwise([0, *ends])]


def _stored_tallies(piece: Location) -> list[Tally] | None:
    """None when the piece is absent or cut short, so that it is scored again."""
    try:
        return [Tally(*each) for each in read_about(piece)]
    except (FileNotFoundError, pa.ArrowInvalid):
        return None
