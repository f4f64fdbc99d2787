"""Makes the rows of the `progression` table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.conditions import Scorer
from octdx.conditions.following import Panel
from octdx.progression.calibration import FLAG_SCORE, SHORTEST_YEARS
from octdx.progression.history import History
from octdx.progression.series import VisitSeries
from octdx.progression.trends import TrendModel, Trends, plain_trends
from octdx.schema.rows import to_frame
from octdx.schema.scans import join_notes
from octdx.schema.tables import IDENTITY_DOUBTFUL, NO_AGEING_MODEL, PROGRESSION

_NUMBERS = ("slope_per_year", "slope_low", "slope_high", "expected_slope_per_year", "score")


class Follower(NamedTuple):
    """One of a cohort's models, as far as following series needs it."""

    model_id: str
    scorer: Scorer
    device: str | None


class Followed(NamedTuple):
    """The series that one model follows in one panel."""

    follower: Follower
    panel: Panel
    model: TrendModel | None
    visits: VisitSeries
    trends: Trends


def no_progression() -> pa.Table:
    return PROGRESSION.without_run().from_records([])


def follow(history: History, followers: Sequence[Follower]) -> Iterator[Followed]:
    """Find the trend of each series that has one."""
    for follower, own in _by_model(history, followers):
        learnt, panels = follower.scorer.settings.get("ageing", {}), follower.scorer.panels(follower.device)
        # Of two panels that a series fills, one that the model knows is worth more than a finer one.
        for panel, visits in own.by_panel(sorted(panels, key=lambda each: each.name not in learnt)):
            model = TrendModel.restore(panel, learnt[panel.name]) if panel.name in learnt else None
            trends = model.trends(visits) if model else plain_trends(panel, visits)
            yield Followed(follower, panel, model, visits, trends)


def tabulate(history: History, followers: Sequence[Follower], doubtful_ids: pl.Series) -> pa.Table:
    """Give each series a row, in the history's order. Nobody with a doubtful id is scored."""
    size, n_visits = len(history), history.ends - history.starts + 1
    latest = to_frame(history.scans, ["person_id", "eye", "exam_date", "model_id"])[history.visits["row"][history.ends]]
    numbers = {name: np.full(size, np.nan) for name in _NUMBERS}
    at_floor, has_bad_scan, is_short, is_unlearnt, is_referable = np.zeros((5, size), bool)
    n_used, texts = np.zeros(size, int), {name: _Texts(size) for name in ("model_id", "measure", "place")}
    for follower, panel, model, visits, trends in follow(history, followers):
        own, measure = visits.series[visits.starts], visits.values @ panel.weights
        units = np.exp(visits.mean(measure)) if panel.logarithmic else 1
        for name in _NUMBERS:
            numbers[name][own] = getattr(trends, name) * (1 if name == "score" else units)
        texts["model_id"].set(own, [follower.model_id])
        texts["measure"].set(own, [panel.measure])
        texts["place"].set(own, [each.place for each in panel.shapes], trends.shape)
        if model:
            is_referable[own] = model.referable(visits, trends.score)
        if panel.floor:
            at_floor[own] = measure[visits.starts + visits.n_visits - 1] <= panel.floor
        n_used[own], has_bad_scan[own] = visits.n_visits, trends.has_bad_scan
        is_short[own], is_unlearnt[own] = visits.span <= SHORTEST_YEARS, model is None

    years = history.visits["years"].to_numpy()
    span = np.fmax.reduceat(years, history.starts) - np.fmin.reduceat(years, history.starts)
    is_doubtful = latest["person_id"].is_in(doubtful_ids.implode()).to_numpy()
    numbers["score"][is_doubtful] = np.nan
    notes = {
        "at_floor": at_floor,
        "bad_scan": has_bad_scan,
        "device_changed": history.varies("device"),
        "form_changed": history.varies("form"),
        "site_changed": history.varies("site"),
        "no_times": ~(span > 0),
        "no_comparable_visits": (span > 0) & (n_used == 0),
        "short_follow_up": is_short,
        "visits_left_out": (n_used > 0) & (n_used < n_visits),
        IDENTITY_DOUBTFUL: is_doubtful,
        NO_AGEING_MODEL: is_unlearnt,
    }
    is_progressing = pl.col("score") > FLAG_SCORE
    rows = (
        pl.DataFrame(numbers | {"years": np.where(span > 0, span, np.nan)}, nan_to_null=True)
        .with_columns(*latest.drop("model_id"), *(each.series(name) for name, each in texts.items()), n_visits=n_visits)
        .with_columns(
            pl.col("model_id").fill_null(latest["model_id"].cast(pl.String)).fill_null(followers[0].model_id),
            progressing=is_progressing,
            referable=pl.when(is_progressing.is_not_null()).then(pl.Series(is_referable)),
            place=pl.when(is_progressing).then("place"),
        )
    )
    return PROGRESSION.without_run().conform(rows.to_arrow().append_column("notes", join_notes(size, notes.items())))


class _Texts:
    """A column of a few texts, filled in parts."""

    def __init__(self, size: int) -> None:
        self._texts: list[str | None] = [None]
        self._codes = np.zeros(size, int)

    def set(self, rows: np.ndarray, texts: Sequence[str], codes: np.ndarray | int = 0) -> None:
        self._codes[rows] = len(self._texts) + codes
        self._texts += texts

    def series(self, name: str) -> pl.Series:
        return pl.Series(name, self._texts, pl.String)[self._codes]


def _by_model(history: History, followers: Sequence[Follower]) -> Iterator[tuple[Follower, History]]:
    """Give each series to the model that scored most of its visits, and of equal ones to the later."""
    if len(followers) == 1:
        yield followers[0], history
        return
    model = pl.col("model")
    visits = history.visits.with_columns(model=to_frame(history.scans, ["model_id"])[history.visits["row"]].to_series())
    chosen = visits.with_columns(count=pl.len().over("series", model)).select(
        model.sort_by("count", "row").last().over("series")
    )
    for follower in followers:
        if len(own := visits.filter(chosen["model"] == follower.model_id)):
            # Another device's quality may be on another scale.
            own = own.with_columns(quality=pl.when(model == follower.model_id).then("quality"))
            yield follower, replace(history, visits=own)
