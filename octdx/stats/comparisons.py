"""Tests of whether cases and controls differ in one measurement."""

import math
import warnings

import numpy as np
from scipy import stats


def compare_groups(controls: np.ndarray, cases: np.ndarray) -> dict[str, list[float]]:
    """Give each group's mean and SD, and each test's statistic and two-sided p. An undefined test is left out."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a group may not vary
        ratio = controls.var(ddof=1) / cases.var(ddof=1)
        variances = stats.f(len(controls) - 1, len(cases) - 1)
        found = {
            "controls": (controls.mean(), controls.std(ddof=1)),
            "cases": (cases.mean(), cases.std(ddof=1)),
            "kolmogorov_smirnov": stats.ks_2samp(controls, cases)[:2],
            "f": (ratio, 2 * min(variances.cdf(ratio), variances.sf(ratio))),
            "welch_t": stats.ttest_ind(controls, cases, equal_var=False)[:2],
            "mann_whitney": stats.mannwhitneyu(cases, controls)[:2],
        }
    return {name: list(map(float, pair)) for name, pair in found.items() if all(map(math.isfinite, pair))}
