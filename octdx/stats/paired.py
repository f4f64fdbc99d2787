"""Tests whether two ways of scoring the same results differ. A person's eyes and visits count as one cluster."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from octdx.stats.performance import auroc_and_influence, rank_among_cases
from octdx.stats.survey import squares_by_cluster


class PairedTest(NamedTuple):
    value: float
    reference_value: float
    difference: float
    difference_low: float = math.nan
    difference_high: float = math.nan
    p_value: float = math.nan


def compare_aurocs(is_case: np.ndarray, scores: np.ndarray, reference: np.ndarray, person: np.ndarray) -> PairedTest:
    """Do Obuchowski's test. With one result for each person, it is DeLong's."""
    (one, of_one), (other, of_other) = (
        auroc_and_influence(is_case, rank_among_cases(each, is_case)) for each in (scores, reference)
    )
    correction = np.where(is_case, _correction(person[is_case]), _correction(person[~is_case]))
    return _test(one, other, (of_one - of_other) * correction, person, math.inf)


def compare_shares(outcome: np.ndarray, reference: np.ndarray, person: np.ndarray) -> PairedTest:
    """Compare two shares of the same results, such as two sensitivities, by a t test."""
    change = outcome.astype(float) - reference
    influence = (change - change.mean()) / len(change) * _correction(person)
    return _test(outcome.mean(), reference.mean(), influence, person, len(np.unique(person)) - 1)


def _correction(person: np.ndarray) -> float:
    people = len(np.unique(person))
    return math.sqrt(people / (people - 1)) if people > 1 else math.nan


def _test(value: float, reference: float, influence: np.ndarray, person: np.ndarray, freedom: float) -> PairedTest:
    difference, error = float(value - reference), math.sqrt(squares_by_cluster(influence, person))
    if not error > 1e-12:
        return PairedTest(float(value), float(reference), difference)
    half, p_value = stats.t.ppf(0.975, freedom) * error, 2 * stats.t.sf(abs(difference) / error, freedom)
    return PairedTest(float(value), float(reference), difference, difference - half, difference + half, p_value)
