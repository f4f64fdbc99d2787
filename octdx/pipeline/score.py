"""Step 2, on a worker: reads one piece from the store and leaves its narrow rows in `work/`."""

import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from octdx.errors import OctdxError
from octdx.inputs.formats import open_source
from octdx.inputs.hashing import hash_texts
from octdx.pipeline.checks import Tally, tally
from octdx.pipeline.job import Job
from octdx.pipeline.plan import Piece
from octdx.pipeline.rows import measure_scans
from octdx.storage import Location

BUCKETS = 256  # of people; a partition is a range of them
_ROW_GROUP = 8192


class Receipt(NamedTuple):
    fingerprint: str
    tallies: list[Tally]
    reused: bool


def score_piece(job: Job, piece: Piece) -> Receipt:
    target = job.output.piece(piece.fingerprint)
    if (tallies := _stored_tallies(target)) is not None:
        return Receipt(piece.fingerprint, tallies, reused=True)
    batches = []
    for each in piece.slices:
        file = each.file.location
        with open_source(file, job.reader.layout.encoding, each.row_groups) as source:
            batches += [measure_scans(job.bundle, scans) for scans in job.reader.read(source, file.url)]
            if each.file.has_changed():
                raise OctdxError("A file changed while it was read. Run again when the export has finished.")
    if not batches:
        return Receipt(piece.fingerprint, [], reused=False)
    rows = pa.concat_tables(batches)
    tallies = tally(rows)
    # Sorted, so that a partition reads only the row groups that hold its people.
    bucket = (hash_texts(rows["person_id"]) % BUCKETS).astype(np.uint8)
    rows = rows.append_column("bucket", pa.array(bucket)).take(np.argsort(bucket, kind="stable"))
    target.write_table(
        rows.replace_schema_metadata({"tallies": json.dumps(tallies)}),
        row_group_size=_ROW_GROUP,
        use_dictionary=["source_file", "detail"],
        write_statistics=["bucket"],
        write_page_checksum=True,
    )
    return Receipt(piece.fingerprint, tallies, reused=False)


def _stored_tallies(piece: Location) -> list[Tally] | None:
    """None when the piece is absent or cut short, so that it is scored again."""
    try:
        with piece.open() as stream:
            return [Tally(*each) for each in json.loads(pq.read_metadata(stream).metadata[b"tallies"])]
    except (FileNotFoundError, pa.ArrowInvalid):
        return None
