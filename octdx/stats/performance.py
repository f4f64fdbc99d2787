"""How well scores and flags agree with labels."""

import math

import numpy as np

from octdx.compiling import compiled
from octdx.stats.disclosure import rounded
from octdx.stats.intervals import logit_interval, sandwich_variance, variance_by_person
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
        ranks = _without_large_gaps(ranks)
        figures["auroc"], influence = _placements(_count_by_rank(cases, ranks))
        if min(n_cases, n_controls) > 1:
            totals = _sum_by_person(influence, cases, ranks, people)
            variance = sandwich_variance(float(np.square(totals, out=totals).sum()), len(totals))
            figures["auroc_low"], figures["auroc_high"] = logit_interval(figures["auroc"], variance)
    if flags is not None:
        hits = int(np.count_nonzero(flags & cases))
        false_alarms = int(np.count_nonzero(flags)) - hits
        misses, all_clear = n_cases - hits, n_controls - false_alarms
        figures |= {
            "n_cases_flagged": hits,
            "n_controls_flagged": false_alarms,
            "sensitivity": _ratio(hits, n_cases),
            "specificity": _ratio(all_clear, n_controls),
            "accuracy": _ratio(hits + all_clear, len(cases)),
            "mcc": _ratio(
                hits * all_clear - false_alarms * misses,
                math.sqrt(n_cases * n_controls * (hits + false_alarms) * (all_clear + misses)),
            ),
        }
        if n_cases and n_controls:  # with one kind alone, these would be 0 and 1 whatever the flags
            figures |= {"ppv": _ratio(hits, hits + false_alarms), "npv": _ratio(all_clear, all_clear + misses)}
    return _defined(figures)


def auroc_and_influence(cases: np.ndarray, ranks: np.ndarray) -> tuple[float, np.ndarray]:
    """Compute the AUROC, and each result's share of its error, by DeLong's placements. A tie counts as half."""
    ranks = _without_large_gaps(ranks)
    auroc, influence = _placements(_count_by_rank(cases, ranks))
    return auroc, influence[ranks, cases.astype(np.intp)]


def auroc_with_interval(auroc: float, influence: np.ndarray, people: np.ndarray) -> dict[str, float]:
    low, high = logit_interval(auroc, variance_by_person(influence, people))
    return _defined({"auroc": auroc, "auroc_low": low, "auroc_high": high})


def auroc_within_groups(
    cases: np.ndarray, ranks: np.ndarray, people: np.ndarray, groups: np.ndarray
) -> dict[str, float]:
    """Compute the AUROC with each case compared only with its own group's controls. A group needs two of each."""
    members = (groups == group for group in np.unique(groups))
    usable = [own for own in members if min(cases[own].sum(), (~cases[own]).sum()) > 1]
    n_cases = sum(cases[own].sum() for own in usable)
    auroc, influence = 0.0, np.zeros(len(cases))
    for own in usable:
        of_group, own_influence = auroc_and_influence(cases[own], ranks[own])
        weight = cases[own].sum() / n_cases
        auroc, influence[own] = auroc + weight * of_group, weight * own_influence
    return auroc_with_interval(float(auroc), influence, people) if usable else {}


def roc_curve(cases: np.ndarray, ranks: np.ndarray) -> tuple[float, np.ndarray]:
    """Compute the AUROC, and the sensitivity at each of ROC_STEPS. Counts are rounded, so no step is one person."""
    counts = _count_by_rank(cases, ranks)
    alarms, hits = (rounded(np.append(0, np.cumsum(each[::-1]))) for each in counts.T)
    return _placements(counts)[0], np.interp(ROC_STEPS, alarms / alarms[-1], hits / hits[-1])


# These three are loops so that nothing as long as the cohort is allocated.


@compiled()
def _count_by_rank(cases: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Count the controls and the cases at each rank."""
    counts = np.zeros((ranks.max() + 1, 2), np.int64)
    for row in range(len(ranks)):
        counts[ranks[row], int(cases[row])] += 1
    return counts


@compiled(error_model="numpy")
def _placements(counts: np.ndarray) -> tuple[float, np.ndarray]:
    """Compute the AUROC, and the share of its error that a control and a case have at each rank."""
    below = np.empty(counts.shape)  # for a control the cases below it, and for a case the controls
    controls, cases, pairs_won = 0.0, 0.0, 0.0
    for rank in range(len(counts)):
        controls_here, cases_here = counts[rank, 0], counts[rank, 1]
        below[rank, 0], below[rank, 1] = cases + cases_here / 2, controls + controls_here / 2
        pairs_won += cases_here * below[rank, 1]
        controls, cases = controls + controls_here, cases + cases_here
    pairs = controls * cases
    auroc, influence = pairs_won / pairs, np.empty(counts.shape)
    for rank in range(len(counts)):
        influence[rank, 0] = ((1 - auroc) * cases - below[rank, 0]) / pairs
        influence[rank, 1] = (below[rank, 1] - auroc * controls) / pairs
    return auroc, influence


@compiled()
def _sum_by_person(influence: np.ndarray, cases: np.ndarray, ranks: np.ndarray, people: np.ndarray) -> np.ndarray:
    totals = np.zeros(people.max() + 1)
    for row in range(len(ranks)):
        totals[people[row]] += influence[ranks[row], int(cases[row])]
    return totals


def _without_large_gaps(ranks: np.ndarray) -> np.ndarray:
    """Renumber the ranks of a small stratum of a large cohort, which lacks most of the cohort's."""
    closed_up = np.unique(ranks, return_inverse=True)[1] if ranks.max() > 4 * len(ranks) else ranks
    return closed_up.astype(np.int32, copy=False)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def _defined(figures: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if not math.isnan(value)}
