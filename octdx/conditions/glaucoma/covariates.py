"""The covariates of a healthy profile, as the compensation takes them."""

from typing import NamedTuple

import numpy as np

from octdx.learning import covariates
from octdx.learning.covariates import Values, values_in
from octdx.schema.scans import Scans

NAMES = ("age", "axial_length_mm", "disc_fovea_distance_mm", "disc_fovea_angle_deg", "sex", "disc_area_mm2")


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
    return values_in(scans.table, NAMES)


class Covariates(covariates.Covariates):
    """In the order of NAMES."""

    def inputs(self, values: Values) -> Inputs:
        scores, missing = self.standardised(values)
        has_age = "age" in self.ranges
        age = scores[:, 0] * self.ranges["age"].sd if has_age else np.zeros(len(scores))
        return Inputs(age.astype(np.float32), np.ascontiguousarray(scores[:, int(has_age) :], np.float32), missing)
