"""Estimates a share from a sample with weights, clusters or two phases, as R's `survey` package does."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats
lazy from statsmodels.stats.proportion import proportion_confint


class Estimate(NamedTuple):
    """A figure with its 95% interval. Each is NaN where the data cannot give it."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    standard_error: float = math.nan

    def named(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


@dataclass(frozen=True, repr=False)
class SurveySample:
    """The people, or eyes, of one stratum."""

    outcome: np.ndarray  # 0 or 1; NaN for those who were not examined
    weight: np.ndarray
    cluster: np.ndarray  # whole numbers
    clusters_in_study: int  # with those that have nobody in this stratum
    # Of a two-phase study: whole numbers for the groups that were each examined at random, such as flagged and not.
    screened_as: np.ndarray | None = None

    @classmethod
    def of_eyes(cls, outcome: np.ndarray, person: np.ndarray) -> SurveySample:
        return cls(outcome.astype(float), np.ones(len(outcome)), person, len(np.unique(person)))

    @property
    def is_examined(self) -> np.ndarray:
        return np.asarray(~np.isnan(self.outcome))

    @property
    def examined_weight(self) -> np.ndarray:
        """How many each examined person stands for, with the unexamined of their group. It is 0 for the others."""
        weight = self.weight * self.is_examined
        if self.screened_as is None:
            return weight
        screened, examined = np.bincount(self.screened_as), np.bincount(self.screened_as, self.is_examined)
        return weight * (screened / examined.clip(1))[self.screened_as]


def estimate_share(
    sample: SurveySample, cell: np.ndarray | None = None, standard: np.ndarray | None = None
) -> Estimate:
    """Estimate the share with the outcome, with a logit interval from the linearised variance.

    To standardise it, give each person's `cell` (-1 for none), and each cell's size in the `standard` population.
    """
    if cell is None or standard is None:
        cell, standard = np.zeros(len(sample.outcome), int), np.ones(1)
    weight, outcome = sample.examined_weight * (cell >= 0), np.nan_to_num(sample.outcome)
    cell = cell.clip(0)
    totals = np.bincount(cell, weight, len(standard))
    if not totals.all():
        return Estimate()
    shares = np.bincount(cell, weight * outcome, len(standard)) / totals
    part = weight * (standard / standard.sum() / totals)[cell]  # of the estimate, for each person
    share = float(standard @ shares / standard.sum())
    by_cluster = np.bincount(sample.cluster, part)
    if (clusters := np.count_nonzero(by_cluster)) < 2:
        return Estimate(share)
    error = math.sqrt(_variance(sample, part * (outcome - shares[cell]), part))
    if not 1e-12 < share < 1 - 1e-12 or error < 1e-12:
        # The data shows no spread, so assume the worst: that all of a cluster agree.
        size = 1 / np.square(by_cluster).sum()
        return Estimate(share, *map(float, proportion_confint(min(share, 1) * size, size, method="beta")))
    half = stats.t.ppf(0.975, clusters - 1) * error / (share * (1 - share))
    low, high = special.expit(special.logit(share) + np.array([-half, half]))
    return Estimate(share, float(low), float(high), error)


def squares_by_cluster(influence: np.ndarray, cluster: np.ndarray) -> float:
    """Add up each cluster's share of an estimate's error, and sum their squares."""
    return float(np.square(np.bincount(np.unique(cluster, return_inverse=True)[1], influence)).sum())


def _variance(sample: SurveySample, influence: np.ndarray, part: np.ndarray) -> float:
    unseen = 0.0
    for group in () if sample.screened_as is None else np.unique(sample.screened_as):
        screened = sample.screened_as == group
        examined = screened & sample.is_examined
        fraction, count = examined.sum() / screened.sum(), examined.sum()
        if fraction == 1:
            continue
        # Everyone screened brings their group's mean, and the examined also how far they lie from it.
        mean = influence[examined].mean()
        spread = (influence[examined] - mean) * math.sqrt(fraction + (1 - fraction) * count / (count - 1))
        influence[screened] = mean * fraction
        influence[examined] += spread
        if not sample.outcome[examined].any():  # that the examined hold no case is no proof that the rest hold none
            unseen += (1 - fraction) * part[examined].mean() ** 2
    clusters = sample.clusters_in_study
    return squares_by_cluster(influence, sample.cluster) * clusters / (clusters - 1) + unseen
