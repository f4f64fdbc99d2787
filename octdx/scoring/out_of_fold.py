"""The scores that training results got from models which never saw their person. Only accuracy is measured by them."""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition, Fit, Scorer
from octdx.learning.arrays import Arrays, prefixed, under
from octdx.schema.rows import to_frame, with_columns
from octdx.scoring.training_keys import keys_of

OUT_OF_FOLD = "out_of_fold."  # the prefix of a model's arrays, and of the results' unpublished columns
_SAME_SCORE = 1e-3  # allows for rounding

_IS_TRAINING = pl.col("in_training").cast(pl.Boolean).fill_null(False)
IS_OUT_OF_FOLD = pl.col(f"{OUT_OF_FOLD}score").is_not_null()
IS_HELD_OUT = ~_IS_TRAINING | IS_OUT_OF_FOLD  # it has a score from a model that never saw its person


def held_out(column: str) -> pl.Expr:
    """Give a score or a flag as a model that never saw the person gave it. It is null where there is none."""
    return pl.when(_IS_TRAINING).then(pl.col(OUT_OF_FOLD + column)).otherwise(pl.col(column)).alias(column)


def held_out_inputs(columns: Iterable[str]) -> list[str]:
    """List the columns that IS_HELD_OUT and `held_out` read."""
    return ["in_training", *(prefix + name for name in ("score", *columns) for prefix in ("", OUT_OF_FOLD))]


def with_fit_scores(measured: pa.Table, order: np.ndarray, fit: Fit) -> pa.Table:
    """Add a fit's out-of-fold values to its measured scans, so that `decide` carries them to the results."""
    for name, values in (fit.out_of_fold or {}).items():
        column = np.full(len(measured), np.nan)
        column[order] = values
        measured = measured.append_column(OUT_OF_FOLD + name, pa.array(column, from_pandas=True))
    return measured


def store_out_of_fold(scorer: Scorer, results: pa.Table, training_people: pa.Array) -> Arrays:
    """Make a model's arrays from its training results, which have the columns of `with_fit_scores`."""
    names = [name for name in results.column_names if name.startswith(OUT_OF_FOLD)]
    if not names:
        return {}
    results = results.filter(pc.field(f"{OUT_OF_FOLD}score").is_valid() & pc.field("person_id").isin(training_people))
    known = {"keys": keys_of(scorer, results), "own_score": results["score"].to_numpy()}
    return {**prefixed(OUT_OF_FOLD, known), **{name: results[name].to_numpy() for name in names}}


def add_out_of_fold(scorer: Scorer, condition: Condition, results: pa.Table) -> pa.Table:
    """Add the stored values to the results that the model was fitted on.

    Such a result must also have the score that it had then. With another age, form or fellow eye, it gets none.
    """
    stored = under(OUT_OF_FOLD, scorer.arrays)
    if not stored or not pc.any(results["in_training"]).as_py():
        return results
    matches = (
        to_frame(results, ["score"])
        .select(keys=keys_of(scorer, results), current="score")
        .with_row_index()
        .join(pl.DataFrame(dict(stored)).fill_nan(None), on="keys", maintain_order="left_right")
        .filter((pl.col("current") - pl.col("own_score")).abs() < _SAME_SCORE)
        .unique("index", keep="first")
    )
    scores, flags = zip(*condition.variants.values(), strict=True)
    found = pl.DataFrame(height=len(results)).with_row_index().join(matches, "index", "left", maintain_order="left")
    return with_columns(
        results, found.select(*scores, pl.col(flags).cast(pl.Boolean)).select(pl.all().name.prefix(OUT_OF_FOLD))
    )
