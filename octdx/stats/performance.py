"""How well scores and flags agree with labels."""

import math

import numpy as np

from octdx.stats.disclosure import rounded
from octdx.stats.intervals import logit_interval, variance_by_person

ROC_STEPS = np.linspace(0, 1, 41) ** 2  # close together at the left, where screening works


def rank_among_cases(scores: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Small integers that order every case and control as their scores do, in the whole or in any part of it."""
    steps = np.append(np.unique(scores[cases]), np.inf)
    below = np.searchsorted(steps, scores)
    return np.asarray(2 * below + (steps[below] == scores), np.int32)


def performance(cases: np.ndarray, ranks: np.ndarray, flags: np.ndarray | None, people: np.ndarray) -> dict[str, float]:
    """The figures of the `performance` table, without those that are undefined.

    `ranks` come from `rank_among_cases`, once for all strata. `people` numbers the people from 0.
    """
    n_cases = int(cases.sum())
    n_controls = len(cases) - n_cases
    figures: dict[str, float] = {"n_cases": n_cases, "n_controls": n_controls}
    if n_cases and n_controls:
        auroc, influence = auroc_and_influence(cases, ranks)
        figures |= auroc_with_interval(auroc, influence, people) if min(n_cases, n_controls) > 1 else {"auroc": auroc}
    if flags is not None:
        hits = int((flags & cases).sum())
        false_alarms = int(flags.sum()) - hits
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
    """AUROC, and each result's share of its error, by DeLong's placements. A tie counts as half."""
    if ranks.max() > 4 * len(ranks):  # a small stratum of a large cohort, most of whose ranks it lacks
        ranks = np.unique(ranks, return_inverse=True)[1]
    at_rank = np.bincount(cell := 2 * ranks + cases, minlength=2 * ranks.max() + 2).reshape(-1, 2)
    n_controls, n_cases = at_rank.sum(axis=0)
    controls_below, cases_below = ((np.cumsum(at_rank, axis=0) - at_rank / 2) / (n_controls, n_cases)).T
    auroc = float((controls_below * at_rank[:, 1]).sum() / n_cases)
    influence = np.column_stack([(1 - cases_below - auroc) / n_controls, (controls_below - auroc) / n_cases])
    return auroc, influence.ravel()[cell]


def auroc_with_interval(auroc: float, influence: np.ndarray, people: np.ndarray) -> dict[str, float]:
    low, high = logit_interval(auroc, variance_by_person(influence, people))
    return _defined({"auroc": auroc, "auroc_low": low, "auroc_high": high})


def roc_curve(cases: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Sensitivity at each of ROC_STEPS, from rounded counts, so that no step in it is one person."""
    size = ranks.max() + 1
    alarms, hits = (
        rounded(np.append(0, np.cumsum(np.bincount(ranks[rows], minlength=size)[::-1]))) for rows in (~cases, cases)
    )
    return np.asarray(np.interp(ROC_STEPS, alarms / alarms[-1], hits / hits[-1]))


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def _defined(figures: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if not math.isnan(value)}
