"""Adds healthy ageing to a new model, if enough of its controls came back."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.conditions import Scorer
from octdx.conditions.following import Panel
from octdx.learning.sample import Sample, is_even, lots_of
from octdx.progression.calibration import FLAG_SCORE, REFERRAL_SCORE, SHORTEST_YEARS, VISITS, calibrate
from octdx.progression.history import History
from octdx.progression.learning import learn_ageing
from octdx.progression.series import VisitSeries, starts_of
from octdx.progression.trends import TrendModel
from octdx.schema.rows import to_frame

FEWEST_PEOPLE = 50
HOW_MANY = (
    f"Fit it on data in which at least {FEWEST_PEOPLE} controls have two or more visits over three months apart, "
    "with dates or follow_up_years"
)
TOO_FEW = f"The model has not learnt healthy ageing, so slopes are published but `progressing` is null. {HOW_MANY}."
_MOST_VISITS = 30_000  # to learn from: more would take longer and change nothing


class Look(NamedTuple):
    """The false alarms among series that are looked at after each visit, at one of those looks."""

    series: int
    flagged: int
    ever_flagged: int
    people: int
    ever_referred: int  # people


def learn_progression(
    scorer: Scorer, scans: pa.Table, with_unlabelled: bool, device: str | None, sample: Sample | None
) -> dict[str, Any] | None:
    """Learn each panel that enough controls fill, as settings. None if no scan is a repeat."""
    if not (history := History.of(scans, scorer)):
        return None
    # Whoever is a case at any visit, in either eye, was never a safe control.
    people = to_frame(scans, ["person_id", "label"]).select(
        person=pl.col("person_id").rle_id(),
        is_control=(pl.col("label").max().over("person_id") == 0).fill_null(with_unlabelled),
    )
    controls, person = history.filter(people["is_control"][history.visits["row"]]), people["person"].to_numpy()
    learnt, lots = {}, lots_of(scans, sample)
    for panel in scorer.panels(device):
        visits = controls.in_panel(panel, with_stand_ins=True)
        visits = visits.filter(visits.span > SHORTEST_YEARS)
        visits = visits.take(is_even(lots[visits.row]))
        if len(np.unique(person[visits.row])) >= FEWEST_PEOPLE:
            learnt[panel.name] = _learn_panel(panel, _at_most(visits, person), person)
    return learnt


def _at_most(visits: VisitSeries, person: np.ndarray) -> VisitSeries:
    draws = np.random.default_rng(0).random(person.max() + 1)
    return visits.take(draws[person[visits.row]] < _MOST_VISITS / len(visits.row))


def _learn_panel(panel: Panel, controls: VisitSeries, person: np.ndarray) -> dict[str, Any]:
    ageing = learn_ageing(panel, controls)
    calibration, drawn = calibrate(panel, ageing, controls)
    model = TrendModel(panel, ageing, calibration)
    seen = _looks(_scores_at_each_look(model, controls), person[controls.row[controls.starts]])
    return model.store() | {"controls": list(seen), "drawn": list(_looks(drawn, np.arange(drawn.shape[1]) // 2))}


def _scores_at_each_look(model: TrendModel, controls: VisitSeries) -> np.ndarray:
    """Score each series as it stood after each visit: (VISITS, series), with NaN where it had no score."""
    scores = np.full((len(VISITS), len(controls)), np.nan)
    place = np.lexsort([controls.years, controls.series]).argsort() - controls.for_visits(controls.starts)
    for look, visits in enumerate(VISITS):
        so_far = controls.take(place < visits)
        if (is_scored := (so_far.n_visits == visits) & (so_far.span > SHORTEST_YEARS)).any():
            scores[look, is_scored] = model.trends(so_far.filter(is_scored)).score
    return scores


def _looks(scores: np.ndarray, person: np.ndarray) -> Iterator[list[int]]:
    """Count each Look, as a list that JSON gives back unchanged."""
    highest, starts = np.fmax.accumulate(scores), starts_of(person.astype(int))
    for now, so_far in zip(scores, highest, strict=True):
        is_seen = ~np.isnan(now)
        is_back, is_referred = (np.logical_or.reduceat(each, starts) for each in (is_seen, so_far > REFERRAL_SCORE))
        counted = (is_seen, now > FLAG_SCORE, is_seen & (so_far > FLAG_SCORE), is_back, is_back & is_referred)
        yield [int(np.sum(each)) for each in counted]
