"""Scores for training rows from models that never saw their person, and the threshold that they give."""

import math
from collections.abc import Callable

import numpy as np

FOLDS = 5


def score_out_of_fold(people: np.ndarray, fit_and_score: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """Call `fit_and_score(train, test)` on each fold's positions, and return its rows in the original order."""
    from sklearn.model_selection import GroupKFold  # takes a second to import, which scoring need not pay

    folds = list(GroupKFold(FOLDS, shuffle=True, random_state=0).split(people, groups=people))
    scores = np.concatenate([fit_and_score(train, test) for train, test in folds])
    return scores[np.argsort(np.concatenate([test for _, test in folds]))]


def controls_needed(specificity: float) -> int:
    """The fewest controls that can set a threshold."""
    return math.ceil(round(specificity / (1 - specificity), 6))


def threshold_for(control_scores: np.ndarray, specificity: float) -> float | None:
    """The score that a new control exceeds with a chance of at most 1 - specificity; None if too few."""
    rank = math.ceil(round((len(control_scores) + 1) * specificity, 6))
    return float(np.sort(control_scores)[rank - 1]) if rank <= len(control_scores) else None
