"""All that a model has learnt about healthy eyes, and the score that follows from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from octdx.conditions.glaucoma.covariates import NAMES, Covariates, Inputs
from octdx.conditions.glaucoma.kernel import Compensation, Limits, Measures, compensate_eyes, measure_eyes
from octdx.conditions.glaucoma.patterns import Alignment, Patterns, evidence, features_of
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.learning.covariates import Values


class Detector(NamedTuple):
    alignment: Alignment
    patterns: Patterns

    def score(self, cells: np.ndarray, inputs: Inputs) -> np.ndarray:
        scores = evidence(features_of(cells, self.alignment), inputs.design, self.patterns)
        return np.asarray(scores - self.patterns.allowances[inputs.missing])


@dataclass(frozen=True)
class Norms:
    protocol: Protocol
    covariates: Covariates
    compensation: Compensation
    limits: Limits
    detector: Detector | None = None  # None for the paper's method

    def measure(self, curves: np.ndarray, values: Values) -> tuple[np.ndarray, Measures]:
        """Each eye's score, and all else that was measured on it."""
        inputs, protocol = self.covariates.inputs(values), self.protocol
        found = measure_eyes(
            curves,
            inputs.age,
            inputs.biometry,
            self.compensation,
            self.limits,
            protocol.centile_spans,
            protocol.cell_points,
        )
        return self.detector.score(found.cells, inputs) if self.detector else found.run, found

    def compensate(self, curves: np.ndarray, values: Values) -> np.ndarray:
        inputs = self.covariates.inputs(values)
        return compensate_eyes(curves, inputs.age, inputs.biometry, self.compensation)

    @property
    def settings(self) -> dict[str, Any]:
        ranges = {name: held._asdict() for name, held in self.covariates.ranges.items()}
        return {"protocol": vars(self.protocol).copy(), "covariates": ranges}

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        parts: tuple[Any, ...] = (self.compensation, self.limits, *(self.detector or ()))
        named = {name: array for part in parts for name, array in part._asdict().items()}
        return {"correlations": self.covariates.correlations, **named}

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Norms":
        def part(kind: Any) -> Any:
            return kind(*(arrays[name] for name in kind._fields))

        detector = Detector(part(Alignment), part(Patterns)) if "filters" in arrays else None
        covariates = Covariates.restore(settings["covariates"], NAMES, arrays["correlations"])
        return cls(Protocol(**settings["protocol"]), covariates, part(Compensation), part(Limits), detector)
