"""The shapes that glaucomatous loss takes, from what is known of the disease and not from any data."""

from functools import cache

import numpy as np
from scipy.stats import norm, qmc

KINDS = 256
FLOOR_UM = 38  # glia and vessels, which glaucoma leaves
GCIPL_FLOOR = 0.5  # the share of that layer that is no ganglion cell
MACULAR_AXONS_DEG = (-80, 55)  # more of the lower macula's axons run in the arcuate bundle
DIFFUSE_ONLY = 0.2
WIDTHS_DEG = (12, 60)  # at half depth
# The arcuate bundles pass through the weakest parts of the lamina cribrosa: (share, centre, SD).
INFERIOR, SUPERIOR = (0.52, 290, 20), (0.40, 72, 20)


def damage(healthy: np.ndarray) -> np.ndarray:
    """Return one healthy curve after each kind of loss: (KINDS, points). The kinds are equally likely."""
    floor = np.minimum(FLOOR_UM, 0.75 * healthy)  # some devices read far thinner
    return np.asarray(floor + (healthy - floor) * surviving_axons(len(healthy)))


def surviving_gcipl() -> np.ndarray:
    """Return the share of the macula's GCIPL that each kind of loss leaves: (KINDS,)."""
    angles = (np.arange(360) + 180) % 360 - 180
    from_macula = (angles >= MACULAR_AXONS_DEG[0]) & (angles < MACULAR_AXONS_DEG[1])
    return np.asarray(GCIPL_FLOOR + (1 - GCIPL_FLOOR) * surviving_axons(360)[:, from_macula].mean(axis=1))


@cache
def surviving_axons(points: int) -> np.ndarray:
    """Return the share of the axons that each kind of loss leaves: (KINDS, points)."""
    angles = (np.arange(points) + 0.5) * 360 / points
    # An even spread of draws covers the possibilities with fewer kinds than random ones would.
    draws = qmc.Sobol(10, rng=np.random.default_rng(0)).random(KINDS).T[:, :, None]
    first, (severity, focal, diffuse, has_second), second = draws[:3], draws[3:7], draws[7:10]
    severity, is_focal = severity**1.5, focal > DIFFUSE_ONLY
    surviving = 1 - np.where(is_focal, 0.4 * severity * diffuse, 0.08 + 0.4 * severity)
    surviving = surviving * (1 - is_focal * _wedge(angles, severity, *first))
    surviving *= 1 - (is_focal & (has_second < severity)) * _wedge(angles, severity, *second)
    return np.asarray(surviving)


def _wedge(
    angles: np.ndarray, severity: np.ndarray, place: np.ndarray, width: np.ndarray, depth: np.ndarray
) -> np.ndarray:
    """Return the share of axons that is lost at each angle, from uniform draws."""
    centre, start = 360 * (place - INFERIOR[0] - SUPERIOR[0]) / (1 - INFERIOR[0] - SUPERIOR[0]), 0.0
    for share, mean, sd in (INFERIOR, SUPERIOR):
        centre = np.where(
            (place > start) & (place < start + share), norm.ppf((place - start) / share, mean, sd), centre
        )
        start += share
    half_width = WIDTHS_DEG[0] * (WIDTHS_DEG[1] / WIDTHS_DEG[0]) ** width / 2
    distance = (angles - centre + 180) % 360 - 180
    return np.asarray((0.15 + 0.35 * depth + 0.45 * severity) * 0.5 ** ((distance / half_width) ** 2))
