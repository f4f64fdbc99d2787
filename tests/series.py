"""Simulates six-sector series in several worlds, which share the published figures and differ in all else.

It uses nothing of octdx, so that the method is not tried on its own assumptions.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import truncnorm

SECTORS = ("t", "ts", "ns", "n", "ni", "ti")
COLUMNS = [f"rnfl_{name}_um" for name in SECTORS]
EDGES = np.array([-45, 45, 90, 135, 225, 270, 315])
WIDTHS = np.diff(EDGES) / 360
THICKNESS = np.array([76, 138, 106, 73, 118, 153.0])  # Beijing Eye Study
AGEING_SHAPE = np.array([0.05, 0.16, 0.27, 0.16, 0.38, 0.34])  # Heidelberg's reference
AGEING, AGEING_SD = -0.54, 0.23  # of the global mean, a year
CLINIC, CLINIC_SD = -0.73, 0.80
NOISE_SD, QUALITY_SHARE = 1.95, 0.19  # of the global mean, and the share of its variance that quality explains
QUALITY_SD = 3


@dataclass(frozen=True)
class World:
    shared_noise: float = 0.5  # the share of the global mean's noise that is common to all sectors
    neighbours: float = 0.3  # the correlation of the rest between neighbouring sectors
    proportional: bool = True  # whether thicker sectors are noisier
    dof: float = 5  # of each scan's noise
    eye_noise: float = 0.25  # the SD of the logarithm of an eye's own noise
    failed: float = 0  # the share of scans that are far off
    covariates: float = 0  # 1 makes old and long eyes noisier and faster to age, and poor scans noisier
    own_ageing: float = 0.1  # the SD of each sector's own rate
    diffuse: float = 0.25  # the share of progressing eyes without a wedge
    wedge_sd: float = 20
    anywhere: bool = False  # whether wedges ignore the poles
    undiagnosed: float = 0.03  # the share of the controls' eyes that progress


WORLDS = {
    "usual": World(),
    "tidy": World(0.3, 0, False, np.inf, 0, own_ageing=0, wedge_sd=30, undiagnosed=0),
    "rough": World(0.7, 0.4, dof=3, eye_noise=0.35, failed=0.02, covariates=1, own_ageing=0.2, undiagnosed=0.08),
    "odd": World(0.1, 0.1, False, 8, 0.15, covariates=1, diffuse=0.4, wedge_sd=12, anywhere=True),
}


def simulate_series(
    world: World,
    people: int,
    visits: int,
    years: float,
    seed: int,
    progressing: float = 0,
    quality_fall: float = 0,
    old_loss: bool = False,
) -> pd.DataFrame:
    """Simulate both eyes at uneven intervals, sorted by eye and visit, with the truth in two further columns."""
    rng, eyes = np.random.default_rng([seed, visits]), 2 * people
    age, length = rng.uniform(40, 80, people).repeat(2), rng.normal(23.6, 1.7, people).repeat(2)
    time = np.linspace(0, years, visits) + rng.uniform(-0.2, 0.2, (people, visits)) * years / visits
    time = (time - time[:, :1]).repeat(2, axis=0)
    old, long = (age - 60) / 12, (length - 23.6) / 1.7

    start = THICKNESS * np.exp(0.08 * rng.standard_normal((eyes, 1)) + 0.1 * rng.standard_normal((eyes, 6)))
    start *= (1 - 0.04 * old - 0.04 * long)[:, None]
    pace = AGEING * (1 + world.covariates * (0.2 * old + 0.1 * long)) + AGEING_SD * rng.standard_normal(eyes)
    ageing = pace[:, None] * AGEING_SHAPE / (AGEING_SHAPE @ WIDTHS) + world.own_ageing * rng.standard_normal((eyes, 6))
    # A progressing eye is one of the clinic's that loses more than it would by ageing.
    total = truncnorm.rvs(-np.inf, (pace - CLINIC) / CLINIC_SD, CLINIC, CLINIC_SD, random_state=rng)
    is_progressing = rng.random(eyes) < progressing
    slopes = ageing + (is_progressing * (total - pace))[:, None] * draw_shapes(world, rng, eyes)
    if old_loss:
        start = np.maximum(start - rng.uniform(10, 30, (eyes, 1)) * draw_shapes(world, rng, eyes), 0.45 * start)

    quality = QUALITY_SD * rng.standard_normal((eyes, visits)) - quality_fall * time / years
    quality += 28 - world.covariates * old[:, None] + rng.standard_normal((eyes, 1))
    scale = np.exp(world.eye_noise * rng.standard_normal(eyes) - world.eye_noise**2)[:, None]
    scale = scale * np.exp(world.covariates * ((0.1 * old + 0.1 * long)[:, None] - 0.04 * (quality - 28)))
    values = start[:, None] + time[..., None] * slopes[:, None] + scale[..., None] * _noise(world, rng, eyes, visits)
    values += (quality - 28)[..., None] * NOISE_SD * np.sqrt(QUALITY_SHARE) / QUALITY_SD
    failure = 1 - rng.uniform(0.1, 0.4, (eyes, visits, 1)) * (rng.random((eyes, visits, 6)) < 0.6)
    values = np.where(rng.random((eyes, visits, 1)) < world.failed, failure * values, values).clip(15).round(1)

    of_eyes = {
        "person_id": np.char.add(f"{seed}-{visits}-", np.char.zfill(np.arange(people).astype(str), 7)).repeat(2),
        "eye": np.tile(["OD", "OS"], people),
        "axial_length_mm": length.clip(19, 30).round(2),
        "is_progressing": is_progressing,
        "true_slope": slopes @ WIDTHS,
    }
    return pd.DataFrame(
        {name: each.repeat(visits) for name, each in of_eyes.items()}
        | {"follow_up_years": time.ravel(), "age": (age[:, None] + time).ravel(), "quality": quality.clip(15.1).ravel()}
        | dict(zip(COLUMNS, values.reshape(-1, 6).T, strict=True))
        | {"rnfl_g_um": (values @ WIDTHS).ravel(), "sector_convention": 45, "label": 0}
    )


def controls(world: World, people: int, visits: int = 4, years: float = 3, seed: int = 1) -> pd.DataFrame:
    return simulate_series(world, people, visits, years, seed, world.undiagnosed)


def draw_shapes(world: World, rng: np.random.Generator, eyes: int) -> np.ndarray:
    """Draw each eye's loss in its sectors, for 1 µm of the global mean."""
    poles = rng.choice([290, 70], eyes, p=[0.6, 0.4]) + rng.normal(0, 15, eyes)
    centre = rng.uniform(0, 360, eyes) if world.anywhere else poles
    degrees, width = np.arange(-45, 315, 5) + 2.5, world.wedge_sd * rng.lognormal(0, 0.3, (eyes, 1))
    wedge = np.exp(-0.5 * (((degrees - centre[:, None] + 180) % 360 - 180) / width) ** 2)
    wedge = np.add.reduceat(wedge, (EDGES[:-1] + 45) // 5, axis=1) / (np.diff(EDGES) / 5)
    everywhere = np.where(rng.random((eyes, 1)) < world.diffuse, 1e3, rng.uniform(0, 0.3, (eyes, 1)))
    lost = (wedge + everywhere) * (THICKNESS - 35)
    return lost / (lost @ WIDTHS)[:, None]


def _noise(world: World, rng: np.random.Generator, eyes: int, visits: int) -> np.ndarray:
    apart = np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
    sizes = THICKNESS**0.7 if world.proportional else np.ones(6)
    own = world.neighbours ** np.minimum(apart, 6 - apart) * np.outer(sizes, sizes)

    def tails() -> np.ndarray | float:
        return np.sqrt((world.dof - 2) / rng.chisquare(world.dof, (eyes, visits, 1))) if world.dof < np.inf else 1

    shared = rng.standard_normal((eyes, visits, 1)) * sizes / (sizes @ WIDTHS) * tails()
    rest = rng.multivariate_normal(np.zeros(6), own / (WIDTHS @ own @ WIDTHS), (eyes, visits), method="cholesky")
    noise = np.sqrt(world.shared_noise) * shared + np.sqrt(1 - world.shared_noise) * rest * tails()
    return NOISE_SD * np.sqrt(1 - QUALITY_SHARE) * noise
