"""95% intervals that count people, since two eyes or two visits of one person are not independent."""

import math

import numpy as np

Z = 1.959963984540054


def variance_by_person(influence: np.ndarray, people: np.ndarray) -> float:
    """Compute the sandwich variance of an estimate from each result's share of its error."""
    totals = np.bincount(people, influence)
    return sandwich_variance(float(np.square(totals).sum()), len(totals))


def sandwich_variance(squares: float, people: int) -> float:
    """Compute the variance of an estimate from the sum of the squares of each person's share of its error."""
    return squares * people / (people - 1) if people > 1 else 0.0


def wilson_interval(share: float, size: float) -> tuple[float, float]:
    centre = (share + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * math.sqrt(share * (1 - share) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


def logit_interval(share: float, variance: float) -> tuple[float, float]:
    """Give an interval that stays within 0..1. It is NaN where the data gives no estimate of the spread."""
    if not 0 < share < 1 or variance <= 1e-20:
        return math.nan, math.nan
    odds, factor = share / (1 - share), math.exp(Z * math.sqrt(variance) / (share * (1 - share)))
    return odds / (odds + factor), odds / (odds + 1 / factor)
