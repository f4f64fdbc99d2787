"""Simulates corneas, in the paper's mix of healthy and keratoconic.

docs/methods/keratoconus.md says what is assumed.
"""

from typing import NamedTuple

import numpy as np

from octdx.conditions.earlier_visits import Course
from octdx.conditions.keratoconus.columns import FEATURES


class Parameter(NamedTuple):
    healthy_mean: float
    healthy_sd: float
    per_stage: float  # change in its logarithm
    loadings: tuple[float, float, float, float]  # on a healthy cornea's being soft, thin, pointed and tapered


PARAMETERS = {
    "arth": Parameter(566, 150, -0.50, (0, -0.4, 0, -0.8)),
    "spa1": Parameter(114, 19, -0.33, (-0.75, -0.45, 0, 0)),
    "integrated_radius": Parameter(7.7, 1.1, 0.22, (0.6, 0.4, 0.6, 0)),
    "pachy_slope": Parameter(42, 9, 0.30, (0, 0.1, 0, 0.8)),
    "radius_mm": Parameter(8.05, 1.05, -0.19, (-0.1, -0.3, -0.7, 0)),
    "a1_velocity": Parameter(0.14, 0.02, 0.095, (0.9, 0.1, 0, 0)),
    "inverse_radius": Parameter(0.16, 0.02, 0.19, (0.3, 0.35, 0.8, 0)),
    "pachy_um": Parameter(550, 32, -0.096, (0, -0.85, 0, 0)),
    "dar1": Parameter(1.55, 0.05, 0.05, (0.55, 0.55, 0.3, 0.2)),
    "dar2": Parameter(4.12, 0.43, 0.17, (0.65, 0.5, 0.35, 0)),
    "a1_deflection_mm": Parameter(0.095, 0.007, 0.05, (0, 0, 0.2, 0)),
    "a2_deflection_area_mm2": Parameter(0.24, 0.05, 0.08, (0, 0, 0.2, 0)),
}
HEALTHY_SHARE = 116 / 434
FELLOW_CORRELATION = 0.8
# Set so that LDA is as accurate as in the paper, 71%. In stages: how far the mechanics stray from the topography.
WEAKENING_SD = 0.25
UNEVENNESS = 0.2  # how far one parameter strays from the others, as a share of the weakening
# The noise is between the published 1.2% and 3.8%. The rest is assumed: a fifth of a stage a year.
COURSES = {name: Course(0.01 + 0.1 * abs(each.per_stage), 0, each.per_stage / 5) for name, each in PARAMETERS.items()}


def examine(rng: np.random.Generator, people: int) -> dict[str, np.ndarray]:
    def paired_normal(*shape: int) -> np.ndarray:
        shared, own = rng.standard_normal((people, 1, *shape)), rng.standard_normal((people, 2, *shape))
        return np.asarray(np.sqrt(FELLOW_CORRELATION) * shared + np.sqrt(1 - FELLOW_CORRELATION) * own)

    first = rng.integers(1, 4, people)
    fellow = (first + rng.choice([-1, 0, 1], people)).clip(1, 3)
    stage = np.column_stack([first, fellow]) * (rng.random((people, 1)) > HEALTHY_SHARE)
    topography = stage + rng.uniform(-0.5, 0.5, stage.shape)
    weakening = np.where(stage > 0, (topography + rng.normal(0, WEAKENING_SD, stage.shape)).clip(0), 0)
    traits = paired_normal(4)
    columns = {
        "age": rng.uniform(18, 45, people).round(1),
        "sex": np.where(rng.random(people) < 0.35, "F", "M"),
        "label": stage.astype(np.int32),
    }
    for column in FEATURES:
        mean, sd, per_stage, loadings = PARAMETERS[column.name]
        spread = np.sqrt(np.log1p((sd / mean) ** 2))
        healthy = traits @ loadings + np.sqrt(1 - np.square(loadings).sum()) * paired_normal()
        disease = per_stage * weakening * rng.normal(1, UNEVENNESS, stage.shape)
        values = mean * np.exp(spread * healthy - spread**2 / 2 + disease)
        columns[column.name] = values.round(1 if mean > 20 else 3)
    return columns
