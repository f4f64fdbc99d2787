"""Chooses the scans to use: one for each eye and visit, and none where an id may stand for two people."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.inputs.images.sharing import reject_shared_images, shared_images
from octdx.schema.rows import LAST_RESORT, REJECTION, SCAN_HASH, kept_columns, to_frame, with_columns
from octdx.schema.scans import IDENTITY_CONFLICT, IMPLAUSIBLE_VALUE, IN_THE_FUTURE, SUPERSEDED

_CORRECT_THE_ID = "Correct the record, or make person_id unique across sites"
_SAME_AGE = 0.1 + 1e-6  # years: allows for rounding


class ChosenScans(NamedTuple):
    order: np.ndarray  # the positions of the scans to use, sorted by person, visit and eye
    rejects: pa.Table  # all other scans, each with its reason


def latest_possible_date() -> date:
    """Return tomorrow's date in UTC, which has already begun in some time zones."""
    return datetime.now(UTC).date() + timedelta(days=1)


def choose_scans(rows: pa.Table, latest_date: date | None = None) -> ChosenScans:
    """Choose among all the scans of some people. The choice never depends on the order of the rows."""
    rows = reject_shared_images(rows, shared_images(rows))
    scans = (
        to_frame(rows, ["person_id", "exam_date", "eye", "age", "sex", "site", "reason"])
        .with_row_index("position")
        .filter(pl.col("reason").is_null())
        .sort("person_id", "exam_date", "eye")  # an undated visit comes first
        .with_columns(
            person=pl.col("person_id").rle_id(),
            visit=pl.struct("person_id", "exam_date").rle_id(),
            exam=pl.struct("person_id", "exam_date", "eye").rle_id(),
        )
    )
    is_superseded = pl.col("position").is_in(_superseded(scans, rows).implode())
    rules = [
        # Checked here and not while reading, so that a scored piece does not depend on the day it was scored.
        (pl.col("exam_date") > (latest_date or latest_possible_date()), IMPLAUSIBLE_VALUE, IN_THE_FUTURE),
        (_varies("sex").over("visit"), IDENTITY_CONFLICT, _disagreement("sex")),
        (_range(pl.col("age"), "visit") > _SAME_AGE, IDENTITY_CONFLICT, _disagreement("age")),
        (_varies("site").over("visit"), IDENTITY_CONFLICT, _disagreement("site")),
        # Two sites that both number their people from 1 seldom see their person 1 on the same day.
        (
            _varies("site").over("person") & may_be_two_people(),
            IDENTITY_CONFLICT,
            f"this person_id has another sex or age at another site. {_CORRECT_THE_ID}",
        ),
        (is_superseded & pl.col("eye").is_null(), SUPERSEDED, _better_scan("visit")),
        (is_superseded, SUPERSEDED, _better_scan("eye and visit")),
    ]
    first_rule = pl.coalesce(pl.when(applies).then(number) for number, (applies, _, _) in enumerate(rules))
    scans = scans.select("position", rule=first_rule)
    used, rejected = scans.filter(pl.col("rule").is_null()), scans.drop_nulls("rule")

    rejections = pl.DataFrame([rule[1:] for rule in rules], REJECTION.names, orient="row")[rejected["rule"]]
    rejected_here = with_columns(rows.take(rejected["position"].to_numpy()), rejections).cast(rows.schema)
    rejects = pa.concat_tables([rows.filter(rows["reason"].is_valid()), rejected_here])
    return ChosenScans(used["position"].to_numpy().astype(np.intp), rejects)


def may_be_two_people() -> pl.Expr:
    """Tell whether a `person` has two sexes, or ages over a year further apart than the dates of their visits."""
    dated_age = pl.when(pl.col("exam_date").is_not_null()).then("age")  # an undated visit may have been at any age
    years_between_visits = _range(pl.col("exam_date").cast(pl.Int32), "person") / 365.25
    has_other_age = _range(dated_age, "person") > years_between_visits + 1
    return _varies("sex").over("person") | has_other_age.fill_null(False)


def _superseded(scans: pl.DataFrame, rows: pa.Table) -> pl.Series:
    """Find the positions of the scans that lose to another of the same eye and visit.

    A last resort loses to any other. Then the best quality wins, and then the lowest hash. Kept values and the source
    choose only between copies of one scan.
    """
    repeats = scans.select("exam", "position").filter(pl.len().over("exam") > 1)
    tie_breakers = [SCAN_HASH, *kept_columns(rows.column_names), "source_file", "source_row"]
    compared = [LAST_RESORT.name, "quality", *tie_breakers]
    repeated = rows.select([name for name in compared if name in rows.column_names]).take(
        repeats["position"].to_numpy()
    )
    is_last_resort = pl.col(LAST_RESORT.name).cast(pl.Boolean).fill_null(False)
    best_first = repeats.hstack(to_frame(repeated, compared)).sort(
        "exam", is_last_resort, -pl.col("quality"), *tie_breakers, nulls_last=True
    )
    return best_first.filter(~pl.col("exam").is_first_distinct())["position"]


def _varies(column: str) -> pl.Expr:
    return pl.col(column).drop_nulls().n_unique() > 1


def _range(values: pl.Expr, group: str) -> pl.Expr:
    return (values.max() - values.min()).over(group)


def _disagreement(column: str) -> str:
    return f"scans of this visit disagree on {column}. {_CORRECT_THE_ID}"


def _better_scan(of: str) -> str:
    return f"another scan of this {of} has a better or equal quality"
