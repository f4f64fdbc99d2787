"""The people who would be referred, and the cases missed, at each threshold of a model's score."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from octdx.operations.study.cohort import StudyCohort, in_labelled_waves
from octdx.operations.study.parts import StudyTable, table_of, with_intervals
from octdx.operations.study.sampling import FACTORS, Design, find_examination, sample_of
from octdx.scoring.analysis import ModelSummary
from octdx.stats.statistics import Row
from octdx.stats.survey import SurveySample, estimate_share

# The numbers of places that get a row: 10, 20, ... 100, 150, ... 500, 600, ... 1,000, 1,500, and so on.
PLACES = sorted({step * 10**power for power in range(6) for step in (*range(10, 50, 5), *range(50, 101, 10))})


def thresholds(cohort: StudyCohort) -> StudyTable:
    rows = [{"model_id": model.model_id, **row} for model in cohort.models for row in _of_model(cohort, model)]
    figures = f"threshold share_referred cases_found cases_missed {with_intervals('sensitivity')} ppv"
    table = table_of(rows, "model_id caveat", "places n_people people_referred", figures)
    notes = [
        "Each person counts once, by their worse eye at their latest visit in a wave that has labels, and is referred "
        "if that scores above the threshold. A row's threshold is the lowest that fits its places. Ungradable people "
        "need places besides. Sampling weights are not used.",
    ]
    if cohort.results["is_case"].has_nulls():
        notes.append("Not everyone has a label, so the cases are estimated from those who do, as for prevalence.")
    if not cohort.results["is_held_out"].all():
        notes.append("Results of training people that have no out-of-fold score are left out.")
    return StudyTable(table.select(pl.exclude("caveat"), "caveat"), notes)


def _of_model(cohort: StudyCohort, model: ModelSummary) -> Iterator[Row]:
    results = in_labelled_waves(cohort.results_of(model).filter("is_held_out"))
    if results.is_empty():
        return
    latest = results.filter(pl.col("nth_visit") == pl.col("nth_visit").max().over("person"))
    people = (
        cohort.one_of_each_eye(latest, keep="last")
        .group_by("person", maintain_order=True)
        .agg(pl.col("score", "own_score", "is_case", "was_flagged").max(), pl.col(FACTORS.keys()).first())
    )
    examination, scores = find_examination(people), people["score"].to_numpy()
    sample = sample_of(Design().added_to(people, cohort), examination, len(people))
    cases = sample.examined_weight * np.nan_to_num(sample.outcome)
    cases *= len(people) / max(sample.examined_weight.sum(), 1)  # so that the labelled stand for everyone
    highest_first = np.sort(scores)[::-1]
    cuts: list[tuple[float, int | None]] = [
        (highest_first[places], places) for places in PLACES if places < len(scores)
    ]
    cuts += [] if model.threshold is None else [(model.threshold, None)]
    for threshold, places in sorted(cuts, key=lambda cut: -cut[0]):
        is_referred = scores > threshold
        row: Row = {"places": places, "threshold": threshold, "n_people": len(people), "caveat": examination.caveat}
        row |= {"people_referred": is_referred.sum(), "share_referred": is_referred.mean()}
        if examination.method:
            row |= {"cases_found": cases[is_referred].sum(), "cases_missed": cases[~is_referred].sum()}
            row |= _shares(sample, is_referred)
        yield row


def _shares(sample: SurveySample, is_referred: np.ndarray) -> Row:
    """Estimate the referred among the cases, and the cases among the referred."""
    if not (sample.outcome == 1).any():
        return {}
    referrals = np.where(sample.is_examined, is_referred, np.nan)
    as_outcome = SurveySample(referrals, sample.weight, sample.cluster, sample.clusters_in_study, sample.screened_as)
    figures = estimate_share(as_outcome, np.where(sample.outcome == 1, 0, -1), np.ones(1)).named("sensitivity")
    if (sample.outcome == 0).any():
        figures["ppv"] = estimate_share(sample, np.where(is_referred, 0, -1), np.ones(1)).value
    return figures
