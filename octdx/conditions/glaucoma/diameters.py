"""Tells the standard scan circle, which is 12° across and so grows with the eye, from the outer rings."""

import numpy as np

from octdx.conditions.glaucoma.columns import REFRACTION
from octdx.conditions.glaucoma.covariates import USUAL_LENGTH_MM, length_for
from octdx.conditions.glaucoma.quality import Reject
from octdx.schema.scans import Scans

OTHER_DIAMETER = "other_diameter"
COLUMNS = {"scan_diameter_mm", "scan_diameter_deg", "axial_length_mm", REFRACTION}

STANDARD_MM, STANDARD_DEG = 3.5, 12
NODAL_POINT_MM = 1.82  # a degree spans a length in proportion to the axial length less this (Bennett)
OUTER_RINGS_MM = (4.1, 4.7)
WIDEST_STANDARD_MM = 5.2  # in an eye of 34 mm


def stated_diameters(scans: Scans) -> np.ndarray:
    """Return each scan's diameter to 0.1 mm, or NaN. From 3 up to 4 mm, and at 12°, it is the standard one."""
    diameter = scans.numbers("scan_diameter_mm")
    is_12_degrees = np.abs(scans.numbers("scan_diameter_deg") - STANDARD_DEG) < 0.5
    return np.where(is_12_degrees | ((diameter >= 3) & (diameter < 4)), STANDARD_MM, diameter.round(1))


def reject_other_diameters(scans: Scans, model_mm: float, reject: Reject) -> np.ndarray:
    """Reject the scans that are not on the model's circle. Return those that only their eye's size puts on it."""
    differs = np.abs(stated_diameters(scans) - model_mm) > 0.15
    by_size = differs & _may_be_standard(scans) if model_mm == STANDARD_MM and differs.any() else np.zeros_like(differs)
    detail = (
        f"the model is for the {model_mm} mm circle, and thickness differs on other circles. For a standard circle "
        f"in a very long eye, give axial_length_mm, {REFRACTION} or scan_diameter_deg"
    )
    reject(differs & ~by_size, OTHER_DIAMETER, detail)
    return by_size


def _may_be_standard(scans: Scans) -> np.ndarray:
    diameter, length = scans.numbers("scan_diameter_mm"), scans.numbers("axial_length_mm")
    length = np.where(np.isnan(length), length_for(scans.numbers(REFRACTION)), length)
    misfit = np.abs(diameter / STANDARD_MM * (USUAL_LENGTH_MM - NODAL_POINT_MM) / (length - NODAL_POINT_MM) - 1)
    # A ring of a fixed size is a whole number of tenths of a mm. Such a diameter must fit the eye's length closely.
    is_round = np.abs(diameter - diameter.round(1)) < 0.005
    closely = np.where(np.isin(diameter.round(1), OUTER_RINGS_MM), 0.03, 0.06)
    fits = np.where(is_round, misfit <= closely, (misfit <= 0.12) | (np.isnan(length) & (diameter >= 4)))
    return np.asarray(fits & (diameter < WIDEST_STANDARD_MM) & np.isnan(scans.numbers("scan_diameter_deg")))
