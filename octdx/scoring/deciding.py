"""Turns all the measured scans of some people into their results, rejects and referrals."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.conditions import Condition
from octdx.models import Bundle
from octdx.schema.carrying import ORIGINS
from octdx.schema.rows import (
    AGE_UNDATED,
    LISTED_SCAN,
    MARKS,
    N_SCANS,
    OTHER_ID,
    REJECTION,
    Partition,
    kept_columns,
    origin_columns,
    to_frame,
    with_columns,
)
from octdx.schema.scans import add_note
from octdx.schema.tables import IDENTITY_DOUBTFUL
from octdx.schema.visit_order import TIMES, visit_order
from octdx.scoring.copies import fill_from_copies
from octdx.scoring.following import follow_people, refer_progressing
from octdx.scoring.measuring import IDENTITY
from octdx.scoring.referrals import find_ungraded, is_latest_of_an_eye, refer, with_labels
from octdx.scoring.several_models import decide_by_model, prefer_one_model
from octdx.scoring.visits import age_at_visit, choose_scans, may_be_two_people
from octdx.stats.strata import decade_of

_NOT_IN_RESULTS = (*REJECTION.names, MARKS.name, *ORIGINS)
_EXAM = ["person_id", *TIMES, "eye"]


def decide_people(
    bundle: Bundle,
    rows: pa.Table,
    latest_date: date | None = None,
    other_models: Sequence[Bundle] = (),
    devices: Mapping[str, str] | None = None,
) -> Partition:
    """Choose the scans to use, let the model decide on them, and refer. A scan after `latest_date` is rejected.

    With `other_models`, each scan goes to the one that its `model_id` names. `devices` has the sources' devices.
    """
    condition, traits = bundle.condition, traits_of(bundle.condition, rows.column_names)
    bundles = [bundle, *other_models]
    order, rejects = choose_scans(prefer_one_model(bundles, rows), latest_date)
    used = rows.select([name for name in rows.column_names if name not in _NOT_IN_RESULTS]).take(order)
    listed = [name for name in LISTED_SCAN.names if name in rows.column_names]
    scans = pa.concat_tables([rows.select(listed).take(order), rejects.select(listed)])
    used = fill_from_copies(used, rejects)
    results, unused = decide_by_model(bundles, used, rejects)

    labelled = (used, rejects)
    reject_columns = [*IDENTITY, OTHER_ID, *TIMES, *traits, *REJECTION.names]
    rejects = rejects.select(reject_columns)
    if unused is not None:
        rejects = pa.concat_tables([rejects, unused.select(reject_columns).cast(rejects.schema)])
        exams = to_frame(used, _EXAM).with_row_index()
        exams = exams.join(to_frame(unused, _EXAM), on=_EXAM, how="anti", nulls_equal=True)
        used = used.take(exams["index"].sort().to_numpy())

    results = describe_results(results)
    referrals = refer(results, find_ungraded(rejects, used, traits), traits, condition.per_eye)
    progression, referable = follow_people(bundles, used, results, devices)
    referrals = with_labels(refer_progressing(referrals, referable), *labelled)
    return Partition(results, rejects, referrals, scans, progression)


def traits_of(condition: Condition, columns: Iterable[str]) -> list[str]:
    """Pick the columns that describe a scan in the referrals, and that place even a rejected one in its strata."""
    columns = list(columns)
    return [*(name for name in condition.traits if name in columns), *origin_columns(columns), *kept_columns(columns)]


def describe_results(results: pa.Table) -> pa.Table:
    """Add to a model's results the columns that every condition shares."""
    frame = to_frame(results, [*_EXAM, "age", AGE_UNDATED, "sex", N_SCANS.name]).with_columns(
        pl.col(N_SCANS.name).fill_null(1).cast(pl.Int64), person=pl.col("person_id").rle_id()
    )
    assert frame["person_id"].is_sorted(), "`decide` must keep the order of the scans"
    # Someone with a single visit is plainly one person, and that visit is their latest.
    is_later_visit = (pl.col("person").diff() == 0) & (visit_order().diff() != 0)
    returning = frame.with_row_index().filter(pl.col("person").is_in(pl.col("person").filter(is_later_visit).implode()))
    found = (
        returning.lazy()
        .with_columns(age=age_at_visit())
        .select("index", is_doubtful=may_be_two_people(), is_latest=is_latest_of_an_eye())
        .collect()
    )
    is_doubtful, is_latest = np.zeros(len(frame), bool), np.ones(len(frame), bool)
    is_doubtful[found["index"]], is_latest[found["index"]] = found["is_doubtful"], found["is_latest"]

    shared = frame.select(N_SCANS.name, age_band=decade_of(pl.col("age"))).with_columns(
        # An id may be two people's, and then neither may drop out of a query for the latest results.
        is_latest_exam=is_latest | is_doubtful
    )
    notes = add_note(results["notes"], is_doubtful, IDENTITY_DOUBTFUL)
    return with_columns(results.set_column(results.column_names.index("notes"), "notes", notes), shared)
