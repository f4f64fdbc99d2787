"""Scores for training rows from models that never saw their person, and the threshold that they give."""

import math
from collections.abc import Callable

import numpy as np

FOLDS = 5


def score_out_of_fold(fold: np.ndarray, fit_and_score: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """Call `fit_and_score(train, test)` on each fold's positions, and return its rows in the original order."""
    tests = {each: np.flatnonzero(fold == each) for each in np.unique(fold)}
    scores = np.concatenate([fit_and_score(np.flatnonzero(fold != each), test) for each, test in tests.items()])
    return scores[np.argsort(np.concatenate(list(tests.values())))]


def folds_of(people: np.ndarray, groups: np.ndarray, seed: int = 0, folds: int = FOLDS) -> np.ndarray:
    """Each row's fold. People are dealt out in a seeded order, by their highest group, to spread each evenly."""
    distinct, person = np.unique(people, return_inverse=True)
    highest = np.zeros(len(distinct), int)
    np.maximum.at(highest, person, groups)
    dealt = np.lexsort((np.random.default_rng(seed).random(len(distinct)), -highest))
    return np.asarray((np.argsort(dealt) % folds)[person])


def flag_out_of_fold(
    people: np.ndarray, is_control: np.ndarray, scores: np.ndarray, specificity: float
) -> np.ndarray | None:
    """Flags from thresholds that were set on the other folds' scores; None if those have too few controls."""
    fold = folds_of(people, is_control)
    thresholds = [threshold_for(scores[is_control & (fold != each)], specificity) for each in range(FOLDS)]
    return None if None in thresholds else np.asarray(scores > np.array(thresholds)[fold])


def controls_needed(specificity: float) -> int:
    """The fewest controls that can set a threshold."""
    return math.ceil(round(specificity / (1 - specificity), 6))


def threshold_for(control_scores: np.ndarray, specificity: float) -> float | None:
    """The score that a new control exceeds with a chance of at most 1 - specificity; None if too few."""
    rank = math.ceil(round((len(control_scores) + 1) * specificity, 6))
    return float(np.sort(control_scores)[rank - 1]) if rank <= len(control_scores) else None
