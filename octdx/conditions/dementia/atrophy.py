"""A floor under a Gaussian model's score. A kernel levels off among its cases, and may do so below the threshold."""

import numpy as np

from octdx.conditions.dementia.columns import DIRECTIONS
from octdx.learning.classifier import Classifier
from octdx.learning.covariates import Values

SEVERE, SEVERE_SD = "severe_atrophy", 3


def atrophy(classifier: Classifier, values: Values) -> np.ndarray:
    """For each row, how far its worst volume is from the controls' mean towards disease, in training SDs."""
    assert classifier.healthy
    mean, sd, *_ = classifier.scaling
    away = (classifier.features(values) - mean) / sd - classifier.healthy.centre
    return np.asarray((away * [DIRECTIONS.get(name, 0) for name in classifier.names]).max(axis=1))
