"""Flags severe disease, whatever a classifier has learnt to make of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from octdx.learning.arrays import Arrays, prefixed, under
from octdx.learning.calibration import robust_sd
from octdx.learning.classifier import Adjustment
from octdx.learning.controls import RobustNorms
from octdx.learning.covariates import Values
from octdx.learning.examples import Examples
from octdx.learning.settings import SevereSettings

HIGH_SCORE = 3  # stands in where a model has no threshold
_PREFIX = "severe."


def floored(scores: np.ndarray, excess: np.ndarray, threshold: float | None) -> np.ndarray:
    """Raise each score that has a positive `excess` to at least that much over the threshold."""
    return np.where(excess > 0, np.maximum(scores, (HIGH_SCORE if threshold is None else threshold) + excess), scores)


@dataclass(frozen=True)
class SevereLimits:
    """Holds, for each feature whose direction is known, the value beyond which the disease is severe."""

    names: tuple[str, ...]
    limits: np.ndarray
    steps: np.ndarray  # one SD of the controls, with the sign of the disease
    adjustment: Adjustment | None = None

    @classmethod
    def of(cls, examples: Examples, sds: float, losses: Mapping[str, tuple[float, float]] = {}) -> SevereLimits:
        """Put each limit `sds` SDs from the controls' norm, within any least and greatest share lost in `losses`."""
        controls = examples[examples.is_control]
        controls = controls.only(np.flatnonzero((controls.signs != 0) & (robust_sd(controls.features) > 0)))
        if not controls.names:
            return NO_LIMITS
        norms = RobustNorms.of(controls)
        reach = sds * norms.sd
        for at, name in enumerate(controls.names):
            if name in losses:
                reach[at] = np.clip(reach[at], *np.multiply(losses[name], norms.median[at]))
        return cls(controls.names, norms.median + controls.signs * reach, controls.signs * norms.sd, norms.adjustment)

    def only(self, names: set[str]) -> SevereLimits:
        """Keep the limits of these features."""
        places = [at for at, name in enumerate(self.names) if name in names]
        if not places:
            return NO_LIMITS
        adjustment = self.adjustment and replace(self.adjustment, slopes=self.adjustment.slopes[:, places])
        return SevereLimits(tuple(self.names[at] for at in places), self.limits[places], self.steps[places], adjustment)

    def excess(self, values: Values) -> np.ndarray:
        """Return the SDs by which each row's worst feature is beyond its limit, or 0. Gaps are passed over."""
        if not self.names:
            return np.zeros(len(next(iter(values.values()))))
        features = np.stack([values[name] for name in self.names]).T
        if self.adjustment:
            features = self.adjustment.remove_from(features, values)
        return np.asarray(np.fmax.reduce((features - self.limits) / self.steps, axis=1, initial=0))

    def store(self) -> tuple[SevereSettings, dict[str, np.ndarray]]:
        settings, arrays = SevereSettings(features=list(self.names)), {"limits": self.limits, "steps": self.steps}
        if self.adjustment:
            settings["covariates"], of_adjustment = self.adjustment.store()
            arrays |= of_adjustment
        return settings, prefixed(_PREFIX, arrays)

    @classmethod
    def restore(cls, settings: SevereSettings, arrays: Arrays) -> SevereLimits:
        own = under(_PREFIX, arrays)
        adjustment = Adjustment.restore(settings["covariates"], own) if "covariates" in settings else None
        return cls(tuple(settings["features"]), own["limits"], own["steps"], adjustment)


NO_LIMITS = SevereLimits((), np.empty(0), np.empty(0))
