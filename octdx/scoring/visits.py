"""Chooses the scans to use: one for each eye and visit, and none where an id may stand for two people."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.inputs.images.sharing import reject_shared_images, shared_images
from octdx.schema.rows import (
    AGE_UNDATED,
    MEASUREMENT_HASH,
    N_COVARIATES,
    PRECEDENCE,
    REJECTION,
    SCAN_HASH,
    kept_columns,
    take_frame,
    to_frame,
    with_columns,
)
from octdx.schema.scans import IDENTITY_CONFLICT, IMPLAUSIBLE_VALUE, IN_THE_FUTURE, SUPERSEDED
from octdx.schema.visit_order import TIMES, visit_order
from octdx.scoring.copies import COPIES, reject_copies_of_poor_scans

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
    rows = reject_copies_of_poor_scans(reject_shared_images(rows, shared_images(rows)))
    scans = (
        to_frame(rows, ["person_id", *TIMES, "eye", "age", AGE_UNDATED, "sex", "site"])
        .select("person_id", "exam_date", "eye", "sex", "site", order=visit_order(), age=age_at_visit())
        .with_row_index("position")
    )
    exam = pl.struct("person_id", "order", "eye")
    usable = scans.filter(pl.Series(rows["reason"].is_null())).rechunk()
    scans = usable[usable.select(exam.arg_sort()).to_series()].with_columns(
        person=pl.col("person_id").rle_id(), visit=pl.struct("person_id", "order").rle_id(), exam=exam.rle_id()
    )
    rejections = pl.concat(
        [
            # Checked here and not while reading, so that a scored piece does not depend on the day it was scored.
            _reject(
                scans, pl.col("exam_date") > (latest_date or latest_possible_date()), IMPLAUSIBLE_VALUE, IN_THE_FUTURE
            ),
            *_identity_conflicts(scans),
            *_superseded(scans, rows),
        ]
    ).unique("position", keep="first", maintain_order=True)
    used = scans["position"].filter(~scans["position"].is_in(rejections["position"].implode()))
    rejected_here = with_columns(rows.take(rejections["position"].to_numpy()), rejections.select(REJECTION.names))
    rejects = pa.concat_tables([rows.filter(rows["reason"].is_valid()), rejected_here.cast(rows.schema)])
    return ChosenScans(used.to_numpy().astype(np.intp), rejects)


def age_at_visit() -> pl.Expr:
    """Give the ages that can tell people apart. One from a side table's undated row may be of any time."""
    return pl.when(~pl.col(AGE_UNDATED).cast(pl.Boolean).fill_null(False)).then("age")


def may_be_two_people() -> pl.Expr:
    """Tell whether a `person` has two sexes, or ages over a year further apart than the dates of their visits."""
    dated_age = pl.when(pl.col("exam_date").is_not_null()).then("age")  # an undated visit may have been at any age
    years_between_visits = _range(pl.col("exam_date").cast(pl.Int32), "person") / 365.25
    has_other_age = _range(dated_age, "person") > years_between_visits + 1
    return _varies("sex").over("person") | has_other_age.fill_null(False)


def _identity_conflicts(scans: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Reject the visits whose scans cannot be one person's, and the ids that two sites use for different people."""
    # Most people's scans agree throughout, and leaving those out first halves the time of the whole choice.
    has_other_age = _repeats("visit") & ~_repeats("age")
    differs = has_other_age | (_repeats("person") & ~(_repeats("sex") & _repeats("site")))
    scans = scans.filter(pl.col("person").is_in(pl.col("person").filter(differs).implode()))

    disagreements = {
        "sex": _varies("sex").over("visit"),
        "age": _range(pl.col("age"), "visit") > _SAME_AGE,
        "site": _varies("site").over("visit"),
    }
    for column, disagree in disagreements.items():
        yield _reject(
            scans, disagree, IDENTITY_CONFLICT, f"scans of this visit disagree on {column}. {_CORRECT_THE_ID}"
        )
    # Two sites that both number their people from 1 seldom see their person 1 on the same day.
    detail = f"this person_id has another sex or age at another site. {_CORRECT_THE_ID}"
    yield _reject(scans, _varies("site").over("person") & may_be_two_people(), IDENTITY_CONFLICT, detail)


def _superseded(scans: pl.DataFrame, rows: pa.Table) -> Iterator[pl.DataFrame]:
    """Reject the scans that lose to another of the same eye and visit.

    The condition's precedence comes first, then the best quality, and then the lowest hash of the measurements. Of
    copies of one scan, the one with the fewest blanks wins. Kept values and the source choose only between equal ones.
    """
    repeats = scans.select("exam", "eye", "position").filter(pl.len().over("exam") > 1)
    tie_breakers = [SCAN_HASH, *kept_columns(rows.column_names), "source_file", "source_row"]
    compared = [PRECEDENCE.name, "quality", MEASUREMENT_HASH, N_COVARIATES, "label", *tie_breakers]
    best_first = repeats.hstack(take_frame(rows, repeats["position"], compared)).sort(
        "exam",
        PRECEDENCE.name,
        -pl.col("quality").max().over(COPIES),
        MEASUREMENT_HASH,
        -pl.col(N_COVARIATES).cast(pl.Int32),
        pl.col("label").is_null(),
        -pl.col("quality"),
        *tie_breakers,
        nulls_last=True,
    )
    for has_eye, exam in ((True, "eye and visit"), (False, "visit")):
        loses = _repeats("exam") & (pl.col("eye").is_not_null() == has_eye)
        yield _reject(best_first, loses, SUPERSEDED, f"another scan of this {exam} has a better or equal quality")


def _reject(scans: pl.DataFrame, where: pl.Expr, reason: str, detail: str) -> pl.DataFrame:
    return scans.select(pl.col("position").filter(where)).with_columns(reason=pl.lit(reason), detail=pl.lit(detail))


def _repeats(column: str) -> pl.Expr:
    """Tell whether a row has the same value as the row before it."""
    return pl.col(column).eq_missing(pl.col(column).shift())


def _varies(column: str) -> pl.Expr:
    return pl.col(column).drop_nulls().n_unique() > 1


def _range(values: pl.Expr, group: str) -> pl.Expr:
    return values.max().over(group) - values.min().over(group)
