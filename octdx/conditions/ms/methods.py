"""Chooses features and a classifier for MS, in three ways."""

from dataclasses import replace
from functools import partial

import numpy as np

from octdx.conditions.ms.pairs import MEAN
from octdx.learning import families
from octdx.learning.detector_fitting import Method
from octdx.learning.examples import Examples
from octdx.learning.nested import best_recipe, leave_one_out
from octdx.learning.recipe import Recipe
from octdx.learning.selection import best_by_auroc, split_on_by_tree

MOST_PAPER_FEATURES = 8
KENNEY_FEATURES = 3
LARGE_STUDY = 100  # visits of each label
LOGISTIC, QUADRATIC, GAUSSIAN = "logistic regression", "quadratic discriminant", "Gaussian SVM"


def adjusted(examples: Examples) -> Recipe:
    """Choose among a few recipes on adjusted features. Among many, a small study would mostly choose noise."""
    few, many = partial(_best_means, count=3), partial(best_by_auroc, count=12)
    recipes = [
        Recipe(QUADRATIC, families.quadratic_discriminant, few),  # first, as people with MS vary more than controls
        Recipe(LOGISTIC, families.logistic_regression, few),
        Recipe(GAUSSIAN, families.gaussian_svm, many),
    ]
    if np.bincount(examples.label).min() >= LARGE_STUDY:
        recipes += [
            Recipe(LOGISTIC, families.logistic_regression, partial(best_by_auroc, count=24)),
            Recipe(QUADRATIC, families.quadratic_discriminant, many),
        ]
    return best_recipe(examples, [replace(recipe, adjusted=True) for recipe in recipes])


def paper(examples: Examples) -> Recipe:
    """Take the two-eye means with the highest AUROC, as many as give the best MCC by leave-one-out."""

    def best_means(count: int) -> Recipe:
        return Recipe(GAUSSIAN, families.gaussian_svm, partial(_best_means, count=count))

    def mcc(count: int) -> float:
        return leave_one_out(examples, best_means(count).keeping(ranked[:count])).get("mcc", 0)

    ranked = examples.only(_best_means(examples, MOST_PAPER_FEATURES)).names
    return best_means(max(range(1, len(ranked) + 1), key=mcc))


def kenney(examples: Examples) -> Recipe:
    """Take the features on which a small tree splits, for the better of two linear classifiers."""
    select = partial(split_on_by_tree, splits=KENNEY_FEATURES)
    linear = {LOGISTIC: families.logistic_regression, "linear SVM": families.linear_svm}
    return best_recipe(examples, [Recipe(title, family, select) for title, family in linear.items()])


def _best_means(examples: Examples, count: int) -> np.ndarray:
    return np.array([at for at in best_by_auroc(examples) if examples.names[at].startswith(MEAN)][:count])


METHODS: dict[str, Method] = {"adjusted": adjusted, "paper": paper, "kenney": kenney}
