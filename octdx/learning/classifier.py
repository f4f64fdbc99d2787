"""Applies a fitted classifier: picks its features, adjusts and scales them, and calls its predictor."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from octdx.learning.arrays import Arrays, prefixed, under
from octdx.learning.covariates import Covariates, Values
from octdx.learning.predictors import PREDICTORS, GaussianKernel, Linear, Predictor
from octdx.learning.settings import ClassifierSettings, CovariateSettings


@dataclass(frozen=True)
class Adjustment:
    """Removes from each feature what the covariates add to it in the controls."""

    covariates: Covariates
    slopes: np.ndarray  # (covariates, features), for each SD

    @classmethod
    def of(cls, features: np.ndarray, values: Values) -> Adjustment:
        covariates = Covariates.of(values)
        scores, _ = covariates.standardised(values)
        return cls(covariates, np.linalg.lstsq(scores - scores.mean(axis=0), features)[0])

    def remove_from(self, features: np.ndarray, values: Values) -> np.ndarray:
        return features - Linear(self.slopes, np.zeros(features.shape[1]))(self.covariates.standardised(values)[0])

    def store(self) -> tuple[list[CovariateSettings], dict[str, np.ndarray]]:
        settings = [
            CovariateSettings(name=name, mean=held.mean, sd=held.sd, low=held.low, high=held.high)
            for name, held in self.covariates.ranges.items()
        ]
        return settings, {"slopes": self.slopes, "correlations": self.covariates.correlations}

    @classmethod
    def restore(cls, settings: list[CovariateSettings], arrays: Arrays) -> Adjustment:
        ranges = {each["name"]: each for each in settings}
        return cls(Covariates.restore(ranges, ranges, arrays["correlations"]), arrays["slopes"])


class Healthy(NamedTuple):
    """Marks out where the controls lie, in standardised features."""

    centre: np.ndarray
    radius: np.ndarray  # a scalar: nine in ten are nearer than this

    @classmethod
    def of(cls, controls: np.ndarray) -> Healthy:
        centre = controls.mean(axis=0)
        return cls(centre, np.array(np.quantile(np.linalg.norm(controls - centre, axis=1), 0.9)))

    def worst_on_the_way(self, features: np.ndarray, predictor: Predictor) -> np.ndarray:
        """Score each row beyond the radius no lower than the points between it and the controls.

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
        """Compute (rows, outputs) from features and covariates by name.

        A feature is held within its training range, outside which no classifier has been tested.
        """
        mean, sd, low, high = self.scaling
        features = (self.features(values).clip(low, high) - mean) / sd
        return self.healthy.worst_on_the_way(features, self.predictor) if self.healthy else self.predictor(features)

    def features(self, values: Values) -> np.ndarray:
        """Return (rows, names), adjusted for the covariates."""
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

    def store(self, prefix: str) -> tuple[ClassifierSettings, dict[str, np.ndarray]]:
        """Return the settings, and the arrays with `prefix` before their names."""
        settings = ClassifierSettings(
            family=self.family,
            features=list(self.names),
            predictor=type(self.predictor).__name__,
            holds_training_rows=self.holds_training_rows,
        )
        arrays = {"scaling": self.scaling, **self.predictor._asdict()}
        if self.healthy:
            arrays |= self.healthy._asdict()
        if self.adjustment:
            settings["covariates"], of_adjustment = self.adjustment.store()
            arrays |= of_adjustment
        return settings, prefixed(prefix, arrays)

    @classmethod
    def restore(cls, settings: ClassifierSettings, arrays: Arrays, prefix: str) -> Classifier:
        own, kind = under(prefix, arrays), PREDICTORS[settings["predictor"]]
        adjustment = Adjustment.restore(settings["covariates"], own) if "covariates" in settings else None
        predictor = kind(*(own[name] for name in kind._fields))
        healthy = Healthy(own["centre"], own["radius"]) if "radius" in own else None
        return cls(settings["family"], tuple(settings["features"]), own["scaling"], predictor, adjustment, healthy)
