"""Joins the work of a cohort's models. Each stands for a device, with its own scales of score and quality.

docs/reference/sources.md gives the same rules in words.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions.scorer import Decision
from octdx.learning.covariates import values_in
from octdx.models import Bundle
from octdx.schema.rows import DEVIATION, PRECEDENCE, to_frame, with_columns
from octdx.schema.scans import SUPERSEDED
from octdx.schema.tables import MODEL_ID
from octdx.schema.visit_order import TIMES, visit_order
from octdx.scoring.out_of_fold import add_out_of_fold
from octdx.scoring.training import in_training

_OTHER_MODEL = "another model scored this visit's other eye, and a visit has one result"
_EXAM = ["person_id", *TIMES, "eye"]
_VISIT = ("person_id", visit_order())


def prefer_one_model(bundles: Sequence[Bundle], rows: pa.Table) -> pa.Table:
    """Let the precedence of scans choose between two devices at one visit, since their qualities cannot.

    The condition's own precedence comes first. Then, where a result rests on both eyes, the model that has both, and
    then the first model.
    """
    if len(bundles) == 1:
        return rows
    count, model = len(bundles), pl.col(MODEL_ID.name)
    place = model.replace_strict([each.model_id for each in bundles], range(count), return_dtype=pl.Int32)
    usable_eyes = pl.col("eye").filter(pl.col("reason").is_null()).n_unique().over(*_VISIT, model)
    lacks_an_eye = pl.lit(False) if bundles[0].condition.per_eye else usable_eyes < 2
    precedence = (2 * pl.col(PRECEDENCE.name).cast(pl.Int32).fill_null(0) + lacks_an_eye) * count + place
    scans = to_frame(rows, [*_EXAM, MODEL_ID.name, PRECEDENCE.name, "reason"])
    return with_columns(rows, scans.select(precedence.cast(pl.Int32).alias(PRECEDENCE.name)))


def decide_by_model(bundles: Sequence[Bundle], used: pa.Table, rejects: pa.Table) -> Decision:
    """Make results of scans that are sorted by person, visit and eye, and keep that order."""
    used = used.append_column("in_training", in_training([bundle.scorer for bundle in bundles], used, rejects))
    if len(bundles) == 1:
        return _decide(bundles[0], used)
    decisions = [_decide(each, used.filter(pc.field(MODEL_ID.name) == each.model_id)) for each in bundles]
    parts = (_with_deviation(bundle, each.results) for bundle, each in zip(bundles, decisions, strict=True))
    results = pa.concat_tables(parts, promote_options="permissive")
    keys = to_frame(results, [*_EXAM, "flagged", MODEL_ID.name]).with_row_index()
    unused = [each.unused for each in decisions if each.unused is not None]
    if not bundles[0].condition.per_eye:
        keys, of_second_results = _one_result_a_visit(keys, used)
        unused.append(of_second_results)
    in_order = results.take(keys.sort(*_VISIT, "eye")["index"].to_numpy())
    return Decision(in_order, pa.concat_tables(unused, promote_options="permissive") if unused else None)


def comparable_score() -> pl.Expr:
    """Put the scores of several models on one scale, without changing the order within any model.

    A model's highest score becomes the largest deviation among its referrals, its second the second largest, and so on.
    """
    place = pl.col("score").rank("min", descending=True) - 1
    largest_first = pl.col(DEVIATION.name).sort(descending=True, nulls_last=True)
    return largest_first.gather(place).over("status", MODEL_ID.name)


def _decide(bundle: Bundle, used: pa.Table) -> Decision:
    results, unused = bundle.scorer.decide(used)
    return Decision(add_out_of_fold(bundle.scorer, bundle.condition, results), unused)


def _with_deviation(bundle: Bundle, results: pa.Table) -> pa.Table:
    """Add the root mean square of each result's measurements, in SDs from its model's controls."""
    total, count = np.zeros((2, len(results)))
    if reference := bundle.scorer.reference:
        for quantity, departures in reference.departures(values_in(results, reference.columns)):
            if quantity.kind == "measurement":  # which is NaN where the scan's form lacks it
                total += np.nan_to_num(np.square(departures / quantity.sd))
                count += ~np.isnan(departures)
    return results.append_column(DEVIATION.name, pa.array(np.sqrt(total / np.maximum(count, 1))))


def _one_result_a_visit(keys: pl.DataFrame, used: pa.Table) -> tuple[pl.DataFrame, pa.Table]:
    """Where two models scored an eye each, keep a flag, or else the first model's result. Reject the other's scan."""
    keys = keys.sort("flagged", "index", descending=[True, False], nulls_last=True)
    is_first = pl.struct(*_VISIT).is_first_distinct()
    scans = to_frame(used, [*_EXAM, MODEL_ID.name]).with_row_index()
    losing = scans.join(keys.filter(~is_first), on=[*_VISIT, MODEL_ID.name], how="semi")["index"].sort()
    unused = used.take(losing.to_numpy())
    for name, text in (("reason", SUPERSEDED), ("detail", _OTHER_MODEL)):
        unused = unused.append_column(name, pa.repeat(text, len(unused)))
    return keys.filter(is_first), unused
