"""Which eyes have glaucoma, and which axons it takes."""

import numpy as np
from scipy.special import ndtr

from octdx.conditions.glaucoma.simulator.anatomy import BUNDLE_INDEX, Anatomy
from octdx.conditions.glaucoma.simulator.circle import Ridges
from octdx.conditions.glaucoma.simulator.people import SimulatedEyes, paired_normal
from octdx.conditions.glaucoma.simulator.population import Population

# The arcuate bundles pass through the weakest parts of the lamina cribrosa.
WEDGE_SHARE = {
    "inferior arcuate": 0.50,
    "superior arcuate": 0.32,
    "inferior macular": 0.08,
    "inferior radial": 0.05,
    "superior radial": 0.05,
}
WEDGE_BUNDLES = [BUNDLE_INDEX[name] for name in WEDGE_SHARE]
MAX_WEDGES = 3
HALF_DEPTH_WIDTH_IN_SDS = 2.355


def draw_glaucoma(rng: np.random.Generator, eyes: SimulatedEyes, population: Population) -> np.ndarray:
    """Draw whether each eye has glaucoma."""
    resistance = ndtr(paired_normal(rng, len(eyes), correlation=0.85))
    return resistance < population.prevalence_scale * population.risk(eyes.age, eyes.axial_length_mm)


def surviving_axons_um(
    rng: np.random.Generator, anatomy: Anatomy, has_glaucoma: np.ndarray, population: Population
) -> np.ndarray:
    """Return the axon layer after diffuse and wedge loss, (eyes, GRID_POINTS)."""
    # Drawn for healthy eyes too, so that the prevalence changes no other draw.
    eyes = len(has_glaucoma)
    # From 0 to 1, and mostly early: a population survey finds cases that no clinic has seen.
    severity = ndtr(paired_normal(rng, eyes, 1, correlation=0.5)) ** 2.2
    is_focal = rng.random((eyes, 1)) >= population.diffuse_share
    diffuse_loss = np.where(is_focal, 0.75 * severity**2, 0.08 + 0.72 * severity)

    shape = (eyes, MAX_WEDGES)
    bundle = rng.choice(WEDGE_BUNDLES, shape, p=list(WEDGE_SHARE.values()))
    centre_deg = np.take_along_axis(anatomy.bundle_centre_deg, bundle, axis=1) + rng.normal(0, 8, shape)
    width_deg = population.wedge_width_deg * (0.6 + 0.8 * severity) * rng.lognormal(0, 0.25, shape)
    is_present = is_focal & ((np.arange(MAX_WEDGES) == 0) | (rng.random(shape) < severity))
    depth = is_present * (0.5 + 1.7 * severity) * rng.lognormal(0, 0.25, shape)
    wedges = Ridges(centre_deg[has_glaucoma], width_deg[has_glaucoma] / HALF_DEPTH_WIDTH_IN_SDS, depth[has_glaucoma])

    axons_um = anatomy.axons_um.copy()
    # An axon dies only once, so deep or overlapping wedges level out at the floor.
    axons_um[has_glaucoma] *= (1 - diffuse_loss[has_glaucoma]) * np.exp(-wedges.profile(population.wedge_squareness))
    return axons_um
