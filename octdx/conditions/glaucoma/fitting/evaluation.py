"""Works out the out-of-fold figures that a model's card reports."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from octdx.conditions.glaucoma.fitting.training import FEWEST_PEOPLE, Eyes
from octdx.conditions.glaucoma.settings import CONTROLS_KEPT, GlaucomaValidation
from octdx.learning.sample import is_even
from octdx.stats.performance import performance, rank_among_cases

LENGTH_GROUPS_MM = {"under 24 mm": (0, 24), "24 to 26 mm": (24, 26), "26 mm or more": (26, math.inf)}

Verdicts = tuple[np.ndarray, np.ndarray | None]  # each eye's score, and its flag if there were controls enough


def evaluate(eyes: Eyes, variants: Mapping[str, Verdicts], prevalence: float) -> GlaucomaValidation:
    """Return the figures for all eyes, which come first, and by axial length. Without any label there are none."""
    validation: GlaucomaValidation = {"prevalence": prevalence, "results": []}
    if np.isnan(eyes.label).all():
        return validation
    length = eyes.values["axial_length_mm"]
    groups = {"all": np.ones(len(eyes), bool)}
    groups |= {name: (length >= low) & (length < high) for name, (low, high) in LENGTH_GROUPS_MM.items()}
    if (left_out := (eyes.label == 0) & ~eyes.is_healthy).any():
        groups[CONTROLS_KEPT] = ~left_out
    even = {group: np.flatnonzero(rows)[eyes[rows].is_even] for group, rows in groups.items() if rows.any()}
    validation["results"] = [
        {"group": group, "variant": variant} | _figures_of(eyes, verdicts, rows)
        for group, rows in even.items()
        for variant, verdicts in variants.items()
    ]
    flags, is_control = variants["model"][1], (eyes.label != 1) & eyes.is_even
    is_pair = (np.diff(eyes.person) == 0) & (np.diff(eyes.visit) == 0) & is_control[1:] & is_control[:-1]
    if flags is not None and is_pair.sum() >= 5 * FEWEST_PEOPLE:
        validation["healthy_pairs"] = int(is_pair.sum())
        validation["healthy_pairs_flagged"] = int((flags[1:] | flags[:-1])[is_pair].sum())
    return validation


def _figures_of(eyes: Eyes, verdicts: Verdicts, rows: np.ndarray) -> dict[str, Any]:
    """Return the figures of some eyes, as in the `performance` table. Those that are no case count as controls."""
    (scores, flags), is_case = verdicts, eyes.label[rows] == 1
    people = np.unique(eyes.person[rows], return_inverse=True)[1]
    figures = performance(
        is_case, rank_among_cases(scores[rows], is_case), flags if flags is None else flags[rows], people
    )
    if is_even(eyes.lots[rows]).all():
        return figures
    # These follow the share of cases, which a sample has raised.
    return {name: each for name, each in figures.items() if name not in ("ppv", "npv")}
