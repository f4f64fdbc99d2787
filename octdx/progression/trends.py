"""Gives each series its slope and interval, and where the model knows healthy ageing, its score."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from octdx.conditions.following import Panel
from octdx.progression.ageing import Ageing
from octdx.progression.calibration import FLAG_SCORE, REFERRAL_SCORE, SHORTEST_YEARS, Calibration, row_of, wary
from octdx.progression.series import VisitSeries

_FAST_SHARE = 0.15  # of series, for shrinking: those whose slopes lie far from ageing


class Trends(NamedTuple):
    """A value for each series. What cannot be known is NaN."""

    slope_per_year: np.ndarray
    slope_low: np.ndarray
    slope_high: np.ndarray
    expected_slope_per_year: np.ndarray
    score: np.ndarray
    shape: np.ndarray  # its place in the panel's
    has_bad_scan: np.ndarray


@dataclass(frozen=True, repr=False)
class TrendModel:
    """All that was learnt for one panel."""

    panel: Panel
    ageing: Ageing
    calibration: Calibration

    @classmethod
    def restore(cls, panel: Panel, stored: dict[str, Any]) -> TrendModel:
        return cls(panel, Ageing.restore(stored["ageing"]), Calibration.restore(stored["calibration"]))

    def store(self) -> dict[str, Any]:
        return {"ageing": self.ageing.store(), "calibration": self.calibration.store()}

    def sd_of(self, covariance: np.ndarray) -> float:
        """Give the SD of the published measure."""
        return float(np.sqrt(self.panel.weights @ covariance @ self.panel.weights))

    def trends(self, visits: VisitSeries) -> Trends:
        ageing, covariates = wary(self.ageing), self.ageing.covariates(visits)
        found = ageing.weigh(self.panel, visits, ageing.unexplained(visits, covariates), ageing.weights(covariates))
        expected = ageing.pace(covariates)[visits.starts] * (ageing.rate @ self.panel.weights)
        # The interval is not shrunk, so that it covers a fast loss as often as it covers ageing.
        reach = self.calibration.reach[row_of(visits.n_changes)] * np.sqrt(found.slope_variance)
        low, high = found.slope - reach, found.slope + reach
        shrunk = self._shrink(found.slope, found.slope_variance).clip(low, high)
        scores = self.calibration.scores(found.log_ratio, visits.n_changes)
        scores[visits.span <= SHORTEST_YEARS] = np.nan
        has_bad_scan = visits.sum(found.is_bad > 0.5) > 0
        return Trends(expected + shrunk, expected + low, expected + high, expected, scores, found.shape, has_bad_scan)

    def referable(self, visits: VisitSeries, scores: np.ndarray) -> np.ndarray:
        """Find the series with a score high enough for a referral, that are still flagged without any one scan."""
        is_referable = scores > REFERRAL_SCORE
        for left_out in range(visits.n_visits[is_referable].max(initial=0)):
            if (is_tried := is_referable & (visits.n_visits > left_out)).any():
                tried = visits.filter(is_tried)
                is_referable[is_tried] = self._flags(tried.take(tried.place != left_out))
        return is_referable

    def _flags(self, visits: VisitSeries) -> np.ndarray:
        is_flagged = visits.span > SHORTEST_YEARS
        if is_flagged.any():
            is_flagged[is_flagged.copy()] = self.trends(visits.filter(is_flagged)).score > FLAG_SCORE
        return is_flagged

    def _shrink(self, slope: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Give the posterior mean of slopes beyond ageing, of which most are healthy and some far larger."""
        healthy = self.sd_of(self.ageing.spread) ** 2
        priors = np.array([[healthy], [9 * healthy + self.sd_of(self.ageing.noise) ** 2 / 2]])
        log_chances = -0.5 * (slope**2 / (priors + variance) + np.log(priors + variance))
        chances = np.array([[1 - _FAST_SHARE], [_FAST_SHARE]]) * np.exp(log_chances - log_chances.max(axis=0))
        return np.asarray(slope * (chances * priors / (priors + variance)).sum(axis=0) / chances.sum(axis=0))


def plain_trends(panel: Panel, visits: VisitSeries) -> Trends:
    """Fit each series by least squares, for a model that knows nothing of ageing. Two visits give no interval."""
    columns = np.column_stack([visits.years, visits.values @ panel.weights])
    time, change = visits.centred(columns, np.ones(len(columns))).T
    information, dof = visits.sum(time**2), visits.n_changes - 1
    slope = visits.sum(time * change) / information
    variance = visits.sum((change - time * visits.for_visits(slope)) ** 2) / np.maximum(dof, 1) / information
    reach = stdtrit(np.arange(dof.max() + 1), 0.975)[dof] * np.sqrt(variance)
    unknown, none = np.full(len(visits), np.nan), np.zeros(len(visits), int)
    return Trends(slope, slope - reach, slope + reach, unknown, unknown, none, none > 0)
