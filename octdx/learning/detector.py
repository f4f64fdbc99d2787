"""Scores and flags with a two-class classifier, on a scale that was set by controls which it never saw."""

from dataclasses import dataclass

import numpy as np

from octdx.learning.arrays import Arrays
from octdx.learning.classifier import Classifier
from octdx.learning.covariates import Values
from octdx.learning.settings import DetectorSettings


@dataclass(frozen=True)
class Detector:
    classifier: Classifier
    centre: float
    spread: float
    threshold: float | None  # None with too few controls

    def score(self, values: Values) -> np.ndarray:
        """Score in the controls' SDs above their mean, whatever the classifier."""
        return np.asarray((self.classifier(values)[:, 0] - self.centre) / self.spread)

    def store(self, prefix: str) -> tuple[DetectorSettings, dict[str, np.ndarray]]:
        settings, arrays = self.classifier.store(prefix)
        return {**settings, "centre": self.centre, "spread": self.spread, "threshold": self.threshold}, arrays

    @classmethod
    def restore(cls, settings: DetectorSettings, arrays: Arrays, prefix: str) -> Detector:
        classifier = Classifier.restore(settings, arrays, prefix)
        return cls(classifier, settings["centre"], settings["spread"], settings["threshold"])
