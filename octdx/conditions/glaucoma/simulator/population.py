"""The assumptions that a study may want to vary."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from octdx.conditions.glaucoma.simulator.people import MEAN_AGE, MEAN_AXIAL_LENGTH_MM


def survey_risk(age: np.ndarray, axial_length_mm: np.ndarray) -> np.ndarray:
    return np.asarray(expit(-3.3 + 0.06 * (age - MEAN_AGE) + 0.37 * (axial_length_mm - MEAN_AXIAL_LENGTH_MM)))


@dataclass(frozen=True)
class Population:
    """Who is simulated. Changing a field keeps the same random draws, so two can be compared eye by eye."""

    risk: Callable[[np.ndarray, np.ndarray], np.ndarray | float] = survey_risk
    """An eye's chance of glaucoma, from its age and axial length."""
    prevalence_scale: float = 1.0
    """Multiplies every eye's risk of glaucoma; 0 gives only controls."""
    myopic_share: float = 0.06
    """Share of people whose eyes kept growing. About a third of their eyes reach 26 mm."""
    noise_um: float = 2.6
    """SD of a point's measurement error in a scan of typical quality."""
    bundle_width_scale: float = 1.0
    """Above 1, the same axons lie in broader, flatter bundles."""
    wedge_width_deg: float = 30.0
    """Median full width at half depth of a wedge defect in moderate disease."""
    wedge_squareness: float = 1.0
    """1 gives bell-shaped wedges; 4 gives a flat floor and sharp edges."""
    diffuse_share: float = 0.25
    """Share of glaucomatous eyes with diffuse loss alone, without a wedge."""
    undiagnosed_share: float = 0.0
    """Share of people with glaucoma who are labelled 0."""
    failed_share: float = 0.0
    """Share of scans whose segmentation failed in a way that quality control passes."""
    examined_share: float = 1.0
    """Share of people who have labels: those with the thinnest upper or lower quadrant, as if they were referred."""
    with_refraction: bool = False
    """Adds the column `spherical_equivalent_d`."""
    with_macula: bool = False
    """Adds the column `gcipl_um`."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "risk" and not 0 <= value < math.inf:
                raise ValueError(f"{name} must be finite and at least 0, not {value}")
            if name.endswith("_share") and value > 1:
                raise ValueError(f"{name} must be from 0 to 1, not {value}")
        if self.bundle_width_scale == 0 or self.wedge_width_deg == 0:
            raise ValueError("bundle_width_scale and wedge_width_deg must be above 0")
