"""Reconciles the copies of one scan. docs/reference/corrections.md has the rules in words.

Copies are rows of one eye and visit with the same measurements. A rescan has other measurements.
"""

from collections.abc import Iterable

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.schema.columns import COVARIATES
from octdx.schema.rows import (
    FILE_RANK,
    MEASUREMENT_HASH,
    PRECEDENCE,
    REJECTION,
    kept_columns,
    take_frame,
    to_frame,
    with_columns,
)
from octdx.schema.scans import LOW_QUALITY, SUPERSEDED
from octdx.schema.visit_order import TIMES, visit_order

COPIES = ("exam", MEASUREMENT_HASH)  # the columns that copies share

_EXAM = ["person_id", *TIMES, "eye"]
_DESCRIPTION = ("label", "sex", "site", "quality", *COVARIATES)
_NEVER_SCORED = ("label", "site", "quality")  # so that they can be filled in after a scan has been measured


def repeated_scans(rows: pa.Table, columns: Iterable[str] = ()) -> pl.DataFrame:
    """Select the scans whose eye and visit has several that are usable or only of low quality.

    Each has its `position` in the rows, and a number for its `exam`.
    """
    scans = to_frame(rows, [*_EXAM, "reason", "model_id"]).with_row_index("position")
    repeated = (
        scans.filter(pl.col("reason").cast(pl.String).fill_null(LOW_QUALITY) == LOW_QUALITY)
        .drop_nulls("person_id")
        # Two models stand for two devices, whose scans are never one.
        .select("position", exam=pl.struct("person_id", visit_order(), "eye", "model_id").hash())
        .filter(pl.col("exam").is_duplicated())
    )
    names = [*REJECTION.names, MEASUREMENT_HASH, PRECEDENCE.name, "source_file", *_DESCRIPTION, *columns]
    found = take_frame(rows, repeated["position"], names).with_columns(
        # A CSV file's copy of a float32 column differs from it in the further digits.
        pl.col(pl.Float64).cast(pl.Float32),
        pl.col(PRECEDENCE.name).cast(pl.Int32).fill_null(0),
        is_usable=pl.col("reason").is_null(),
    )
    return repeated.hstack(found)


def differs_from_first_copy(scans: pl.DataFrame, order: pl.Expr) -> pl.Expr:
    """Tell whether a scan has another value than the copy that comes first in this order and has one."""
    differences = [pl.lit(False)]
    for name in (name for name in _DESCRIPTION if scans[name].is_not_null().any()):
        place = pl.when(pl.col(name).is_not_null()).then(order)
        first = pl.col(name).sort_by(place, nulls_last=True).first().over(COPIES)
        differences.append(((pl.col(name) != first) & (order > place.min().over(COPIES))).fill_null(False))
    return pl.any_horizontal(differences)


def reject_copies_of_poor_scans(rows: pa.Table) -> pa.Table:
    """Reject a scan without a quality if a copy of it shows that its quality is low."""
    if not rows["quality"].null_count or not pc.any(pc.equal(rows["reason"], LOW_QUALITY)).as_py():
        return rows
    scans = repeated_scans(rows)
    poor = scans.filter(reason=LOW_QUALITY).group_by(COPIES).agg(pl.min(*REJECTION.names))
    unknown = scans.filter("is_usable", pl.col("quality").is_null()).select("position", *COPIES)
    return reject_at(rows, unknown.join(poor, on=COPIES))


def fill_from_copies(used: pa.Table, rejects: pa.Table) -> pa.Table:
    """Fill the used scans' blank labels, sites, qualities and kept columns from their superseded copies."""
    copies = rejects.filter(pc.equal(rejects["reason"], SUPERSEDED))
    names = [name for name in (*_NEVER_SCORED, *kept_columns(used.column_names)) if _may_fill(name, used, copies)]
    if not names:
        return used
    scan = pl.struct("person_id", visit_order(), "eye", MEASUREMENT_HASH).hash().alias("scan")
    values = (
        to_frame(copies, [*_EXAM, MEASUREMENT_HASH, FILE_RANK, *names])
        .group_by(scan)
        # The latest file's where files correct each other, and otherwise one that does not depend on the files.
        .agg(
            pl.col(name).sort_by(pl.col(name).is_null(), -pl.col(FILE_RANK).cast(pl.Int32), name).first()
            for name in names
        )
    )
    found = to_frame(used, [*_EXAM, MEASUREMENT_HASH]).select(scan).join(values, "scan", "left", maintain_order="left")
    filled = to_frame(used, names).select(pl.col(name).fill_null(found[name]) for name in names)
    return with_columns(used, filled).cast(used.schema)


def _may_fill(name: str, used: pa.Table, copies: pa.Table) -> bool:
    return used[name].null_count > 0 and copies[name].null_count < len(copies)


def reject_at(rows: pa.Table, rejections: pl.DataFrame) -> pa.Table:
    """Give the rows at each `position` its `reason` and `detail`."""
    if rejections.is_empty():
        return rows
    columns = to_frame(rows, REJECTION.names)
    changed = pl.DataFrame([each.scatter(rejections["position"], rejections[each.name]) for each in columns])
    return with_columns(rows, changed).cast(rows.schema)
