"""The covariates of a healthy eye's thickness, as the compensation and the `pattern` score take them."""

from typing import NamedTuple

import numpy as np

from octdx.conditions.glaucoma.columns import GCIPL, REFRACTION
from octdx.learning.covariates import Covariates, Values, values_in
from octdx.schema.scans import Scans

# A model's arrays follow this order, so a new covariate goes last.
NAMES = ("age", "axial_length_mm", "disc_fovea_distance_mm", "disc_fovea_angle_deg", "sex", "disc_area_mm2", REFRACTION)
USUAL_LENGTH_MM, MM_PER_DIOPTRE = 23.4, 0.43
STRETCHED_FROM_MM = 25
LONG_FROM_MM = 26


class Inputs(NamedTuple):
    """Standardised covariates, with the missing ones imputed."""

    age: np.ndarray  # (eyes,) years from the training mean
    biometry: np.ndarray  # (eyes, the other covariates) in SDs
    missing: np.ndarray  # (eyes,) a bit for each covariate that was imputed
    myopia: np.ndarray  # (eyes,) mm of length beyond that at which the back of an eye is stretched

    @classmethod
    def of(cls, values: Values, covariates: Covariates) -> Inputs:
        scores, missing = covariates.standardised(values)
        has_age = "age" in covariates.ranges
        age = scores[:, 0] * covariates.ranges["age"].sd if has_age else np.zeros(len(scores))
        biometry = np.ascontiguousarray(scores[:, int(has_age) :], np.float32)
        return cls(age.astype(np.float32), biometry, missing, _myopia(scores, covariates).astype(np.float32))

    @property
    def design(self) -> np.ndarray:
        """The terms of each eye: the `linear` ones, how far it lies in the covariates' tails, and its myopia."""
        unusual = np.maximum(np.abs(self.biometry) - 2, 0).sum(axis=1)
        return np.column_stack([self.linear, unusual, self.myopia])

    @property
    def linear(self) -> np.ndarray:
        """The terms that a mean may follow: a constant, and each covariate."""
        return np.column_stack([np.ones_like(self.age), self.age / 10, self.biometry])


def length_for(refraction: np.ndarray) -> np.ndarray:
    """Return the axial length in mm that is usual for a spherical equivalent."""
    return USUAL_LENGTH_MM - MM_PER_DIOPTRE * refraction


def is_long(values: Values) -> np.ndarray:
    """Mark the long eyes. Refraction stands in for a length that is missing."""
    length = values["axial_length_mm"]
    return np.asarray(np.where(np.isnan(length), length_for(values[REFRACTION]), length) >= LONG_FROM_MM)


def _myopia(scores: np.ndarray, covariates: Covariates) -> np.ndarray:
    known = {
        name: held.mean + held.sd * each for (name, held), each in zip(covariates.ranges.items(), scores.T, strict=True)
    }
    length = known.get("axial_length_mm", length_for(known.get(REFRACTION, np.zeros(len(scores)))))
    return np.asarray(np.maximum(length - STRETCHED_FROM_MM, 0))


def values_of(scans: Scans) -> Values:
    """Return all that a score needs beside the RNFL: the covariates, and the macula's thickness."""
    return values_in(scans.table, (*NAMES, GCIPL))
