"""Finds how much evidence of loss stable series show by chance, for each number of visits.

Noise is as likely to fall as to rise, while disease goes one way. So the controls' series, turned upside down, show
chance alone, however many of them are progressing. Where they are few, series drawn from the model fill in.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.special import ndtr

from octdx.conditions.following import Panel
from octdx.progression.ageing import Ageing
from octdx.progression.series import VisitSeries

VISITS = range(2, 11)  # longer series are held to the limits of the longest
SHORTEST_YEARS = 0.25  # over less, no change is put down to disease
FLAG_SCORE = 1.645  # which 5% of stable series pass
REFERRAL_SCORE = 3.6  # which about 1 in 5,000 pass: under 1% of people, with two eyes and nine looks at each
SCORES = np.array([-2.5, -1, 0, 1, FLAG_SCORE, 2.3, 2.9, 3.4])
DRAWN_SERIES = 20_000
_MODEL_WORTH = 15  # the model counts as much as this many controls beyond a limit
_SHIFT_ODDS = 0.03
_SUBSETS = 4  # of each control's visits, for each smaller number of visits


@dataclass(frozen=True, repr=False)
class Calibration:
    limits: np.ndarray  # (VISITS, SCORES): the log likelihood ratio that earns each score
    reach: np.ndarray  # (VISITS,) of the 95% interval, in standard errors

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Calibration:
        return cls(np.array(stored["limits"]), np.array(stored["reach"]))

    def store(self) -> dict[str, Any]:
        return {"limits": self.limits.tolist(), "reach": self.reach.tolist()}

    def scores(self, log_ratio: np.ndarray, n_changes: np.ndarray) -> np.ndarray:
        """Put the evidence on a scale on which stable series are standard normal."""
        scores, rows = np.empty(len(log_ratio)), row_of(n_changes)
        for row in np.flatnonzero(np.bincount(rows)):
            own, limits = log_ratio[rows == row], self.limits[row]
            beyond = np.sqrt(SCORES[-1] ** 2 + 2 * (own - limits[-1]).clip(0)) - SCORES[-1]
            scores[rows == row] = np.interp(own, limits, SCORES) + beyond
        return scores


def row_of(n_changes: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(n_changes, len(VISITS)) - 1)


def calibrate(panel: Panel, ageing: Ageing, controls: VisitSeries) -> tuple[Calibration, np.ndarray]:
    """Return the calibration, and the scores of series drawn from the model at each look: (VISITS, series)."""
    rng, levels = np.random.default_rng(0), ndtr(SCORES)
    limits, reach, drawn = [], [], []
    for visits, (log_ratio, errors) in zip(VISITS, _draw_looks(panel, ageing, controls, rng), strict=True):
        own, own_reach = np.quantile(log_ratio, levels), np.quantile(np.abs(errors), 0.95)
        mirrored, slopes = _mirrored(panel, ageing, controls, visits, rng)
        if len(mirrored):
            count = (controls.n_changes >= visits - 1).sum()
            beyond = count * np.minimum(levels, 1 - levels)
            shift = np.quantile(mirrored, levels) - own
            # Too few controls reach the last limit to lower it, but any that pass it raise it.
            own += np.where((levels == levels[-1]) & (shift > 0), 1, beyond / (beyond + _MODEL_WORTH)) * shift
            if visits == 2:  # which cannot show a failed scan, so the interval must hold as many as the controls had
                own_reach += max(np.quantile(slopes, 0.975) - own_reach, 0) * count / (count + _MODEL_WORTH / 0.025)
        limits.append(np.maximum.accumulate(own) + 1e-6 * np.arange(len(own)))
        reach.append(own_reach)
        drawn.append(log_ratio)
    calibration = Calibration(np.array(limits), np.array(reach))
    scores = [calibration.scores(each, np.full(len(each), n - 1)) for n, each in zip(VISITS, drawn, strict=True)]
    return calibration, np.array(scores)


def wary(ageing: Ageing) -> Ageing:
    """Expect some bad scans, even if the controls had none."""
    return replace(ageing, tails=np.append(np.maximum(ageing.tails, [0, 0.03, 9]), _SHIFT_ODDS))


def _mirrored(panel: Panel, ageing: Ageing, controls: VisitSeries, visits: int, rng: np.random.Generator) -> np.ndarray:
    """Weigh random choices of so many of each control's visits, upside down.

    Return two rows: their log ratios, and their slopes beyond ageing, in SDs towards disease.
    """
    found, spread = [np.empty((2, 0))], panel.weights @ ageing.spread @ panel.weights
    worse = np.sign(sum(each.change @ panel.weights for each in panel.shapes))
    for _ in range(_SUBSETS):
        order = np.lexsort([rng.random(len(controls.series)), controls.series])
        chosen = controls.take(order.argsort() - controls.for_visits(controls.starts) < visits)
        chosen = chosen.filter((chosen.n_changes == visits - 1) & (chosen.span > SHORTEST_YEARS))
        if len(chosen):
            covariates = ageing.covariates(chosen)
            mirrored = -ageing.unexplained(chosen, covariates)
            weighed = wary(ageing).weigh(panel, chosen, mirrored, ageing.weights(covariates))
            found.append(
                np.array([weighed.log_ratio, worse * weighed.slope / np.sqrt(weighed.slope_variance + spread)])
            )
    return np.hstack(found)


def _draw_looks(
    panel: Panel, ageing: Ageing, controls: VisitSeries, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Draw stable series from the model. Yield at each look their log ratios, and their slopes' errors in SEs."""
    size, (dof, bad_odds, bad_variance) = (DRAWN_SERIES, VISITS[-1]), ageing.tails
    to_axes, spread = ageing.axes
    from_axes = np.linalg.inv(to_axes)
    years = min(np.median(controls.span / controls.n_changes), 1.5) * rng.uniform(0.7, 1.3, size).cumsum(axis=1)
    weights = rng.choice(ageing.weights(ageing.covariates(controls)), size)
    variance = dof / rng.chisquare(dof, (DRAWN_SERIES, 1)) / weights
    bad_share = bad_odds / (1 + bad_odds * controls.n_visits.mean())  # the odds were learnt for one bad scan a series
    variance *= np.where(rng.random(size) < bad_share, bad_variance, 1)
    slopes = np.sqrt(spread) * rng.standard_normal((DRAWN_SERIES, len(spread))) @ from_axes
    noise = np.sqrt(variance)[..., None] * rng.standard_normal((*size, len(spread))) @ from_axes
    values = years[..., None] * slopes[:, None] + noise
    for visits in VISITS:
        series, so_far = np.arange(DRAWN_SERIES).repeat(visits), values[:, :visits].reshape(-1, len(spread))
        drawn = VisitSeries(series, series, years[:, :visits].ravel(), so_far, *np.empty((3, 0)))
        found = wary(ageing).weigh(panel, drawn, so_far, weights[:, :visits].ravel())
        yield found.log_ratio, (found.slope - slopes @ panel.weights) / np.sqrt(found.slope_variance)
