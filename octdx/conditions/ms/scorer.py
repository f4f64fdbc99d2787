"""Scores MS from columns of thicknesses, with one detector for two eyes and one for a single usable eye."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from octdx.conditions.ms import card
from octdx.conditions.ms.columns import COVARIATES, SEVERE, difference_column
from octdx.conditions.ms.pairs import DIFFERENCE, Pairs, measurement_of
from octdx.conditions.ms.settings import ONE_EYE, MSSettings, main_detector
from octdx.conditions.ms.visits import VisitScorer, shared_columns
from octdx.learning.covariates import require_covariates
from octdx.learning.detector import Detector
from octdx.learning.features import reject_incomplete, require_features
from octdx.learning.severity import SevereLimits, floored
from octdx.schema.pages import Section
from octdx.schema.scans import Scans


class MSScorer(VisitScorer[MSSettings]):
    def __init__(self, settings: MSSettings, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(settings, arrays)
        stored = self.settings["detectors"]
        detectors = {name: Detector.restore(each, self.arrays, f"{name}.") for name, each in stored.items()}
        self.one_eye = detectors[ONE_EYE]
        self.main = main_detector(detectors)  # without pairs to learn from, it takes their mean
        self.severe = SevereLimits.restore(self.settings["severe"], self.arrays)
        classifiers = [each.classifier for each in detectors.values()]
        self._features = sorted({name for each in classifiers for name in each.names})
        self._means = sorted(set(map(measurement_of, self._features)))
        self._differences = [name.removeprefix(DIFFERENCE) for name in self._features if name.startswith(DIFFERENCE)]
        self.measurements = [*self._means, *map(difference_column, self._differences)]
        self.covariates = sorted({name for each in classifiers for name in each.covariates})
        self.holds_training_rows = any(each.holds_training_rows for each in classifiers)

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        require_features(self._means, available)
        require_covariates(self.covariates, available)
        return {*self._means, *self.also_read} & available

    def measure(self, scans: Scans) -> dict[str, Any]:
        reject_incomplete(scans, self._means)
        return {name: scans.table[name] for name in self._means} | shared_columns(scans)

    def _score(self, pairs: Pairs) -> tuple[np.ndarray, Mapping[str, np.ndarray]]:
        values, scores = pairs.values(self._features), np.empty(len(pairs.first))
        notes: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(scores), bool))
        for detector, rows in ((self.main, pairs.has_both), (self.one_eye, ~pairs.has_both)):
            own = {name: each[rows] for name, each in values.items()}
            scores[rows] = detector.score(own) + self.shift(detector.threshold)
            for code, mask in detector.classifier.notes(own):
                notes[code][rows] = mask
        covariates = {name: values[name] for name in COVARIATES}
        eyes = {name: pairs.eyes(name) for name in self.severe.names}
        excess = np.maximum(
            *(self.severe.excess(covariates | {name: eyes[name][at] for name in eyes}) for at in (0, 1))
        )
        return floored(scores, excess, self.threshold), {**notes, SEVERE: excess > 0}

    def describe(self) -> dict[str, str]:
        return card.describe(self.settings)

    def card(self) -> Iterator[Section]:
        return card.sections(self.settings)
