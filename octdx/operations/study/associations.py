"""How each measurement follows each covariate in eyes without known disease, before and after compensation."""

from collections.abc import Iterator

import numpy as np
import polars as pl
lazy from statsmodels.regression.linear_model import OLS

from octdx.operations.study.circles import MOST_EYES, circles_of
from octdx.operations.study.cohort import StudyCohort
from octdx.operations.study.parts import StudyTable, table_of, with_intervals
from octdx.schema.rows import COMPENSATED
from octdx.scoring.analysis import ModelSummary
from octdx.stats.statistics import Row

ALWAYS_ADJUSTED_FOR = ("age", "sex")
FEWEST_PEOPLE = 20
CIRCLE = "circle"  # the `measurement` of a row for one angle

Outcomes = dict[tuple[str, str, float | None], np.ndarray]  # by measurement, variant and angle


def associations(cohort: StudyCohort) -> StudyTable:
    rows = [{"model_id": model.model_id, **row} for model in cohort.models for row in _of_model(cohort, model)]
    table = table_of(
        rows, "model_id covariate measurement variant", "n n_people", f"angle_deg {with_intervals('slope')} p_value"
    )
    notes = [
        "Linear regression on the results that are not labelled as cases, adjusted for age and sex, with intervals "
        "that allow for a person's eyes and visits. A slope is for one unit of the covariate, or for women against men."
    ]
    if _is_circle_sampled(table):
        notes.append(
            "The slopes around the circle are from a random sample of the eyes, whose size is in the table's file. "
            f"For all of them, up to {MOST_EYES:,}, name the programme, with its input and models as the run had them."
        )
    if cohort.results["in_training"].any() and "compensated" in table["variant"]:
        notes.append("The compensation was fitted on some of these eyes, so it may leave less here than in new ones.")
    return StudyTable(
        table, notes if rows else [f"This needs {FEWEST_PEOPLE} people with a covariate who are no case."]
    )


def _is_circle_sampled(table: pl.DataFrame) -> bool:
    eyes = table.group_by("model_id").agg(circle=pl.col("n").filter(measurement=CIRCLE).max(), all=pl.col("n").max())
    return bool((eyes["circle"] < eyes["all"]).any())


def _of_model(cohort: StudyCohort, model: ModelSummary) -> Iterator[Row]:
    results = cohort.results_of(model).filter(~pl.col("is_case").fill_null(False))
    names = [name for name in dict.fromkeys(["age", *model.covariates, *cohort.condition.traits]) if name in results]
    covariates = results.select(
        "person",
        *(name for name in names if results[name].dtype.is_float()),
        sex=(pl.col("sex").cast(pl.String) == "F").cast(pl.Float64),
    )
    outcomes: Outcomes = {
        (name, variant, None): results[prefix + name].cast(pl.Float64).to_numpy()
        for name in model.measurements
        for variant, prefix in (("raw", ""), ("compensated", COMPENSATED))
        if prefix + name in results
    }
    yield from _regress_each(covariates, outcomes)
    if circles := circles_of(cohort, results):
        around: Outcomes = {
            (CIRCLE, variant, float(angle)): curves[:, point]
            for variant, curves in (("raw", circles.raw), ("compensated", circles.compensated))
            for point, angle in enumerate(circles.angles)
        }
        yield from _regress_each(covariates[circles.rows], around)


def _regress_each(covariates: pl.DataFrame, outcomes: Outcomes) -> Iterator[Row]:
    person = covariates["person"].to_numpy()
    varying = {each.name: each for each in covariates.drop("person") if each.drop_nulls().n_unique() > 1}
    adjusting = [name for name in ALWAYS_ADJUSTED_FOR if name in varying and varying[name].count() > len(person) / 2]
    for covariate in varying:
        terms = covariates.select(*dict.fromkeys([covariate, *adjusting]), constant=1.0).to_numpy()
        has_terms = ~np.isnan(terms).any(axis=1)
        for (measurement, variant, angle), values in outcomes.items():
            rows = has_terms & ~np.isnan(values)
            if found := _regress(values[rows], terms[rows], person[rows]):
                yield {
                    "covariate": covariate,
                    "measurement": measurement,
                    "variant": variant,
                    "angle_deg": angle,
                    **found,
                }


def _regress(values: np.ndarray, terms: np.ndarray, person: np.ndarray) -> Row:
    """Estimate the slope on the first term, if there are people enough and no other term stands for it."""
    people, clusters = np.unique(person, return_inverse=True)
    if len(people) < FEWEST_PEOPLE or not np.ptp(values) or np.linalg.matrix_rank(terms) < terms.shape[1]:
        return {}
    fit = OLS(values, terms).fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
    slope = dict(zip(with_intervals("slope").split(), (fit.params[0], *fit.conf_int()[0]), strict=True))
    return {"n": len(values), "n_people": len(people), **slope, "p_value": fit.pvalues[0]}
