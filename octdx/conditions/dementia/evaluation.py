"""Runs the paper's protocol and ablations, and measures how much of any result is age."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from octdx.conditions.dementia.columns import OLD
from octdx.conditions.dementia.methods import METHODS
from octdx.learning.examples import Examples
from octdx.learning.recipe import Recipe
from octdx.learning.validation import folds_of
from octdx.stats.performance import performance, rank_among_cases

PAPER_FOLDS = 10
FEWEST_PEOPLE = PAPER_FOLDS  # of each label: one in each fold
_FIGURES = ("accuracy", "ppv", "sensitivity", "mcc", "auroc")


def shuffles_for(examples: Examples) -> int:
    """Give 20 fold assignments up to 500 people, and fewer above, where the assignment matters less."""
    return min(20, max(1, 5_000_000 // examples.people**2))


def the_old(examples: Examples) -> dict[str, np.ndarray]:
    return {f"aged {OLD}+": examples.covariates["age"] >= OLD}


def age_alone(examples: Examples) -> list[dict[str, Any]]:
    """Measure age itself as the score, which needs no fitting."""
    age, cases = examples.covariates["age"], ~examples.is_control
    groups = {"all": ~np.isnan(age), **the_old(examples)}
    return [
        {
            "group": name,
            **performance(cases[rows], rank_among_cases(age[rows], cases[rows]), None, examples.person[rows]),
        }
        for name, rows in groups.items()
        if rows.any()
    ]


def as_in_paper(examples: Examples, recipe: Recipe, shuffles: int) -> list[dict[str, Any]]:
    groups = {"all": examples}
    for name, rows in the_old(examples).items():
        if not rows.all() and min(examples[rows & (examples.label == each)].people for each in (0, 1)) >= FEWEST_PEOPLE:
            groups[name] = examples[rows]
    return [
        {"group": group, "features": name, **ten_fold(own, own_recipe, shuffles)}
        for group, people in groups.items()
        for name, own, own_recipe in _variants(people, recipe, with_ablations=group == "all")
    ]


def ten_fold(examples: Examples, recipe: Recipe, shuffles: int) -> dict[str, float]:
    """Average over the folds, with flags at the SVM's own boundary. Where nobody is flagged, PPV and MCC are 0."""
    found, recipe = [], replace(recipe, may_fade=True)
    for seed in range(shuffles):
        fold = folds_of(examples.person, examples.label, seed, PAPER_FOLDS)
        for each in range(PAPER_FOLDS):
            test = examples[fold == each]
            scores, cases = recipe(examples[fold != each])(test.values)[:, 0], ~test.is_control
            found.append(performance(cases, rank_among_cases(scores, cases), scores > 0, np.arange(len(cases))))
    # Every fold has cases, but one of people who became cases between visits may have no control.
    aurocs = [each["auroc"] for each in found if "auroc" in each]
    means = {name: float(np.mean([each.get(name, 0) for each in found])) for name in _FIGURES}
    return means | {"auroc": float(np.mean(aurocs))}


def _variants(examples: Examples, recipe: Recipe, with_ablations: bool) -> Iterator[tuple[str, Examples, Recipe]]:
    yield "all", examples, recipe
    without_slices = replace(examples, pictures={})
    if with_ablations and examples.pictures:
        yield "without eigenbrains", without_slices, recipe
    if "age" in examples.names:
        age = examples.names.index("age")
        if with_ablations:
            yield "without age", examples.only(np.delete(np.arange(len(examples.names)), age)), recipe
        # A linear SVM on age alone often flags nobody, which would flatter the model.
        yield "age alone", without_slices.only([age]), METHODS["paper-gaussian"]
