"""Part of step 2: finds the values that each piece's scans take from their people's other scans.

A piece's rows are measured with those values, so a piece is scored again when they change.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.pipeline.context import PARTITION_ROWS, StepRunner
from octdx.pipeline.file_states import without_held
from octdx.pipeline.manifest import PieceReceipt, digest
from octdx.pipeline.pieces import count_shares, read_share
from octdx.schema.carrying import LASTING, Origin, origin_of
from octdx.scoring.carrying import changes_for, compared_columns, find_carried
from octdx.storage import Location, concurrently

NOTHING = pl.DataFrame()


class _Carrying(NamedTuple):
    work: Location
    pieces: list[PieceReceipt]
    shares: int
    held: list[str]  # files


def find_outdated(
    work: Location, receipts: Sequence[PieceReceipt], steps: StepRunner, held: list[str]
) -> dict[str, pl.DataFrame]:
    """Give the carried values of each piece that was scored with other ones, by its fingerprint."""
    found: list[dict[str, pl.DataFrame]] = []
    if _may_carry(receipts):
        rows = sum(count[2] for receipt in receipts for file in receipt.files for count in file.row_counts)
        pieces = [receipt.model_copy(update={"files": []}) for receipt in receipts if receipt.name]  # to travel light
        carrying = _Carrying(work, pieces, count_shares(rows, PARTITION_ROWS), held)
        found = steps.map("carry", _carry_in_share, carrying, range(carrying.shares))
    outdated = {}
    for receipt in receipts:
        parts = [share[receipt.fingerprint] for share in found if receipt.fingerprint in share]
        carried = pl.concat(parts, how="vertical_relaxed") if parts else NOTHING
        if carried_digest(carried) != receipt.carried_digest:
            outdated[receipt.fingerprint] = carried
    return outdated


def carried_digest(carried: pl.DataFrame) -> str:
    """Hash a piece's carried values, in any order."""
    return digest(np.sort(carried.hash_rows().to_numpy()).tobytes().hex()) if len(carried) else ""


def origins_in(rows: pa.Table) -> dict[str, list[Origin]]:
    """List for each lasting value the origins that any of a piece's rows has."""
    names = (name for name in LASTING if origin_of(name) in rows.column_names)
    return {name: sorted(map(Origin, pc.unique(rows[origin_of(name)]).to_pylist())) for name in names}


def _may_carry(receipts: Sequence[PieceReceipt]) -> bool:
    """Tell from the receipts alone whether the rows need to be compared."""
    by_name = [{origin for receipt in receipts for origin in receipt.origins.get(name, ())} for name in LASTING]
    return any(Origin.DISTANT in origins or {Origin.GIVES, Origin.LACKS} <= origins for origins in by_name)


def _carry_in_share(carrying: _Carrying, number: int) -> dict[str, pl.DataFrame]:
    def read(piece: PieceReceipt) -> pa.Table:
        return compared_columns(without_held(read_share(carrying.work, piece, number, carrying.shares), carrying.held))

    tables = concurrently(read, carrying.pieces)
    carried = find_carried(pa.concat_tables(tables, promote_options="default"))
    changes = {
        piece.fingerprint: changes_for(rows, carried) for piece, rows in zip(carrying.pieces, tables, strict=True)
    }
    return {fingerprint: own for fingerprint, own in changes.items() if len(own)}
