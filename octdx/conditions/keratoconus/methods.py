"""Fits a stager in five ways. Each makes all of its choices from the examples that it is given."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from scipy.optimize import nnls
from sklearn.covariance import ledoit_wolf

from octdx.conditions.keratoconus.columns import DIRECTIONS
from octdx.conditions.keratoconus.stager import (
    DEVIATION,
    LOG_PROBABILITIES,
    ODDS_ABOVE,
    VOTES,
    Stager,
    stage_by_cut_offs,
)
from octdx.learning import families
from octdx.learning.calibration import threshold_for
from octdx.learning.examples import Examples
from octdx.learning.nested import HeldOut
from octdx.learning.predictors import Linear
from octdx.learning.recipe import Recipe, Selection
from octdx.learning.selection import not_collinear, stepwise_by_wilks, surviving_elimination

Method = Callable[[Examples, float], Stager]  # from examples and a specificity

PAPER_CUT_OFFS = (0.36, 0.16, 0.19, 0.29)
TUNING_TREES = 100


def ordinal(examples: Examples, specificity: float) -> Stager:
    recipe = Recipe("ordinal regression", families.ordinal_regression, not_collinear)
    return _with_threshold(examples, lambda train: Stager(recipe(train), ODDS_ABOVE, _stages(train)), specificity)


def lda(examples: Examples, _: float) -> Stager:
    recipe = Recipe("linear discriminant analysis", families.linear_discriminant, _after_pruning(stepwise_by_wilks))
    stages = _stages(examples)
    return Stager(recipe(examples), LOG_PROBABILITIES, stages, [1 / len(stages)] * len(stages))


def paper(examples: Examples, _: float) -> Stager:
    recipe = Recipe("random forest", families.random_forest, _after_pruning(surviving_elimination))
    stages = _stages(examples)
    return Stager(recipe(examples), VOTES, stages, [PAPER_CUT_OFFS[stage] for stage in stages])


def paper_tuned(examples: Examples, specificity: float) -> Stager:
    """Fit the paper's forest, with the cut-offs that give the best mean sensitivity over the stages, out of fold."""
    stager = paper(examples, specificity)
    smaller = partial(families.random_forest, trees=TUNING_TREES)
    held = HeldOut(examples, Recipe("", smaller, not_collinear).keeping(stager.classifier.names))
    votes, labels = held.collect(lambda forest, test: forest(test.values)), held.examples.label
    weights = 1 / np.bincount(labels)[labels]
    grid = [np.array([1, *ratios]) for ratios in product(1.3 ** np.arange(-4, 5), repeat=len(stager.stages) - 1)]
    grid.sort(key=np.std)  # of equals, the most even
    best = max(grid, key=lambda cuts: weights @ (stage_by_cut_offs(votes, np.array(stager.stages), cuts) == labels))
    return replace(stager, cut_offs=(best / best.sum()).round(3).tolist())


def normative(examples: Examples, specificity: float) -> Stager:
    """Learn from healthy eyes alone how far an eye lies from them towards keratoconus, in their SDs."""
    directions = np.array([DIRECTIONS[name] for name in examples.names])
    recipe = Recipe("deviation", partial(_deviation, directions), lambda each: np.arange(len(each.names)))

    def fit(train: Examples) -> Stager:
        classifier = recipe(train)
        # Limited on the healthy side only, where one very stiff value could hide the others.
        classifier.scaling[np.where(directions > 0, 3, 2), np.arange(len(directions))] = directions * np.inf
        return Stager(classifier, DEVIATION, [0])

    return _with_threshold(examples[examples.is_control], fit, specificity)


def _deviation(directions: np.ndarray, healthy: np.ndarray, _: np.ndarray) -> Linear:
    """Find the weights that best show a shift of one SD in every feature. None goes against its direction."""
    covariance = ledoit_wolf(healthy * directions)[0] + 1e-6 * np.eye(len(directions))
    root = np.linalg.cholesky(covariance)
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(directions))))[0]
    return Linear((directions * weights / np.sqrt(weights @ covariance @ weights))[:, None], np.zeros(1))


def _with_threshold(examples: Examples, fit: Callable[[Examples], Stager], specificity: float) -> Stager:
    held = HeldOut(examples, fit)
    scores, is_control = held.collect(lambda stager, test: stager(test.values).score), held.examples.is_control
    threshold = threshold_for(scores[is_control], held.examples.person[is_control], specificity)
    return replace(fit(examples), threshold=threshold)


def _after_pruning(select: Selection) -> Selection:
    def pruned(examples: Examples) -> np.ndarray:
        kept = not_collinear(examples)
        return np.asarray(kept[select(examples.only(kept))])

    return pruned


def _stages(examples: Examples) -> list[int]:
    return list(map(int, np.unique(examples.label)))


METHODS: dict[str, Method] = {
    "ordinal": ordinal,
    "lda": lda,
    "paper": paper,
    "paper-tuned": paper_tuned,
    "normative": normative,
}
