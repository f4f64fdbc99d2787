"""Makes a classifier from examples, with nothing left to choose. Validation repeats all of it in each fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sklearn

from octdx.learning.classifier import Adjustment, Classifier, Healthy
from octdx.learning.examples import Examples
from octdx.learning.families import Family
from octdx.learning.predictors import GaussianKernel

Selection = Callable[[Examples], Sequence[int] | np.ndarray]  # the places of the features to keep


@dataclass(frozen=True)
class Recipe:
    title: str
    family: Family
    select: Selection
    adjusted: bool = False  # for the covariates, against the controls, before anything else
    may_fade: bool = False  # whether a kernel is left as it is far from its data, to reproduce a paper

    def __call__(self, examples: Examples) -> Classifier:
        adjustment = None
        if self.adjusted:
            controls = examples[examples.is_control]
            adjustment = Adjustment.of(controls.features, controls.covariates)
            examples = replace(examples, features=adjustment.remove_from(examples.features, examples.covariates))
        # scikit-learn's checks take longer than these small fits, of which nested validation makes thousands.
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            places = self.select(examples)
            chosen = examples.only(places)
            features = chosen.features
            mean, sd = features.mean(axis=0), np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), 1)
            predictor = self.family((features - mean) / sd, chosen.label)
        scaling = np.stack([mean, sd, features.min(axis=0), features.max(axis=0)])
        adjustment = adjustment and replace(adjustment, slopes=adjustment.slopes[:, places])
        is_guarded = isinstance(predictor, GaussianKernel) and not self.may_fade
        healthy = Healthy.of((features[chosen.is_control] - mean) / sd) if is_guarded else None
        return Classifier(self.title, chosen.names, scaling, predictor, adjustment, healthy)

    def keeping(self, names: Sequence[str]) -> Recipe:
        """Return this recipe with its features already chosen."""
        return replace(self, select=lambda examples: [examples.names.index(name) for name in names])
