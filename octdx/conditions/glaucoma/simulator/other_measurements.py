"""What some cohorts measure beside the circle scan and its biometry: refraction, and the macula."""

import numpy as np

from octdx.conditions.glaucoma.simulator.anatomy import Anatomy
from octdx.conditions.glaucoma.simulator.circle import GRID_TURNS
from octdx.conditions.glaucoma.simulator.people import MEAN_AXIAL_LENGTH_MM, SimulatedEyes, paired_normal

MEAN_AXONS_UM = 62
FROM_MACULA = (GRID_TURNS < 60 / 360) | (GRID_TURNS > 290 / 360)


def refract(rng: np.random.Generator, eyes: SimulatedEyes) -> np.ndarray:
    """Return the spherical equivalent. The cornea and lens make up for much of an ordinary eye's length."""
    excess_mm = eyes.axial_length_mm - MEAN_AXIAL_LENGTH_MM
    overgrown_mm = np.logaddexp(0, 2 * (excess_mm - 1)) / 2
    dioptres = 0.3 - 0.9 * excess_mm - 1.7 * overgrown_mm + 1.2 * paired_normal(rng, len(eyes), correlation=0.85)
    return np.asarray((4 * dioptres).round() / 4)


def scan_macula(rng: np.random.Generator, anatomy: Anatomy, surviving_um: np.ndarray) -> np.ndarray:
    """Return the mean GCIPL in µm. Half of it is ganglion cells, whose axons cross the temporal side of the circle."""
    surviving = surviving_um[:, FROM_MACULA].sum(axis=1) / anatomy.axons_um[:, FROM_MACULA].sum(axis=1)
    cells_um = 40 * (anatomy.axons_um.mean(axis=1, dtype=float) / MEAN_AXONS_UM) ** 0.7 * surviving
    rest_um = 40 * np.exp(0.1 * paired_normal(rng, len(surviving), correlation=0.85))
    return np.asarray((cells_um + rest_um + rng.normal(0, 1.2, len(surviving))).round(1))
