"""All that a model has learnt about healthy eyes in one form, and the score that follows from it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from octdx.conditions.glaucoma.columns import GCIPL
from octdx.conditions.glaucoma.covariates import NAMES, Inputs
from octdx.conditions.glaucoma.kernel import Compensation, Limits, Measures, compensate_eyes, measure_eyes
from octdx.conditions.glaucoma.patterns import Alignment, PatternModel, Patterns, evidence, features_of
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.settings import FormSettings
from octdx.learning.arrays import Arrays
from octdx.learning.covariates import Covariates, Values

SEVERE_SHARE = 0.7  # of an eye's own norm: a mean at or below this is always flagged


class Assessment(NamedTuple):
    """What the norms make of some eyes."""

    score: np.ndarray
    compensated_score: np.ndarray  # the paper's rule
    raw_score: np.ndarray  # the same without compensation
    share_of_norm: np.ndarray  # the mean thickness over that of a healthy eye of the same age and biometry
    measures: Measures


@dataclass(frozen=True)
class Norms:
    protocol: Protocol
    covariates: Covariates
    compensation: Compensation
    limits: Limits
    mean_curve: np.ndarray  # of the compensated controls
    pattern_model: PatternModel | None = None  # None for the paper's method

    def assess(self, curves: np.ndarray, values: Values) -> Assessment:
        inputs = self.inputs(values)
        spans, cell_points = self.protocol.centile_spans, self.protocol.cell_points
        found = measure_eyes(curves, inputs.age, inputs.biometry, self.compensation, self.limits, spans, cell_points)
        score, raw_score = found.run, found.raw_run
        if self.protocol.is_one_mean:  # which has no runs, so the rule is how far it lies below the limit
            score = self.limits.compensated_limit[0] - found.means[:, 0]
            raw_score = self.limits.raw_limit[0] - curves[:, 0].astype(float)
        compensated_score = score
        if self.pattern_model:
            patterns = self.pattern_model.patterns
            score = evidence(self.features(found.cells, values), inputs.design, patterns)
            score -= patterns.allowances[inputs.missing]
        ageing = inputs.age * self.compensation.age_slope.mean(dtype=float)
        share_of_norm = (found.means[:, 0] + ageing) / (self.mean_curve.mean() + ageing)
        return Assessment(score, compensated_score, raw_score, share_of_norm, found)

    def inputs(self, values: Values) -> Inputs:
        return Inputs.of(values, self.covariates)

    def features(self, cells: np.ndarray, values: Values) -> np.ndarray:
        """Return what the `pattern` score weighs, from compensated cells."""
        assert self.pattern_model
        return features_of(cells, self.pattern_model.alignment, values[GCIPL] if self.protocol.with_gcipl else None)

    def compensate(self, curves: np.ndarray, values: Values) -> np.ndarray:
        inputs = self.inputs(values)
        return compensate_eyes(curves, inputs.age, inputs.biometry, self.compensation)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        parts: tuple[Any, ...] = (self.compensation, self.limits, *(self.pattern_model or ()))
        named = {name: array for part in parts for name, array in part._asdict().items()}
        return {"correlations": self.covariates.correlations, "mean_curve": self.mean_curve, **named}

    @classmethod
    def restore(cls, settings: FormSettings, arrays: Arrays) -> Norms:
        def part(kind: Any) -> Any:
            return kind(*(arrays[name] for name in kind._fields))

        return cls(
            Protocol(**settings["protocol"]),
            Covariates.restore(settings["covariates"], NAMES, arrays["correlations"]),
            part(Compensation),
            part(Limits),
            arrays["mean_curve"],
            PatternModel(part(Alignment), part(Patterns)) if "filters" in arrays else None,
        )
