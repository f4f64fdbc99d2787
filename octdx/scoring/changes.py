"""Compares some people's scans and referrals with those of the run before.

docs/reference/loss.md has the rules in words.
Each partition lists its scans, with a hash of their values. So one pass finds the few people for whom anything has
changed, and the rules look only at those.
"""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from octdx.schema.rows import LISTED_SCAN, MEASUREMENT_HASH, SCAN_HASH, to_frame
from octdx.schema.scans import NOT_SCANNED, SUPERSEDED
from octdx.schema.tables import CORRECTION, MODEL, NEW_SCAN, SCAN_EXPIRED, SCAN_REMOVED
from octdx.schema.visit_order import TIMES, UNORDERED, visit_order

_EXAM = ["person_id", "eye", "order"]
_MEASURED = ["person_id", MEASUREMENT_HASH]
_IS_USED = pl.col("reason").is_null()


class ScanChanges(NamedTuple):
    """What has happened to the scans. Each frame has the columns of `LISTED_SCAN`, and the visit's `order`."""

    lost: pl.DataFrame  # old scans, each with the `cause` SCAN_REMOVED or SCAN_EXPIRED
    arrived: pl.DataFrame  # new scans that are neither a copy nor a correction of an old one
    old: pl.DataFrame  # all old scans of the people for whom anything has changed
    new: pl.DataFrame  # and all of their new ones


def compare_scans(
    old_scans: pa.Table, new_scans: pa.Table, expiry_dates: Mapping[str, date], files_correct: bool
) -> ScanChanges:
    """Find the scans that were lost and those that have arrived. A source's scans expire up to its date.

    Where later `files_correct` earlier ones, another scan of a used exam is a correction, and no arrival.
    """
    old, new = _of_changed_people(old_scans, new_scans)
    gone, fresh = _with_other_measurements(old, new), _with_other_measurements(new, old)
    # An older format has no hashes, and no visit numbers, so any scan of the eye may be its undated one.
    is_vague = pl.col(MEASUREMENT_HASH).is_null() & (pl.col("order") == UNORDERED)
    unmatched = gone.filter(is_vague).join(new, on=["person_id", "eye"], how="anti", nulls_equal=True)
    gone = pl.concat([gone.filter(~is_vague), unmatched])
    lost = pl.concat(
        [
            # It is no loss if a fresh scan has taken its place. An older one that it had superseded is not fresh.
            _outside(gone.filter(_IS_USED), fresh.filter(pl.col("reason").ne_missing(NOT_SCANNED))),
            _outside(gone.filter(pl.col("reason") != SUPERSEDED), new),
        ]
    )
    # A run of an older format may not know the source of a scan.
    expiry = pl.col("source").replace_strict(dict(expiry_dates), default=None, return_dtype=pl.Date)
    expiry = pl.when(pl.col("source").is_null()).then(min(expiry_dates.values(), default=None)).otherwise(expiry)
    cause = pl.when(pl.col("exam_date") <= expiry).then(pl.lit(SCAN_EXPIRED)).otherwise(pl.lit(SCAN_REMOVED))
    corrected = pl.concat([gone, old.filter(_IS_USED)]) if files_correct else gone
    return ScanChanges(lost.with_columns(cause=cause), _outside(fresh, corrected), old, new)


def explain_referrals(referrals: pa.Table, changes: ScanChanges) -> pl.Series:
    """Give each of these referrals, old or new, the cause of the change to it.

    A lost scan comes first if the referral rested on its visit, so that no other cause can hide it.
    """
    people = to_frame(referrals, ["person_id", *TIMES]).select("person_id", order=visit_order())

    def lost_scans(*on: str) -> pl.Series:
        causes = changes.lost.group_by(on).agg(pl.max("cause"))  # which puts a removed scan before an expired one
        return people.join(causes, on=on, how="left", maintain_order="left")["cause"]

    def among(scans: pl.DataFrame) -> pl.Expr:
        return pl.col("person_id").is_in(scans["person_id"].implode())

    last_arrival = changes.arrived.group_by("person_id").agg(last_arrival=pl.max("order"))
    with_other_model = changes.old.join(changes.new, on=["person_id", "model_id"], how="anti", nulls_equal=True)
    cause = pl.coalesce(
        lost_scans("person_id", "order"),
        pl.when(pl.col("last_arrival") >= pl.col("order")).then(pl.lit(NEW_SCAN)),
        lost_scans("person_id"),
        pl.when(among(with_other_model)).then(pl.lit(MODEL)),
        pl.when(among(changes.arrived)).then(pl.lit(NEW_SCAN)),
        pl.lit(CORRECTION),  # of a scan's values, a side table, the layout or octdx itself
    )
    return people.join(last_arrival, on="person_id", how="left", maintain_order="left").select(cause).to_series()


def count_newly_noted(changes: ScanChanges, note: str) -> int:
    """Count the used scans that have this note now, and were used without it before."""
    has_note = pl.col("notes").str.split(";").list.contains(note).fill_null(False)
    before = changes.old.filter(_IS_USED, ~has_note)
    return len(changes.new.filter(_IS_USED, has_note).join(before, on=_EXAM, how="semi", nulls_equal=True))


def _of_changed_people(old_scans: pa.Table, new_scans: pa.Table) -> tuple[pl.DataFrame, pl.DataFrame]:
    compared = ["person_id", "eye", *TIMES, SCAN_HASH, "reason", "notes", "model_id"]
    old, new = (
        to_frame(scans, compared).select("person_id", scan=pl.struct(compared).hash())
        for scans in (old_scans, new_scans)
    )
    people = pl.concat([old.join(new, on="scan", how="anti"), new.join(old, on="scan", how="anti")])["person_id"]

    def of_people(scans: pa.Table, ids: pl.Series) -> pl.DataFrame:
        own = scans.filter(ids.is_in(people.implode()).fill_null(False).to_arrow())
        return to_frame(LISTED_SCAN.conform(own), LISTED_SCAN.names).with_columns(order=visit_order())

    return of_people(old_scans, old["person_id"]), of_people(new_scans, new["person_id"])


def _with_other_measurements(scans: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Select the scans that are not among the others, even with a corrected eye or date.

    Two scans can measure the same by chance, so a scan that stays where it was stands for no other.
    """
    in_place = [*_EXAM, MEASUREMENT_HASH]
    moved = others.join(scans, on=in_place, how="anti", nulls_equal=True)
    return scans.join(others, on=in_place, how="anti", nulls_equal=True).join(moved, on=_MEASURED, how="anti")


def _outside(scans: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Select the scans whose eye and visit the others lack."""
    return scans.join(others, on=_EXAM, how="anti", nulls_equal=True)
