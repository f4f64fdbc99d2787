"""Fits a detector, and measures it by nested validation. It loads scikit-learn, which detector.py must not."""

from collections.abc import Callable

import numpy as np

from octdx.learning.calibration import threshold_for
from octdx.learning.controls import screen_controls
from octdx.learning.detector import Detector
from octdx.learning.examples import Examples
from octdx.learning.nested import HeldOut
from octdx.learning.recipe import Recipe
from octdx.learning.settings import NestedResults

Method = Callable[[Examples], Recipe]  # makes every choice that depends on the data
Groups = Callable[[Examples], dict[str, np.ndarray]]  # masks by name

THRESHOLD_SEED = 100  # other folds than those that chose the recipe, which happen to suit it


def fit_detector(examples: Examples, method: Method, specificity: float) -> tuple[Detector, Recipe]:
    """Fit without the controls that are plainly not healthy, and return the recipe that the method chose too."""
    is_set_aside, specificity = screen_controls(examples, specificity)
    recipe = method(examples := examples[~is_set_aside])
    held = HeldOut(examples, recipe, seed=THRESHOLD_SEED)
    healthy = held.collect(lambda classifier, test: classifier(test.values)[:, 0])[held.examples.is_control]
    centre, spread = float(healthy.mean()), float(healthy.std()) or 1.0
    threshold = threshold_for((healthy - centre) / spread, held.examples.person[held.examples.is_control], specificity)
    return Detector(recipe(examples), centre, spread, threshold), recipe


def validate_detector(
    examples: Examples, method: Method, specificity: float, repeats: int, others: Groups = lambda _: {}
) -> tuple[NestedResults, np.ndarray]:
    """Measure a method in everyone, each sex and any `others`, and give the examples' out-of-fold scores and flags.

    The whole fit is repeated in each fold.
    """
    held = HeldOut(examples, lambda train: fit_detector(train, method, specificity)[0], repeats)
    scores = held.collect(lambda detector, test: detector.score(test.values))
    thresholds = [detector.threshold for detector in held.models]
    flags = None if None in thresholds else scores > np.array(thresholds)[held.fold]
    cases, sex = ~held.examples.is_control, held.examples.covariates["sex"]
    groups = {"all": np.ones(len(cases), bool), "women": sex == 1, "men": sex == 0, **others(held.examples)}
    results = [
        {"group": name, **held.figures(cases, scores, flags, rows)} for name, rows in groups.items() if rows.any()
    ]
    return {"repeats": repeats, "results": results}, held.out_of_fold(scores, flags)
