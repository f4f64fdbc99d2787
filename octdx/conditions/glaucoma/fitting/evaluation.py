"""The out-of-fold figures that a model's card reports."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from octdx.conditions.condition import FitOptions
from octdx.conditions.glaucoma.fitting.training import FEWEST_PEOPLE, Eyes
from octdx.learning.calibration import flag_out_of_fold
from octdx.stats.performance import performance, rank_among_cases

LENGTH_GROUPS_MM = {"under 24 mm": (0, 24), "24 to 26 mm": (24, 26), "26 mm or more": (26, math.inf)}


def evaluate(eyes: Eyes, scores: Mapping[str, np.ndarray], assumed: np.ndarray, options: FitOptions) -> dict[str, Any]:
    """Eyes that were only assumed to be healthy help to set thresholds, and are never counted as controls."""
    is_case, length = eyes.label == 1, eyes.values["axial_length_mm"]
    flags = {name: flag_out_of_fold(each, eyes.person, ~is_case, options.specificity) for name, each in scores.items()}
    ranks = {name: rank_among_cases(each, is_case) for name, each in scores.items()}
    groups = {"all": ~assumed} | {
        name: ~assumed & (length >= low) & (length < high) for name, (low, high) in LENGTH_GROUPS_MM.items()
    }
    results = []
    for group, rows in groups.items():
        people = np.unique(eyes.person[rows], return_inverse=True)[1]
        for variant in scores if rows.any() else ():
            flagged = flags[variant]
            figures = performance(
                is_case[rows],
                ranks[variant][rows],
                flagged if flagged is None else flagged[rows],
                people,
            )
            results.append({"group": group, "variant": variant} | figures)
    return {"prevalence": options.prevalence, "results": results, **_pairs(eyes, ~assumed & ~is_case, flags["model"])}


def _pairs(eyes: Eyes, is_control: np.ndarray, flags: np.ndarray | None) -> dict[str, int]:
    """Visits with two healthy eyes, and those at which either was flagged."""
    is_pair = (np.diff(eyes.person) == 0) & (np.diff(eyes.day) == 0) & is_control[1:] & is_control[:-1]
    if flags is None or is_pair.sum() < 5 * FEWEST_PEOPLE:
        return {}
    return {"healthy_pairs": int(is_pair.sum()), "healthy_pairs_flagged": int((flags[1:] | flags[:-1])[is_pair].sum())}
