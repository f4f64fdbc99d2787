"""A classifier of two classes with a scale and a threshold, both set on controls that it never saw."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from octdx.learning.arrays import Arrays
from octdx.learning.classifier import Classifier
from octdx.learning.covariates import Values


@dataclass(frozen=True)
class Detector:
    classifier: Classifier
    centre: float
    spread: float
    threshold: float | None  # None with too few controls

    def score(self, values: Values) -> np.ndarray:
        """In the controls' SDs above their mean, whatever the classifier."""
        return np.asarray((self.classifier(values)[:, 0] - self.centre) / self.spread)

    def store(self, prefix: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.classifier.store(prefix)
        return settings | {"centre": self.centre, "spread": self.spread, "threshold": self.threshold}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Arrays, prefix: str) -> "Detector":
        classifier = Classifier.restore(settings, arrays, prefix)
        return cls(classifier, settings["centre"], settings["spread"], settings["threshold"])
