"""Sets the threshold of every condition's score, from controls that the model never saw."""

import math

import numpy as np

_UPPER_QUARTILE_SDS = 0.6745  # of a normal distribution


def threshold_for(scores: np.ndarray, people: np.ndarray, specificity: float) -> float | None:
    """Return the score that a new control exceeds with a chance of at most 1 - specificity, or None if too few.

    Each person counts once, however many scans they have. Leave out the controls that were set aside.
    """
    _, person, scans = np.unique(people, return_inverse=True, return_counts=True)
    if len(scans) < controls_needed(specificity):
        return None
    order = np.argsort(scores)
    people_up_to = np.cumsum(1 / scans[person[order]])
    return float(scores[order[np.searchsorted(people_up_to, (len(scans) + 1) * specificity - 1e-6)]])


def controls_needed(specificity: float) -> int:
    """Return the fewest people that can set a threshold."""
    return math.ceil(round(specificity / (1 - specificity), 6))


def robust_sd(values: np.ndarray) -> np.ndarray:
    """Estimate the SD along the first axis from the quartiles, which a few outliers cannot inflate."""
    low, high = np.quantile(values, [0.25, 0.75], axis=0)
    return np.asarray((high - low) / 2 / _UPPER_QUARTILE_SDS)
