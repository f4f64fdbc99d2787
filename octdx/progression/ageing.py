"""How healthy series behave in one panel: their rate of ageing, their noise, and what scan quality does to them."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from octdx.conditions.following import EVERYWHERE, Panel
from octdx.progression.series import VisitSeries
lazy from octdx.progression import kernel

_FARTHEST_SDS = 4  # a covariate further from the controls' mean counts as if it were this far


class VisitCovariates(NamedTuple):
    """Each visit's covariates, in the controls' SDs. What is unknown is 0."""

    quality: np.ndarray  # (visits, 2): the quality, and how far it lies below the mean
    of_noise: np.ndarray  # (visits, 3): the quality, and the series' age and axial length
    of_rate: np.ndarray  # (visits, 2): the last two


@dataclass(frozen=True, repr=False)
class Ageing:
    centre: np.ndarray  # the controls' mean quality, age and axial length
    scale: np.ndarray  # the inverse of their SDs, or 0 for one that they lack
    rate: np.ndarray  # of each measurement, a year
    rate_effects: np.ndarray  # of age and axial length, as shares of the rate
    spread: np.ndarray  # the covariance of healthy slopes
    quality_effects: np.ndarray  # (2, measurements)
    noise: np.ndarray  # its covariance
    noise_effects: np.ndarray  # of the three covariates, on the logarithm of its variance
    tails: np.ndarray  # the fields of a kernel.Noise

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Ageing:
        return cls(**{name: np.array(each) for name, each in stored.items()})

    def store(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name).tolist() for each in fields(self)}

    @cached_property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix that takes values to the kernel's axes, and the variance of healthy slopes on each."""
        whitening = np.linalg.inv(np.linalg.cholesky(self.noise)).T
        spread, rotation = np.linalg.eigh(whitening.T @ self.spread @ whitening)
        return whitening @ rotation, spread.clip(0)

    def covariates(self, visits: VisitSeries) -> VisitCovariates:
        # A scan without a quality is taken to be like the others of its series.
        quality = visits.quality
        if np.isnan(quality).any():
            quality = np.where(np.isnan(quality), visits.for_visits(visits.mean(quality)), quality)
        quality = np.nan_to_num((quality - self.centre[0]) * self.scale[0])
        traits = np.nan_to_num((visits.mean(visits.traits) - self.centre[1:]) * self.scale[1:])
        of_noise = np.column_stack([quality, visits.for_visits(traits)]).clip(-_FARTHEST_SDS, _FARTHEST_SDS)
        return VisitCovariates(np.column_stack([quality, np.minimum(quality, 0)]), of_noise, of_noise[:, 1:])

    def pace(self, covariates: VisitCovariates) -> np.ndarray:
        """Give for each visit how fast its series should age, against the controls' mean."""
        return np.asarray(1 + covariates.of_rate @ self.rate_effects)

    def weights(self, covariates: VisitCovariates) -> np.ndarray:
        return np.asarray(np.exp(-covariates.of_noise @ self.noise_effects))

    def unexplained(self, visits: VisitSeries, covariates: VisitCovariates) -> np.ndarray:
        """Take ageing and the effect of quality out of the values."""
        causes = np.column_stack([visits.years * self.pace(covariates), covariates.quality])
        return np.asarray(visits.values - causes @ np.vstack([self.rate, self.quality_effects]))

    def weigh(self, panel: Panel, visits: VisitSeries, unexplained: np.ndarray, weights: np.ndarray) -> kernel.Weighed:
        to_axes, spread = self.axes
        changes = np.array([each.change for each in panel.shapes])
        changes = changes * np.sqrt(self.noise.diagonal()) if panel.in_noise_sds else changes
        shares = np.array([each.share for each in panel.shapes], float)
        # A shifted scan looks like a diffuse loss. A panel of one column has no other shape.
        shift = changes[np.argmax([each.place == EVERYWHERE for each in panel.shapes])] @ to_axes
        return kernel.weigh(
            visits.starts,
            visits.stretch,
            visits.years,
            unexplained @ to_axes,
            weights,
            spread,
            np.ascontiguousarray((changes @ to_axes).T),
            shares / shares.sum(),
            np.linalg.solve(to_axes, panel.weights),
            shift / np.linalg.norm(shift),
            kernel.Noise(*self.tails),
        )
