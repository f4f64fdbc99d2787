"""Scores for training rows from models that never saw their person, and the threshold that they give."""

import math
from collections.abc import Callable

import numpy as np

FOLDS = 5


def score_out_of_fold(
    people: np.ndarray, is_control: np.ndarray, fit_and_score: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Call `fit_and_score(train, test)` on each fold's positions, and return its rows in the original order."""
    fold = folds_of(people, is_control)
    tests = [np.flatnonzero(fold == each) for each in range(FOLDS)]
    scores = np.concatenate([fit_and_score(np.flatnonzero(fold != each), tests[each]) for each in range(FOLDS)])
    return scores[np.argsort(np.concatenate(tests))]


def folds_of(people: np.ndarray, is_control: np.ndarray) -> np.ndarray:
    """Each row's fold. People are dealt out in a seeded order, those with a control first so that all get some."""
    person = np.unique(people, return_inverse=True)[1]
    has_control = np.bincount(person, is_control) > 0
    dealt = np.lexsort((np.random.default_rng(0).random(len(has_control)), ~has_control))
    return np.asarray((np.argsort(dealt) % FOLDS)[person])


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
