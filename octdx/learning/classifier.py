"""A fitted classifier: which features it reads, how it prepares them, and its predictor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from octdx.learning.arrays import Arrays, prefixed, under
from octdx.learning.covariates import Covariates, Values
from octdx.learning.predictors import PREDICTORS, GaussianKernel, Linear, Predictor


@dataclass(frozen=True)
class Adjustment:
    """What the covariates add to each feature in the controls."""

    covariates: Covariates
    slopes: np.ndarray  # (covariates, features), for each SD

    @classmethod
    def of(cls, features: np.ndarray, values: Values) -> "Adjustment":
        covariates = Covariates.of(values)
        scores, _ = covariates.standardised(values)
        return cls(covariates, np.linalg.lstsq(scores - scores.mean(axis=0), features)[0])

    def remove_from(self, features: np.ndarray, values: Values) -> np.ndarray:
        return features - Linear(self.slopes, np.zeros(features.shape[1]))(self.covariates.standardised(values)[0])


class Healthy(NamedTuple):
    """Where the controls lie, in standardised features."""

    centre: np.ndarray
    radius: np.ndarray  # a scalar: nine in ten are nearer than this

    @classmethod
    def of(cls, controls: np.ndarray) -> "Healthy":
        centre = controls.mean(axis=0)
        return cls(centre, np.array(np.quantile(np.linalg.norm(controls - centre, axis=1), 0.9)))

    def worst_on_the_way(self, features: np.ndarray, predictor: Predictor) -> np.ndarray:
        """Beyond the radius, a row scores no less than those between it and the controls.

        A kernel fades away from its support vectors, and so would take the worst eyes for ordinary ones.
        """
        outputs, away = predictor(features), features - self.centre
        distance = np.sqrt(sum(np.square(away.T)))
        for radius in self.radius * 1.3 ** np.arange(12):
            if not (beyond := distance > radius).any():
                break
            nearer = self.centre + away[beyond] * (radius / distance[beyond])[:, None]
            outputs[beyond] = np.maximum(outputs[beyond], predictor(nearer))
        return outputs


@dataclass(frozen=True)
class Classifier:
    family: str  # in words
    names: tuple[str, ...]
    scaling: np.ndarray  # (4, features): in training, the mean, SD, lowest and highest value
    predictor: Predictor
    adjustment: Adjustment | None = None
    healthy: Healthy | None = None

    def __call__(self, values: Values) -> np.ndarray:
        """(rows, outputs), from features and covariates by name.

        A feature is held within its training range, outside which no classifier has been tested.
        """
        mean, sd, low, high = self.scaling
        features = (self.features(values).clip(low, high) - mean) / sd
        return self.healthy.worst_on_the_way(features, self.predictor) if self.healthy else self.predictor(features)

    def features(self, values: Values) -> np.ndarray:
        """(rows, names), adjusted for the covariates."""
        features = np.stack([values[name] for name in self.names]).T
        return self.adjustment.remove_from(features, values) if self.adjustment else features

    @property
    def covariates(self) -> list[str]:
        return list(self.adjustment.covariates.ranges) if self.adjustment else []

    @property
    def holds_training_rows(self) -> bool:
        return isinstance(self.predictor, GaussianKernel)

    def notes(self, values: Values) -> list[tuple[str, np.ndarray]]:
        _, sd, low, high = self.scaling
        features = self.features(values)
        unseen = ((features < low - sd) | (features > high + sd)).any(axis=1)
        return [
            ("feature_out_of_range", unseen),
            *(self.adjustment.covariates.notes(values) if self.adjustment else ()),
        ]

    def store(self, prefix: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its settings, and its arrays with `prefix` before their names."""
        settings: dict[str, Any] = {
            "family": self.family,
            "features": list(self.names),
            "predictor": type(self.predictor).__name__,
            "holds_training_rows": self.holds_training_rows,
        }
        arrays = {
            "scaling": self.scaling,
            **self.predictor._asdict(),
            **(self.healthy._asdict() if self.healthy else {}),
        }
        if self.adjustment:
            covariates = self.adjustment.covariates
            settings["covariates"] = [{"name": name, **held._asdict()} for name, held in covariates.ranges.items()]
            arrays |= {"slopes": self.adjustment.slopes, "correlations": covariates.correlations}
        return settings, prefixed(prefix, arrays)

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Arrays, prefix: str) -> "Classifier":
        own = under(prefix, arrays)
        kind, adjustment = PREDICTORS[settings["predictor"]], None
        if "covariates" in settings:
            ranges = {each["name"]: each for each in settings["covariates"]}
            adjustment = Adjustment(Covariates.restore(ranges, ranges, own["correlations"]), own["slopes"])
        predictor = kind(*(own[name] for name in kind._fields))
        healthy = Healthy(own["centre"], own["radius"]) if "radius" in own else None
        return cls(settings["family"], tuple(settings["features"]), own["scaling"], predictor, adjustment, healthy)
