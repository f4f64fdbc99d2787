"""The same eyes at earlier visits, with the published rate of ageing and noise between visits."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from octdx.conditions.earlier_visits import draw_visits
from octdx.conditions.glaucoma.simulator.anatomy import GLIA_UM
from octdx.conditions.glaucoma.simulator.circle import GRID_POINTS, Ridges, resample, smooth_noise
from octdx.conditions.glaucoma.simulator.scanner import PROFILE_POINTS, TYPICAL_QUALITY_DB

AGEING_UM, DISEASE_UM = 0.54, 0.8  # lost from the global mean in a year
UM_PER_DB = 0.28
SHARED_NOISE_UM, LOCAL_NOISE_UM = 1.2, 3.5  # with the effect of quality, about 1.95 µm in the global mean
MACULAR_SHARE, MACULAR_NOISE_UM = 0.5, 1  # of GCIPL


def scan_visits(
    eyes: pa.Table, profiles: np.ndarray, visits: int, rng: np.random.Generator
) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Yield the rows and profiles of each visit, the earliest first."""
    size, axons = len(eyes), (profiles - GLIA_UM).clip(5)
    poles = rng.choice([290, 70], (size, 1), p=[0.6, 0.4]) + rng.normal(0, 15, (size, 1))
    wedges = Ridges(poles, 20 * rng.lognormal(0, 0.3, (size, 1)), np.ones((size, 1))).profile()
    # In a quarter of the eyes the loss is diffuse.
    lost = axons * (resample(wedges, PROFILE_POINTS) + np.where(rng.random((size, 1)) < 0.25, 100, 0.1))
    ageing, disease = (each / each.mean(axis=1, keepdims=True) for each in (axons, lost.astype(np.float32)))
    for scans, years, pace, speed, noise in draw_visits(eyes, visits, rng):
        by_age, by_disease = years * AGEING_UM * pace, years * DISEASE_UM * speed
        local = resample(smooth_noise(rng.standard_normal((size, GRID_POINTS), np.float32), 14), PROFILE_POINTS)
        shift = UM_PER_DB * (scans["quality"].to_numpy() - TYPICAL_QUALITY_DB)
        shift += SHARED_NOISE_UM * noise * rng.standard_normal(size)
        measured = profiles + shift[:, None].astype(np.float32)
        for amount, shape in ((by_age, ageing), (by_disease, disease), (LOCAL_NOISE_UM * noise, local)):
            measured += amount[:, None].astype(np.float32) * shape
        if "gcipl_um" in scans.column_names:
            change = MACULAR_SHARE * (by_age + by_disease) + MACULAR_NOISE_UM * noise * rng.standard_normal(size)
            gcipl = (scans["gcipl_um"].to_numpy() + change).round(1)
            scans = scans.set_column(scans.column_names.index("gcipl_um"), "gcipl_um", pa.array(gcipl))
        yield scans, np.maximum(measured, 1).round(1)
