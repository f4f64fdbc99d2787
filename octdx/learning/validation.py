"""Scores training rows with models that never saw their person."""

from collections.abc import Callable

import numpy as np

FOLDS = 5


def score_out_of_fold(fold: np.ndarray, fit_and_score: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """Call `fit_and_score(train, test)` on each fold's positions, and return its rows in the original order."""
    tests = {each: np.flatnonzero(fold == each) for each in np.unique(fold)}
    scores = np.concatenate([fit_and_score(np.flatnonzero(fold != each), test) for each, test in tests.items()])
    return scores[np.argsort(np.concatenate(list(tests.values())))]


def folds_of(people: np.ndarray, groups: np.ndarray, seed: int = 0, folds: int = FOLDS) -> np.ndarray:
    """Assign each row's person to a fold at random, spreading evenly the people of each highest group."""
    distinct, person = np.unique(people, return_inverse=True)
    highest = np.zeros(len(distinct), int)
    np.maximum.at(highest, person, groups)
    dealt = np.lexsort((np.random.default_rng(seed).random(len(distinct)), -highest))
    return np.asarray((np.argsort(dealt) % folds)[person])


def as_scan_columns(out_of_fold: np.ndarray, has_values: np.ndarray) -> dict[str, np.ndarray]:
    """Spread some training scans' out-of-fold scores and flags over all of them, with NaN for the others."""
    columns = np.full((2, len(has_values)), np.nan)
    columns[:, has_values] = out_of_fold
    return dict(zip(("score", "flagged"), columns, strict=True))
