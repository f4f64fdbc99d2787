"""95% intervals that count people, since two eyes or two visits of one person are not independent."""

import math

import numpy as np

Z = 1.959963984540054


def variance_by_person(influence: np.ndarray, people: np.ndarray) -> float:
    """The sandwich variance of an estimate, from each result's share of its error."""
    totals = np.bincount(people, influence)
    return float(np.square(totals).sum() * len(totals) / (len(totals) - 1)) if len(totals) > 1 else 0.0


def wilson_interval(share: float, size: float) -> tuple[float, float]:
    centre = (share + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * math.sqrt(share * (1 - share) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


def proportion_interval(
    events: np.ndarray, people: np.ndarray, weights: np.ndarray | None = None, expected: np.ndarray | None = None
) -> tuple[float, float]:
    """Wilson's interval, at the sample size that independent results of the same variance would have.

    For a standardised rate, `weights` add up to 1, and `expected` is the rate in each result's own group.
    """
    weights = np.full(len(events), 1 / len(events)) if weights is None else weights
    share = min(1.0, float(weights @ events))
    variance = variance_by_person(weights * (events - (share if expected is None else expected)), people)
    if variance > 1e-20:
        return wilson_interval(share, min(1 / (weights @ weights), share * (1 - share) / variance))
    # Where the data shows no spread, assume the worst: that a person's results always agree.
    return wilson_interval(share, 1 / np.square(np.bincount(people, weights)).sum())


def logit_interval(share: float, variance: float) -> tuple[float, float]:
    """An interval that stays within 0..1; NaN where the data gives no estimate of the spread."""
    if not 0 < share < 1 or variance <= 1e-20:
        return math.nan, math.nan
    odds, factor = share / (1 - share), math.exp(Z * math.sqrt(variance) / (share * (1 - share)))
    return odds / (odds + factor), odds / (odds + 1 / factor)
