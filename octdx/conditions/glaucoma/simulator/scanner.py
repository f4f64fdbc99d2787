"""What the device makes of the true thickness."""

import numpy as np

from octdx.conditions.glaucoma.simulator.circle import resample, smooth_noise
from octdx.conditions.glaucoma.simulator.people import MEAN_AGE, SimulatedEyes, paired_normal

PROFILE_POINTS = 768
TYPICAL_QUALITY_DB = 25.6


def draw_quality_db(rng: np.random.Generator, eyes: SimulatedEyes) -> np.ndarray:
    """Draw signal quality, which falls with age as the lens clouds."""
    expected_db = TYPICAL_QUALITY_DB - 0.12 * (eyes.age - MEAN_AGE)
    return np.clip(expected_db + 4.33 * paired_normal(rng, len(eyes), correlation=0.5), 5, 40).round(1)


def scan(rng: np.random.Generator, true_um: np.ndarray, quality_db: np.ndarray, noise_um: float) -> np.ndarray:
    """Return the exported profiles, (eyes, PROFILE_POINTS)."""
    error_sd_um = noise_um * 2 ** ((TYPICAL_QUALITY_DB - quality_db.astype(np.float32)) / 12)
    # Segmentation smooths its boundaries, so neighbouring points err together.
    error = smooth_noise(rng.standard_normal(true_um.shape, np.float32), sd_deg=1.9)
    measured_um = resample(true_um + error_sd_um[:, None] * error, PROFILE_POINTS)
    return np.maximum(measured_um, 1).round(1)
