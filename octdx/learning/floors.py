"""Keeps gross disease from scoring as healthy, whatever a model makes of it."""

import numpy as np

HIGH_SCORE = 3  # stands in where a model has no threshold


def floored(scores: np.ndarray, excess: np.ndarray, threshold: float | None) -> np.ndarray:
    """Where `excess` is positive, a score is at least that much over the threshold."""
    return np.where(excess > 0, np.maximum(scores, (HIGH_SCORE if threshold is None else threshold) + excess), scores)
