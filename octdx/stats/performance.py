"""How well scores and flags agree with labels."""

import math

import numba
import numpy as np

from octdx.stats.disclosure import rounded
from octdx.stats.intervals import logit_interval, variance_by_person
from octdx.stats.ranks import count_below

ROC_STEPS = np.linspace(0, 1, 41) ** 2  # close together at the left, where screening works


def rank_among_cases(scores: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Give small integers that order every case and control as their scores do, in the whole or in any part."""
    return rank_among(np.unique(scores[cases]), scores)


def rank_among(case_scores: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Rank scores among the cases' distinct, ascending ones. A score that equals a case's gets an odd rank."""
    steps = np.append(case_scores, np.inf)
    below = count_below(steps, scores)
    return np.asarray(2 * below + (steps[below] == scores), np.int32)


def performance(cases: np.ndarray, ranks: np.ndarray, flags: np.ndarray | None, people: np.ndarray) -> dict[str, float]:
    """Compute the figures of the `performance` table, without those that are undefined.

    `ranks` come from `rank_among_cases`, once for all strata. `people` numbers the people from 0.
    """
    n_cases = int(np.count_nonzero(cases))
    n_controls = len(cases) - n_cases
    figures: dict[str, float] = {"n_cases": n_cases, "n_controls": n_controls}
    if n_cases and n_controls:
        auroc, influence = auroc_and_influence(cases, ranks)
        figures |= auroc_with_interval(auroc, influence, people) if min(n_cases, n_controls) > 1 else {"auroc": auroc}
    if flags is not None:
        hits = int(np.count_nonzero(flags & cases))
        false_alarms = int(np.count_nonzero(flags)) - hits
        misses, all_clear = n_cases - hits, n_controls - false_alarms
        figures |= {
            "n_cases_flagged": hits,
            "n_controls_flagged": false_alarms,
            "sensitivity": _ratio(hits, n_cases),
            "specificity": _ratio(all_clear, n_controls),
            "ppv": _ratio(hits, hits + false_alarms),
            "npv": _ratio(all_clear, all_clear + misses),
            "accuracy": _ratio(hits + all_clear, len(cases)),
            "mcc": _ratio(
                hits * all_clear - false_alarms * misses,
                math.sqrt(n_cases * n_controls * (hits + false_alarms) * (all_clear + misses)),
            ),
        }
    return _defined(figures)


def auroc_and_influence(cases: np.ndarray, ranks: np.ndarray) -> tuple[float, np.ndarray]:
    """Compute the AUROC, and each result's share of its error, by DeLong's placements. A tie counts as half."""
    if ranks.max() > 4 * len(ranks):  # a small stratum of a large cohort, most of whose ranks it lacks
        ranks = np.unique(ranks, return_inverse=True)[1]
    return _placements(cases, ranks.astype(np.int32, copy=False), ranks.max() + 1)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _placements(cases: np.ndarray, ranks: np.ndarray, distinct: int) -> tuple[float, np.ndarray]:
    held = np.zeros((distinct, 2))  # the controls and cases at each rank, and then the influence of one
    for row in range(len(ranks)):
        held[ranks[row], int(cases[row])] += 1
    controls, all_cases, pairs_won = 0.0, 0.0, 0.0
    for rank in range(distinct):
        controls_here, cases_here = held[rank, 0], held[rank, 1]
        held[rank, 0], held[rank, 1] = all_cases + cases_here / 2, controls + controls_here / 2
        pairs_won += cases_here * held[rank, 1]
        controls, all_cases = controls + controls_here, all_cases + cases_here
    pairs = controls * all_cases
    auroc, influence = pairs_won / pairs, np.empty(len(ranks))
    for row in range(len(ranks)):
        others_below = held[ranks[row], int(cases[row])]
        excess = others_below - auroc * controls if cases[row] else (1 - auroc) * all_cases - others_below
        influence[row] = excess / pairs
    return auroc, influence


def auroc_with_interval(auroc: float, influence: np.ndarray, people: np.ndarray) -> dict[str, float]:
    low, high = logit_interval(auroc, variance_by_person(influence, people))
    return _defined({"auroc": auroc, "auroc_low": low, "auroc_high": high})


def roc_curve(cases: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Compute the sensitivity at each of ROC_STEPS. The counts are rounded, so that no step is one person."""
    size = ranks.max() + 1
    alarms, hits = (
        rounded(np.append(0, np.cumsum(np.bincount(ranks[rows], minlength=size)[::-1]))) for rows in (~cases, cases)
    )
    return np.asarray(np.interp(ROC_STEPS, alarms / alarms[-1], hits / hits[-1]))


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def _defined(figures: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if not math.isnan(value)}
