"""Who is examined: the ages and biometry of the Beijing Eye Study."""

from dataclasses import dataclass

import numpy as np

MEAN_AGE = 63.0
MEAN_AXIAL_LENGTH_MM = 23.2
MEAN_FOVEA_DISTANCE_MM = 4.76
MEAN_FOVEA_ANGLE_DEG = 7.8
FEMALE_SHARE = 0.555


@dataclass(frozen=True)
class SimulatedEyes:
    """One value per eye; a person's right eye is followed by their left."""

    age: np.ndarray
    is_female: np.ndarray
    axial_length_mm: np.ndarray
    disc_fovea_distance_mm: np.ndarray
    disc_fovea_angle_deg: np.ndarray

    def __len__(self) -> int:
        return len(self.age)


def for_both_eyes(per_person: np.ndarray) -> np.ndarray:
    return np.repeat(per_person, 2, axis=0)


def paired_normal(rng: np.random.Generator, eyes: int, *shape: int, correlation: float) -> np.ndarray:
    """Draw standard normal values, (eyes, *shape), with this correlation between a person's two eyes."""
    shared = for_both_eyes(rng.standard_normal((eyes // 2, *shape), np.float32))
    own = rng.standard_normal((eyes, *shape), np.float32)
    return correlation**0.5 * shared + (1 - correlation) ** 0.5 * own


def draw_eyes(rng: np.random.Generator, people: int, myopic_share: float) -> SimulatedEyes:
    eyes = 2 * people
    age = for_both_eyes(50 + 41 * rng.beta(1.11, 2.39, people))
    is_female = for_both_eyes(rng.random(people) < FEMALE_SHARE)

    # A normal curve has almost no eyes of 26 mm: they belong to a myopic minority whose eyes kept growing.
    myopic_growth_mm = for_both_eyes((rng.random(people) < myopic_share) * 6 * rng.beta(2, 3, people))
    ordinary_length_mm = np.where(is_female, 22.86, 23.30) + 0.72 * paired_normal(rng, eyes, correlation=0.93)
    axial_length_mm = np.clip(ordinary_length_mm + myopic_growth_mm, 19, 29)

    fovea_distance_mm = (
        MEAN_FOVEA_DISTANCE_MM
        + 0.21 * (axial_length_mm - MEAN_AXIAL_LENGTH_MM)
        + 0.267 * paired_normal(rng, eyes, correlation=0.8)
    )
    # A tilt of the head turns the two eyes opposite ways, which hides most of their likeness.
    fovea_angle_deg = MEAN_FOVEA_ANGLE_DEG + 3.6 * paired_normal(rng, eyes, correlation=0.1).astype(float)
    return SimulatedEyes(
        age.round(1),
        is_female,
        axial_length_mm.round(2),
        fovea_distance_mm.round(2),
        fovea_angle_deg.round(2),
    )
