"""Takes the people who have been seen off the referrals, and notes why each referral would have changed."""

from datetime import date
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from octdx.schema.rows import HAS_UNDATED, LAST_DATE, LISTING, OTHER_ID, Partition, to_frame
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
    before = to_frame(earlier.listings, ["person_id", "seen_date", "undated_since"]).rename({"seen_date": "before"})
    with_new_undated = changes.arrived.filter(pl.col("exam_date").is_null())["person_id"].implode()
    # An undated scan may have been taken as late as the day on which it arrived.
    undated_since = pl.when(pl.col("person_id").is_in(with_new_undated)).then(today).otherwise("undated_since")
    people = _people_of(partition.referrals, seen, before).with_columns(undated_since=undated_since)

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
    return _with_listings(partition, people, listings, earlier.scans)


def list_people_afresh(partition: Partition, seen: pl.DataFrame, cause: str, undated_since: date | None) -> Partition:
    """Apply `seen` where there is no run to compare with."""
    people = _people_of(partition.referrals, seen).with_columns(undated_since=pl.lit(undated_since, pl.Date))
    return _with_listings(partition, people, people.with_columns(cause=pl.lit(cause)))


def _is_settled_by(seen_date: str) -> pl.Expr:
    """Tell whether the person was seen, and no scan after that day calls for action."""
    last = pl.max_horizontal(LAST_DATE, pl.when(HAS_UNDATED).then("undated_since"))
    return pl.col(seen_date).is_not_null() & ~(last > pl.col(seen_date)).fill_null(False)


def _people_of(referrals: pa.Table, *facts: pl.DataFrame) -> pl.DataFrame:
    people = to_frame(referrals, ["person_id", LAST_DATE, HAS_UNDATED])
    for each in facts:
        people = people.join(each, "person_id", "left", maintain_order="left")
    return people


def _with_listings(partition: Partition, people: pl.DataFrame, listings: pl.DataFrame, *scans: pa.Table) -> Partition:
    labelled = (each.filter(each[OTHER_ID].is_valid()) for each in (partition.scans, *scans))
    other_ids = pl.concat([to_frame(each, ["person_id", OTHER_ID]) for each in labelled], how="vertical_relaxed")
    listings = listings.join(other_ids.group_by("person_id").max(), "person_id", "left")
    is_listed = people.select(~_is_settled_by("seen_date")).to_series().to_arrow()
    return partition._replace(
        referrals=partition.referrals.filter(is_listed), listings=LISTING.conform(listings.to_arrow())
    )
