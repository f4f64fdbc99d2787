"""A fitted MS model: one detector for two eyes, and one for a person who has only one usable."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions.contract import Decision, Scorer
from octdx.conditions.ms import card
from octdx.conditions.ms.columns import HISTORY, LONGEST_EYE_MM, REPORTED, difference_column
from octdx.conditions.ms.pairs import DIFFERENCE, Pairs, measurement_of
from octdx.learning.covariates import require_covariates
from octdx.learning.detector import Detector
from octdx.learning.features import reject_incomplete, require_features
from octdx.schema.pages import Section
from octdx.schema.scans import Scans, join_notes

BOTH_EYES, ONE_EYE = "both_eyes", "one_eye"


class MSScorer(Scorer):
    def __init__(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(settings, arrays)
        stored = self.settings["detectors"]
        detectors = {name: Detector.restore(each, self.arrays, f"{name}.") for name, each in stored.items()}
        self.one_eye = detectors[ONE_EYE]
        self.main = detectors.get(BOTH_EYES, self.one_eye)  # without pairs to learn from, it takes their mean
        classifiers = [each.classifier for each in detectors.values()]
        self._features = sorted({name for each in classifiers for name in each.names})
        self._measurements = sorted(set(map(measurement_of, self._features)))
        self._differences = [name.removeprefix(DIFFERENCE) for name in self._features if name.startswith(DIFFERENCE)]
        self.measurements = [*self._measurements, *map(difference_column, self._differences)]
        self.covariates = sorted({name for each in classifiers for name in each.covariates})
        self.holds_training_rows = any(each.holds_training_rows for each in classifiers)

    @property
    def threshold(self) -> float | None:
        return self.main.threshold

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        require_features(self._measurements, available)
        require_covariates(self.covariates, available)
        return {*self._measurements, *REPORTED, *HISTORY, "axial_length_mm"} & available

    def measure(self, scans: Scans) -> dict[str, Any]:
        reject_incomplete(scans, self._measurements)
        columns = {name: scans.table[name] for name in (*self._measurements, *REPORTED, "axial_length_mm")}
        return columns | {"notes": join_notes(len(scans), exclusions(scans.table))}

    def decide(self, measured: pa.Table) -> Decision:
        pairs = Pairs(measured)
        scores, found = self._score(pairs)
        labels, conflicts = pairs.labels()
        notes = [*pairs.notes(), *found.items(), (ONE_EYE, ~pairs.has_both), ("label_conflict", conflicts)]
        means = {name: pairs.mean(name) for name in {*REPORTED, *self._measurements, "axial_length_mm"}}
        differences = {difference_column(name): pairs.difference(name) for name in {*REPORTED, *self._differences}}
        results = {name: pa.array(each, from_pandas=True) for name, each in sorted((means | differences).items())}
        results |= {name: pairs.either(name) for name in measured.column_names if name not in results} | {
            "score": scores,
            "flagged": pc.greater(scores, pa.scalar(self.main.threshold, pa.float64())),
            "label": pa.array(labels, from_pandas=True).cast(pa.int32()),
            "notes": join_notes(len(scores), notes),
            "n_scans": 1 + pairs.has_both,
            "eyes": pc.if_else(pairs.has_both, "both", pairs.either("eye")),
            "inter_eye_rule": pairs.inter_eye_rule(),
        }
        return Decision(pa.table(results))

    def _score(self, pairs: Pairs) -> tuple[np.ndarray, Mapping[str, np.ndarray]]:
        values, scores = pairs.values(self._features), np.empty(len(pairs.first))
        notes: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(scores), bool))
        for detector, rows in ((self.main, pairs.has_both), (self.one_eye, ~pairs.has_both)):
            own = {name: each[rows] for name, each in values.items()}
            scores[rows] = detector.score(own)
            if self.main.threshold is not None and detector.threshold is not None:
                scores[rows] += self.main.threshold - detector.threshold  # so that one threshold serves both
            for code, mask in detector.classifier.notes(own):
                notes[code][rows] = mask
        return scores, notes

    def describe(self) -> dict[str, str]:
        return card.describe(self.settings)

    def card(self) -> Iterator[Section]:
        return card.sections(self.settings)


def exclusions(scans: pa.Table) -> Iterator[tuple[str, np.ndarray]]:
    """The eyes that the paper left out."""
    yield "long_eye", scans["axial_length_mm"].to_numpy() > LONGEST_EYE_MM
    for name in HISTORY:
        yield name, scans[name].fill_null(False).to_numpy()
