"""A healthy nerve fibre layer where the scan circle crosses it: axon bundles, vessels and glia."""

from dataclasses import dataclass

import numpy as np

from octdx.conditions.glaucoma.simulator.circle import GRID_POINTS, Ridges, smooth_noise
from octdx.conditions.glaucoma.simulator.people import (
    FEMALE_SHARE,
    MEAN_AGE,
    MEAN_AXIAL_LENGTH_MM,
    MEAN_FOVEA_ANGLE_DEG,
    MEAN_FOVEA_DISTANCE_MM,
    SimulatedEyes,
    paired_normal,
)

# The average eye. A bundle's area is the cross-section of its axons, in mm². Its pull is how far it moves,
# in degrees round the circle, when each temporal arcade swings one degree away from the fovea.
BUNDLES = {
    # name: (centre_deg, sd_deg, area_mm2, area_log_sd, yearly_loss, pull)
    "papillomacular": (355, 20, 0.029, 0.25, 0.0013, 0.0),
    "superior macular": (34, 15, 0.049, 0.15, 0.0012, 0.7),
    "superior arcuate": (71, 15, 0.128, 0.15, 0.0014, 1.0),
    "superior radial": (108, 16, 0.061, 0.27, 0.0054, 0.8),
    "upper nasal": (146, 19, 0.048, 0.30, 0.0040, 0.4),
    "nasal": (182, 20, 0.020, 0.45, 0.0034, 0.0),
    "lower nasal": (219, 17, 0.044, 0.30, 0.0050, -0.4),
    "inferior radial": (254, 15, 0.078, 0.23, 0.0057, -0.8),
    "inferior arcuate": (289, 14, 0.139, 0.09, 0.0032, -1.0),
    "inferior macular": (320, 14, 0.043, 0.15, 0.0015, -0.7),
}
CENTRE_DEG, SD_DEG, AREA_MM2, AREA_LOG_SD, YEARLY_LOSS, PULL = np.array(list(BUNDLES.values())).T
BUNDLE_INDEX = {name: index for index, name in enumerate(BUNDLES)}
IS_SUPERIOR = CENTRE_DEG < 180
IS_NASAL = abs(CENTRE_DEG - 180) < 45

VESSELS = [
    # (the bundle that it runs in, the thickness that it adds in µm)
    ("superior arcuate", 32),  # vein
    ("superior arcuate", 24),  # artery
    ("superior radial", 24),
    ("superior radial", 18),
    ("upper nasal", 16),
    ("lower nasal", 16),
    ("inferior radial", 18),
    ("inferior radial", 24),
    ("inferior arcuate", 24),
    ("inferior arcuate", 32),
]
VESSEL_BUNDLE = [BUNDLE_INDEX[bundle] for bundle, _ in VESSELS]
VESSEL_HEIGHT_UM = np.array([height_um for _, height_um in VESSELS])

SCAN_RADIUS_MM = 1.7  # in an eye of average length
MYOPIC_FROM_MM, MEAN_STRETCH_MM = 24.5, 0.13
GLIA_UM = 33.0
FELLOW_EYE_CORRELATION = 0.7


@dataclass(frozen=True)
class Anatomy:
    bundle_centre_deg: np.ndarray  # (eyes, bundles)
    axons_um: np.ndarray  # (eyes, GRID_POINTS)
    floor_um: np.ndarray  # vessels and glia, which outlast both age and glaucoma


def grow_anatomy(rng: np.random.Generator, eyes: SimulatedEyes, bundle_width_scale: float) -> Anatomy:
    centre_deg = place_bundles(rng, eyes)
    # Fascicles make the surface of the bundles uneven.
    texture = np.exp(0.07 * smooth_noise(personal(rng, eyes, GRID_POINTS), sd_deg=4))
    axons_um = fill_bundles(rng, eyes, centre_deg, bundle_width_scale).profile() * texture
    glia_um = GLIA_UM * np.exp(0.07 * personal(rng, eyes, 1))
    return Anatomy(centre_deg, axons_um, glia_um + lay_vessels(rng, eyes, centre_deg).profile())


def personal(rng: np.random.Generator, eyes: SimulatedEyes, traits: int) -> np.ndarray:
    """Draw standard normal variation, (eyes, traits), that no recorded covariate explains."""
    return paired_normal(rng, len(eyes), traits, correlation=FELLOW_EYE_CORRELATION)


def magnification(eyes: SimulatedEyes) -> np.ndarray:
    """Return the circle's size on the retina against the average eye's, (eyes, 1).

    The device scans a fixed angle, and a degree spans 0.01306 × (axial length − 1.82) mm (Bennett).
    """
    return (eyes.axial_length_mm[:, None] - 1.82) / (MEAN_AXIAL_LENGTH_MM - 1.82)


def place_bundles(rng: np.random.Generator, eyes: SimulatedEyes) -> np.ndarray:
    """Return the angle at which each bundle crosses the circle, (eyes, bundles)."""
    # As an eye grows and its fovea moves away from the disc, the arcades close like a stretched bow.
    opening_deg = (
        -4.0 * (eyes.disc_fovea_distance_mm - MEAN_FOVEA_DISTANCE_MM) - 3.0 * (eyes.is_female - FEMALE_SHARE)
    )[:, None]
    # Myopic growth stretches the back of the eye, which drags them further, and more in some eyes than in others.
    stretch_mm = np.logaddexp(0, 2 * (eyes.axial_length_mm[:, None] - MYOPIC_FROM_MM)) / 2
    opening_deg = opening_deg - 5.6 * (stretch_mm * np.exp(0.3 * personal(rng, eyes, 1)) - MEAN_STRETCH_MM)
    both_arcades, superior, inferior = np.hsplit(personal(rng, eyes, 3), 3)
    own_opening_deg = 7.5 * both_arcades + 3.5 * np.where(IS_SUPERIOR, superior, inferior)
    # Temporal bundles aim at the fovea and turn with it; nasal ones do not.
    fovea_drop_deg = (eyes.disc_fovea_angle_deg - MEAN_FOVEA_ANGLE_DEG)[:, None]
    turn_deg = -fovea_drop_deg * np.cos(np.radians(CENTRE_DEG) / 2) ** 2
    wander_deg = 3.0 * personal(rng, eyes, len(BUNDLES))
    return CENTRE_DEG + PULL * (opening_deg + own_opening_deg) + turn_deg + wander_deg


def fill_bundles(rng: np.random.Generator, eyes: SimulatedEyes, centre_deg: np.ndarray, width_scale: float) -> Ridges:
    """Give each bundle its axons. On a larger circle the same axons spread out into a thinner layer."""
    endowment = np.exp(
        0.11 * personal(rng, eyes, 1)  # the whole nerve
        + 0.30 * personal(rng, eyes, 1) * IS_NASAL  # the nasal retina
        + AREA_LOG_SD * personal(rng, eyes, len(BUNDLES))
    )
    area_mm2 = AREA_MM2 * endowment * np.exp(-YEARLY_LOSS * (eyes.age[:, None] - MEAN_AGE))
    sd_deg = width_scale * SD_DEG * np.exp(0.10 * personal(rng, eyes, len(BUNDLES)))
    sd_mm = np.radians(sd_deg) * SCAN_RADIUS_MM * magnification(eyes)
    return Ridges(centre_deg, sd_deg, height=1000 * area_mm2 / (np.sqrt(2 * np.pi) * sd_mm))


def lay_vessels(rng: np.random.Generator, eyes: SimulatedEyes, bundle_centre_deg: np.ndarray) -> Ridges:
    calibre = np.exp(0.2 * personal(rng, eyes, len(VESSELS)))
    # Branching is mostly chance, so fellow eyes share little of it.
    stray_deg = 9 * paired_normal(rng, len(eyes), len(VESSELS), correlation=0.3)
    return Ridges(
        centre_deg=bundle_centre_deg[:, VESSEL_BUNDLE] + stray_deg,
        sd_deg=3.4 * calibre / magnification(eyes),
        height=VESSEL_HEIGHT_UM * calibre,
    )
