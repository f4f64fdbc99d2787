"""Cross-validates by person a whole way of fitting, with whatever it chooses along the way."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from octdx.learning.examples import Examples
from octdx.learning.recipe import Recipe
from octdx.learning.validation import FOLDS, folds_of, score_out_of_fold
from octdx.stats.performance import auroc_and_influence, auroc_with_interval, performance, rank_among_cases

HEAD_START = 0.2  # over the root of the people: 0.02 of AUROC for a hundred
MOST_LEFT_OUT_SINGLY = 200  # rows; beyond that, ten folds give the same for far less


def repeats_for(examples: Examples) -> int:
    """Choose how many fold assignments to average. The assignment matters less as the folds grow."""
    return min(10, max(1, 400 // examples.people))


class HeldOut[Fitted]:
    """Holds every example once for each repeat, with a model that never saw its person."""

    def __init__(self, examples: Examples, fit: Callable[[Examples], Fitted], repeats: int = 1, seed: int = 0) -> None:
        shuffles = [folds_of(examples.person, examples.label, seed + repeat) for repeat in range(repeats)]
        tests = [fold == each for fold in shuffles for each in range(FOLDS)]
        self.models = [fit(examples[~test]) for test in tests]
        self.repeats = repeats
        self.fold, self.rows = np.nonzero(tests)
        self.examples = examples[self.rows]

    def collect(self, predict: Callable[[Fitted, Examples], np.ndarray]) -> np.ndarray:
        return np.concatenate([predict(model, self.examples[self.fold == at]) for at, model in enumerate(self.models)])

    def out_of_fold(self, scores: np.ndarray, flags: np.ndarray | None) -> np.ndarray:
        """Give the first repeat's scores and flags as (2, examples), in the examples' order. NaN is no flag."""
        order = np.argsort(self.rows[: len(self.rows) // self.repeats])
        return np.array([scores[order], np.full(len(order), np.nan) if flags is None else flags[order]])

    def figures(
        self, cases: np.ndarray, scores: np.ndarray, flags: np.ndarray | None, among: np.ndarray | None = None
    ) -> dict[str, float]:
        """Compute the `performance` table's figures for one repeat on average, without those that are undefined.

        AUROC is the mean of the folds'. Pooled scores would come from different models, each leaning against the
        class that its fold holds most of, and would put pure noise well below 0.5.
        """
        among = np.ones(len(cases), bool) if among is None else among
        people, ranks = np.unique(self.examples.person, return_inverse=True)[1], rank_among_cases(scores, cases)
        figures = performance(cases[among], ranks[among], None if flags is None else flags[among], people[among])
        figures = {name: value for name, value in figures.items() if not name.startswith("auroc")}
        figures |= {name: round(value / self.repeats) for name, value in figures.items() if name.startswith("n_")}
        aurocs, influence = [], np.zeros(len(cases))
        for fold in range(len(self.models)):
            rows = among & (self.fold == fold)
            if cases[rows].any() and not cases[rows].all():
                auroc, influence[rows] = auroc_and_influence(cases[rows], ranks[rows])
                aurocs.append(auroc)
        if aurocs:
            figures |= auroc_with_interval(float(np.mean(aurocs)), influence / len(aurocs), people)
        return figures


def best_recipe(examples: Examples, recipes: Sequence[Recipe]) -> Recipe:
    """Choose by AUROC on people held out. The first stays unless another beats it by more than chance easily would."""

    def auroc(recipe: Recipe) -> float:
        held = HeldOut(examples, recipe)
        scores = held.collect(lambda classifier, test: classifier(test.values)[:, 0])
        return held.figures(~held.examples.is_control, scores, None)["auroc"]

    aurocs = np.array([auroc(recipe) for recipe in recipes])
    aurocs[0] += HEAD_START / math.sqrt(examples.people)
    return recipes[int(aurocs.argmax())]


def leave_one_out(examples: Examples, recipe: Recipe) -> dict[str, float]:
    """Validate as papers do, which flatters: by record, with pooled scores, and with flags at the boundary."""
    fold = np.arange(len(examples))
    if len(fold) > MOST_LEFT_OUT_SINGLY:
        fold = folds_of(fold, examples.label, folds=10)
    scores = score_out_of_fold(fold, lambda train, test: recipe(examples[train])(examples[test].values)[:, 0])
    cases = ~examples.is_control
    return performance(cases, rank_among_cases(scores, cases), scores > 0, np.arange(len(cases)))
