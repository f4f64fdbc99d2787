"""The traits of a person and an eye that a healthy profile depends on. They set norms, and are never evidence."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from octdx.schema.scans import Scans

NAMES = ("age", "axial_length_mm", "disc_fovea_distance_mm", "disc_fovea_angle_deg", "sex", "disc_area_mm2")
REACH_SD = 4  # how far past the training range the network is trusted

Values = Mapping[str, np.ndarray]


class Range(NamedTuple):
    """A covariate in the training data."""

    mean: float
    sd: float
    low: float
    high: float


class Inputs(NamedTuple):
    """Standardised covariates, with the missing ones imputed."""

    age: np.ndarray  # (eyes,) years from the training mean
    biometry: np.ndarray  # (eyes, the other covariates) in SDs
    missing: np.ndarray  # (eyes,) a bit for each covariate that was imputed

    @property
    def design(self) -> np.ndarray:
        """(eyes, terms): a constant, each covariate, and last how far the eye lies in their tails."""
        terms = np.column_stack([self.age / 10, self.biometry])
        unusual = np.maximum(np.abs(self.biometry) - 2, 0).sum(axis=1)
        return np.column_stack([np.ones_like(self.age), terms, unusual])


def values_of(scans: Scans) -> Values:
    """NaN where missing. Sex is 1 for F and 0 for M."""
    sex = np.select([scans.equals("sex", "F"), scans.equals("sex", "M")], [1.0, 0.0], np.nan)
    return {name: sex if name == "sex" else scans.numbers(name) for name in NAMES}


@dataclass(frozen=True)
class Covariates:
    """Those that a model uses, in the order of NAMES."""

    ranges: dict[str, Range]
    correlations: np.ndarray

    @classmethod
    def of(cls, values: Values) -> "Covariates":
        """The ones that can be learnt from: known for half of the eyes or more, and not constant."""
        ranges = {}
        for name, column in values.items():
            known = column[~np.isnan(column)]
            if len(known) >= len(column) / 2 and np.ptp(known) > 0:
                ranges[name] = Range(*map(float, (known.mean(), known.std(), known.min(), known.max())))
        scores = np.nan_to_num(_in_sds(values, ranges))
        scores /= np.linalg.norm(scores, axis=0)
        return cls(ranges, scores.T @ scores)

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Covariates":
        stored = settings["covariates"]
        return cls({name: Range(**stored[name]) for name in NAMES if name in stored}, arrays["correlations"])

    def inputs(self, values: Values) -> Inputs:
        """A missing covariate is predicted from the others, so a distant fovea still tells of a long eye."""
        scores = _in_sds(values, self.ranges)
        missing = np.isnan(scores) @ (1 << np.arange(len(self.ranges)))
        for combination in np.unique(missing[missing > 0]):
            rows = missing == combination
            lacking = np.isnan(scores[rows.argmax()])
            among_known = self.correlations[np.ix_(~lacking, ~lacking)] + 0.01 * np.eye((~lacking).sum())
            weights = np.linalg.solve(among_known, self.correlations[np.ix_(~lacking, lacking)])
            scores[np.ix_(rows, lacking)] = scores[np.ix_(rows, ~lacking)] @ weights
        has_age = "age" in self.ranges
        age = scores[:, 0] * self.ranges["age"].sd if has_age else np.zeros(len(scores))
        return Inputs(age.astype(np.float32), np.ascontiguousarray(scores[:, int(has_age) :], np.float32), missing)

    def notes(self, values: Values) -> Iterator[tuple[str, np.ndarray]]:
        for name, (_, _, low, high) in self.ranges.items():
            yield f"{name}_imputed", np.isnan(values[name])
            yield f"{name}_out_of_range", (values[name] < low) | (values[name] > high)


def _in_sds(values: Values, ranges: Mapping[str, Range]) -> np.ndarray:
    scores = np.empty((len(values["age"]), len(ranges)))
    for place, (name, (mean, sd, low, high)) in enumerate(ranges.items()):
        scores[:, place] = (values[name].clip(low - REACH_SD * sd, high + REACH_SD * sd) - mean) / sd
    return scores
