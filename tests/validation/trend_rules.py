"""The usual tests for progression, to compare with. Each gives a number that rises with the evidence of loss."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from statsmodels.formula.api import mixedlm

from tests.series import COLUMNS


class Eyes(NamedTuple):
    """Series that all have the same number of visits."""

    years: np.ndarray  # (eyes, visits)
    values: np.ndarray  # (eyes, visits, 7): the sectors, and then the global mean
    quality: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, visits: int) -> Eyes:
        years, quality = (frame[name].to_numpy().reshape(-1, visits) for name in ("follow_up_years", "quality"))
        return cls(years, frame[[*COLUMNS, "rnfl_g_um"]].to_numpy().reshape(-1, visits, 7), quality)

    @property
    def time(self) -> np.ndarray:
        return self.years - self.years.mean(axis=1, keepdims=True)

    @property
    def slopes(self) -> np.ndarray:
        return (self.time[..., None] * self.values).sum(axis=1) / (self.time**2).sum(axis=1, keepdims=True)


def global_trend(eyes: Eyes, _stable: Eyes) -> np.ndarray:
    """The t statistic of the global slope, or with two visits the slope."""
    slope = eyes.slopes[:, -1]
    if eyes.years.shape[1] == 2:
        return -slope
    residuals = eyes.values[..., -1] - eyes.time * slope[:, None]
    return -slope / np.sqrt(residuals.var(axis=1) / (eyes.time**2).sum(axis=1))


def worst_sector(eyes: Eyes, stable: Eyes) -> np.ndarray:
    """The lowest sector's slope, as z against stable eyes."""
    return -((eyes.slopes - stable.slopes.mean(axis=0)) / stable.slopes.std(axis=0))[:, :6].min(axis=1)


def confirmed_event(eyes: Eyes, stable: Eyes) -> np.ndarray:
    """The largest fall from the first visit that one sector shows at both of the last two, as z against stable eyes."""
    falls, usual = ((each.values[:, :1] - each.values[:, 1:])[:, -2:, :6] for each in (eyes, stable))
    return ((falls - usual.mean(axis=0)) / usual.std(axis=0)).min(axis=1).max(axis=1)


class MixedModel:
    """statsmodels' MixedLM of the global mean, with a random intercept and slope. It predicts each slope."""

    def __init__(self, controls: Eyes) -> None:
        eyes, visits = controls.years.shape
        frame = pd.DataFrame({"years": controls.years.ravel(), "quality": controls.quality.ravel()})
        frame["mean"], self.has_quality = controls.values[..., -1].ravel(), np.ptp(controls.quality) > 0
        model = mixedlm(
            "mean ~ years" + " + quality" * bool(self.has_quality),
            frame,
            re_formula="~years",
            groups=np.arange(eyes).repeat(visits),
        )
        with warnings.catch_warnings(action="ignore"):  # slopes hardly vary, which it takes for a boundary
            self.fit = model.fit()

    def __call__(self, eyes: Eyes, _stable: Eyes) -> np.ndarray:
        fixed, random = self.fit.fe_params, self.fit.cov_re.to_numpy()
        expected = fixed["Intercept"] + fixed["years"] * eyes.years + fixed.get("quality", 0) * eyes.quality
        design = np.stack([np.ones_like(eyes.years), eyes.years], axis=2)
        covariance = design @ random @ design.mT + self.fit.scale * np.eye(eyes.years.shape[1])
        effects = random @ design.mT @ np.linalg.solve(covariance, (eyes.values[..., -1] - expected)[..., None])
        return -effects[:, 1, 0]


def sensitivity(of_stable: np.ndarray, of_cases: np.ndarray) -> float:
    """At 95% specificity."""
    return float((of_cases > np.quantile(of_stable, 0.95)).mean())
