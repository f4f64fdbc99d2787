"""Takes the people who have been seen off the referrals, and notes why each referral would have changed."""

from datetime import date
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from octdx.schema.rows import HAS_UNDATED, LAST_DATE, LISTING, OTHER_ID, Partition, to_frame
from octdx.schema.scans import NOT_SCANNED, SUPERSEDED
from octdx.schema.tables import SEEN
from octdx.schema.visit_order import TIMES
from octdx.scoring.changes import ScanChanges, explain_referrals


class Earlier(NamedTuple):
    """What the current run has of some people, without the withdrawn."""

    scans: pa.Table
    referrals: pa.Table
    listings: pa.Table


def list_people(
    partition: Partition, seen: pl.DataFrame, earlier: Earlier, changes: ScanChanges, today: date
) -> Partition:
    """Apply `seen`, and give a cause to everyone who needs action or did in the run before."""
    before = to_frame(earlier.listings, ["person_id", "seen_date"]).rename({"seen_date": "before"})
    # An undated scan may have been taken as late as the day on which it arrived.
    arrived = changes.arrived.filter(pl.col("exam_date").is_null()).select("person_id", undated_since=today)
    remembered = to_frame(earlier.listings, ["person_id", "undated_since"]).drop_nulls()
    undated = pl.concat([remembered, arrived]).group_by("person_id").max()
    if len(undated):
        undated = undated.join(_with_undated_scans(partition), "person_id", "semi")
    people = _people_of(partition, seen, before, undated)

    # The old referral comes first, since the scan that it rested on may be lost.
    both = (to_frame(each, ["person_id", *TIMES]) for each in (earlier.referrals, partition.referrals))
    rows = pl.concat(both, how="vertical_relaxed").to_arrow()
    causes = to_frame(rows, ["person_id"]).with_columns(cause=explain_referrals(rows, changes))
    is_due_to_seen = _is_settled_by("seen_date") != _is_settled_by("before")
    listings = (
        causes.unique("person_id", keep="first")
        .join(people.with_columns(is_due_to_seen=is_due_to_seen), "person_id", "left")
        .with_columns(cause=pl.when("is_due_to_seen").then(pl.lit(SEEN)).otherwise("cause"))
    )
    return _with_listings(partition, people, listings, undated, earlier.scans)


def list_people_afresh(partition: Partition, seen: pl.DataFrame, cause: str, undated_since: date | None) -> Partition:
    """Apply `seen` where there is no run to compare with."""
    undated = _with_undated_scans(partition).with_columns(undated_since=pl.lit(undated_since, pl.Date)).drop_nulls()
    people = _people_of(partition, seen, undated)
    return _with_listings(partition, people, people.with_columns(cause=pl.lit(cause)), undated)


def _is_settled_by(seen_date: str) -> pl.Expr:
    """Tell whether the person was seen, and no scan after that day calls for action."""
    last = pl.max_horizontal(LAST_DATE, pl.when(HAS_UNDATED).then("undated_since"))
    # Whoever came only to be scanned again was not seen about the flag that this gave.
    is_open = (last > pl.col(seen_date)) | (pl.col("flagged_at_recall") == pl.col(seen_date))
    return pl.col(seen_date).is_not_null() & ~is_open.fill_null(False)


def _people_of(partition: Partition, *facts: pl.DataFrame) -> pl.DataFrame:
    people = to_frame(partition.referrals, ["person_id", LAST_DATE, HAS_UNDATED])
    for each in facts:
        people = people.join(each, "person_id", "left", maintain_order="left")
    ever_seen = people.filter(pl.any_horizontal(pl.col("^(seen_date|before)$").is_not_null()))
    return people.join(_flags_at_recall(partition, ever_seen["person_id"]), "person_id", "left", maintain_order="left")


def _flags_at_recall(partition: Partition, people: pl.Series) -> pl.DataFrame:
    """Date the latest flag of those of these people who until that day were ungradable, and not flagged."""
    if people.is_empty():
        return pl.DataFrame(schema={"person_id": pl.String, "flagged_at_recall": pl.Date})
    day, flagged = pl.col("exam_date"), pl.col("flagged")
    results, rejects = (
        to_frame(rows, ["person_id", "eye", "exam_date", last]).filter(pl.col("person_id").is_in(people.implode()))
        for rows, last in ((partition.results, "flagged"), (partition.rejects, "reason"))
    )
    failed = rejects.filter(~pl.col("reason").is_in([SUPERSEDED, NOT_SCANNED]))
    return (
        pl.concat([results, failed], how="diagonal_relaxed")
        .with_columns(flagged_at_recall=day.filter(flagged).max().over("person_id"))
        .filter(day < pl.col("flagged_at_recall"))
        .filter(day == day.max().over("person_id", "eye"))
        .with_columns(is_ungraded=pl.col("reason").is_not_null().all().over("person_id", "eye"))
        .filter((pl.col("is_ungraded").any() & ~flagged.any()).over("person_id"))
        .select("person_id", "flagged_at_recall")
        .unique()
    )


def _with_undated_scans(partition: Partition) -> pl.DataFrame:
    undated = partition.scans.select(["person_id"]).filter(partition.scans["exam_date"].is_null())
    return to_frame(undated, ["person_id"]).unique()


def _with_listings(
    partition: Partition, people: pl.DataFrame, listings: pl.DataFrame, undated: pl.DataFrame, *scans: pa.Table
) -> Partition:
    # An undated scan that calls for nothing today may do so after a correction, or under another model.
    listings = listings.drop("undated_since").join(undated, "person_id", "full", coalesce=True)
    labelled = (each.filter(each[OTHER_ID].is_valid()) for each in (partition.scans, *scans))
    other_ids = pl.concat([to_frame(each, ["person_id", OTHER_ID]) for each in labelled], how="vertical_relaxed")
    listings = listings.join(other_ids.group_by("person_id").max(), "person_id", "left")
    is_listed = people.select(~_is_settled_by("seen_date")).to_series().to_arrow()
    return partition._replace(
        referrals=partition.referrals.filter(is_listed), listings=LISTING.conform(listings.to_arrow())
    )
