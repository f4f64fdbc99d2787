"""Fits an SVM on features adjusted for age and sex, or as in the paper with both among the features."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from octdx.conditions.dementia.columns import EIGENBRAINS
from octdx.conditions.dementia.eigenbrains import Eigenbrain, best_eigenbrain
from octdx.learning.classifier import Classifier
from octdx.learning.covariates import Covariates, Values
from octdx.learning.examples import Examples
from octdx.learning.families import gaussian_svm, linear_svm
from octdx.learning.recipe import Recipe

LINEAR, GAUSSIAN = "linear SVM", "Gaussian SVM"


@dataclass(frozen=True)
class BrainClassifier(Classifier):
    """Takes slices where a plain classifier takes their coefficients."""

    eigenbrains: Mapping[str, Eigenbrain] = field(default_factory=dict)  # by plane

    def features(self, values: Values) -> np.ndarray:
        coefficients = {EIGENBRAINS[plane]: each(values[plane]) for plane, each in self.eigenbrains.items()}
        return super().features({**values, **coefficients})


class BrainRecipe(Recipe):
    """Finds and chooses the eigenbrains in the examples that it is given, and so anew in every fold."""

    def __call__(self, examples: Examples) -> BrainClassifier:
        eigenbrains, planes = {}, examples.pictures
        examples = replace(examples, pictures={})
        for plane, pixels in planes.items():
            others = [examples.features]
            if self.adjusted:
                others.append(Covariates.of(examples.covariates).standardised(examples.covariates)[0])
            if eigenbrain := best_eigenbrain(pixels, examples.label, np.column_stack(others)):
                eigenbrains[plane] = eigenbrain
                features = np.column_stack([examples.features, eigenbrain(pixels)])
                examples = replace(examples, names=(*examples.names, EIGENBRAINS[plane]), features=features)
        return BrainClassifier(**vars(super().__call__(examples)), eigenbrains=eigenbrains)


def _every(examples: Examples) -> range:
    return range(len(examples.names))


METHODS = {
    "adjusted": BrainRecipe(LINEAR, linear_svm, _every, adjusted=True),
    "adjusted-gaussian": BrainRecipe(GAUSSIAN, gaussian_svm, _every, adjusted=True),
    "paper": BrainRecipe(LINEAR, partial(linear_svm, class_weight=None), _every),
    "paper-gaussian": BrainRecipe(GAUSSIAN, partial(gaussian_svm, class_weight=None), _every),
}
