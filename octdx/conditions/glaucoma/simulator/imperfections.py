"""What a real study gets wrong: scans whose segmentation failed, and labels that are wrong or missing."""

import numpy as np
import pyarrow as pa

from octdx.conditions.glaucoma.simulator.people import for_both_eyes
from octdx.conditions.glaucoma.simulator.population import Population

USUAL_POLES_UM = (122, 135)  # the upper and lower quadrants' means


def fail_scans(rng: np.random.Generator, profiles: np.ndarray, population: Population) -> np.ndarray:
    """Let some segmentations collapse all round, collapse on one side, or take in a deeper layer.

    They are smooth and their quality is as good as any, so quality control passes them.
    """
    failed = rng.random(len(profiles)) < population.failed_share
    kind, amount, place = rng.random((3, len(profiles), 1))[:, failed]
    one_side = (1 + np.cos(2 * np.pi * (np.arange(profiles.shape[1]) / profiles.shape[1] - place))) / 2
    kept = 0.15 + 0.5 * amount
    factor = np.select([kind < 0.5, kind < 0.8], [kept, 1 - (1 - kept) * one_side], 1.3 + 0.4 * amount)
    profiles[failed] = (profiles[failed] * factor).round(1)
    return profiles


def record_labels(
    rng: np.random.Generator, has_glaucoma: np.ndarray, profiles: np.ndarray, population: Population
) -> pa.Array:
    """Return the labels as the study has them: 0 for undiagnosed people, and none for those who were not examined."""
    undiagnosed = for_both_eyes(rng.random(len(has_glaucoma) // 2) < population.undiagnosed_share)
    quarters = np.roll(profiles, profiles.shape[1] // 8, axis=1).reshape(len(profiles), 4, -1).mean(axis=2)
    thinnest = (quarters[:, [1, 3]] / USUAL_POLES_UM).reshape(-1, 4).min(axis=1)
    examined = for_both_eyes(thinnest <= np.quantile(thinnest, population.examined_share))
    return pa.array((has_glaucoma & ~undiagnosed).astype(np.int32), mask=~examined)
