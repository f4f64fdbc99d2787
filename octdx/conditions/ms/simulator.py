"""Simulates people, half of them with MS, whose two-eye means have the paper's moments. docs/methods/ms.md has more."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from octdx.conditions.earlier_visits import Course
from octdx.conditions.ms.columns import PAPER_FEATURES


class Group(NamedTuple):
    """Holds the moments of the paper's three features, in µm."""

    means: tuple[float, float, float]
    sds: tuple[float, float, float]
    correlations: tuple[float, float, float]  # GCL++ with inner, GCL++ with outer, inner with outer

    @property
    def covariance(self) -> np.ndarray:
        a, b, c = self.correlations
        return np.array([[1, a, b], [a, 1, c], [b, c, 1]]) * np.outer(self.sds, self.sds)


class Correlate(NamedTuple):
    """Describes a measurement that follows GCL++, with as much noise as gives it its AUROC."""

    healthy: float
    loss: float  # in MS, on average
    auroc: float
    between_eyes_sd: float


GROUPS = (
    Group((151.65, 317.52, 291.72), (10.28, 11.35, 11.28), (0.25, 0.581, 0.674)),  # 0.25 is only known to be small
    Group((130.91, 291.28, 270.62), (16.63, 30.71, 17.96), (0.704, 0.769, 0.781)),
)
FOLLOWERS = {
    "rnfl_g_um": Correlate(104, 13, 0.809, 4.6),
    "gcipl_um": Correlate(72, 6.73, 0.78, 1.5),
    "gclp_total_um": Correlate(45, 4.5, 0.76, 2),
    "retina_inner_superior_um": Correlate(316, 19, 0.818, 4),
    "retina_outer_superior_um": Correlate(275, 14, 0.755, 4),
    "retina_outer_temporal_um": Correlate(258, 11, 0.712, 4),
    "low_contrast_letters": Correlate(36, 7, 0.72, 0),  # read with both eyes
}
BETWEEN_EYES_SD = dict(zip(PAPER_FEATURES, (5, 4, 4), strict=True)) | {
    name: each.between_eyes_sd for name, each in FOLLOWERS.items()
}
ASYMMETRY = 2.04  # how much more the eyes differ in MS: gives a difference an AUROC of 0.71
# µm for each SD of age, of being a woman, and of axial length. The paper's SDs include these.
EFFECTS = np.array([[-2.0, -1.5, -2.0], [0.5, -2.0, 0.5], [-2.5, 0.0, -2.0]])
AGE, WOMEN, AXIAL_LENGTH_MM = (44.0, 11.0), 0.75, (23.4, 0.8)
# Assumed: the inner layers thin by 0.3% a year with age, and by 1% more in active disease.
COURSES = {
    name: Course(0.006, -0.001, -0.003) if name.startswith("retina") else Course(0.015, -0.003, -0.01)
    for name in BETWEEN_EYES_SD
    if name.endswith("_um")
}


def examine(rng: np.random.Generator, people: int, as_in_paper: bool = False) -> dict[str, np.ndarray]:
    """Draw people's columns. `as_in_paper` gives only the paper's three features, and no more asymmetry in MS."""
    label = rng.permutation(np.arange(people) % 2)
    age, is_female = rng.normal(*AGE, people).clip(18, 80).round(1), rng.random(people) < WOMEN
    length = rng.normal(*AXIAL_LENGTH_MM, people)
    features = covariate_effects(age, is_female, length)
    for value, group in enumerate(GROUPS):
        features[label == value] += rng.multivariate_normal(
            group.means, group.covariance - EFFECTS.T @ EFFECTS, (label == value).sum(), method="cholesky"
        )
    means = dict(zip(PAPER_FEATURES, features.T, strict=True))
    if not as_in_paper:
        means |= {name: _follow(rng, each, features[:, 0]) for name, each in FOLLOWERS.items()}
    # Half of a healthy difference is common to all layers, and MS widens that half: one nerve is the more damaged.
    widening = np.where(label & (not as_in_paper), np.sqrt(2 * ASYMMETRY**2 - 1), 1)
    common = widening * rng.standard_normal(people)
    columns = {
        "age": age,
        "sex": np.where(is_female, "F", "M"),
        "quality": rng.normal(27, 3, (people, 2)).round(),
        "label": label.astype(np.int32),
        "axial_length_mm": _both_eyes(length, rng.normal(0, 0.2, people)).round(2),
    }
    for name, mean in means.items():
        difference = BETWEEN_EYES_SD[name] * (common + rng.standard_normal(people)) / np.sqrt(2)
        columns[name] = _both_eyes(mean, difference).clip(0).round(1 if name.endswith("_um") else 0)
    return columns


def covariate_effects(age: np.ndarray, is_female: np.ndarray, length_mm: np.ndarray) -> np.ndarray:
    """Return what the covariates add, as (people, the paper's features) in µm."""
    moments = np.array([AGE, (WOMEN, np.sqrt(WOMEN * (1 - WOMEN))), AXIAL_LENGTH_MM])
    return np.asarray((np.column_stack([age, is_female, length_mm]) - moments[:, 0]) / moments[:, 1] @ EFFECTS)


def _follow(rng: np.random.Generator, follower: Correlate, gclpp: np.ndarray) -> np.ndarray:
    healthy, ill = GROUPS
    slope = follower.loss / (healthy.means[0] - ill.means[0])
    spread = (follower.loss / NormalDist().inv_cdf(follower.auroc)) ** 2
    noise = np.sqrt((spread - slope**2 * (healthy.sds[0] ** 2 + ill.sds[0] ** 2)) / 2)
    return np.asarray(follower.healthy + slope * (gclpp - healthy.means[0]) + rng.normal(0, noise, len(gclpp)))


def _both_eyes(mean: np.ndarray, difference: np.ndarray) -> np.ndarray:
    return np.column_stack([mean + difference / 2, mean - difference / 2])
