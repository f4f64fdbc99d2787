"""Simulates people, and phantoms of their heads. Every number here is assumed, to try the software and no more."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import ImageFile
from octdx.conditions.dementia.columns import MASKED, OLD, SEGMENTED
from octdx.conditions.dementia.volumes import TISSUES
from octdx.conditions.earlier_visits import Course
from octdx.conditions.simulating import Imperfections, simulate_visits
from octdx.schema.columns import Picture

VOXEL_MM = (4.0, 4.0, 4.0)
SHAPE = (44, 52, 44)  # the paper's field of view
_HEAD_MM = (70, 88, 65)  # half-axes, which are alike for everyone, as after registration
_HEAD_MM3 = 4 / 3 * np.pi * np.prod(_HEAD_MM)
_INTENSITIES = np.array([0, 40, 110, 170])  # outside, CSF, grey and white matter
COURSES = {
    "nwbv": Course(0.008, -0.005, -0.008),
    "grey_matter_mm3": Course(0.015, -0.005, -0.01),
    "white_matter_mm3": Course(0.015, -0.005, -0.005),
    "csf_mm3": Course(0.03, 0.015, 0.025),
}


def simulate(people: int, seed: int, with_images: bool, imperfections: Imperfections) -> Iterator[pa.Table | ImageFile]:
    for rng, columns in simulate_visits(people, seed):
        columns |= _examine(rng, len(columns["person_id"]))
        if with_images:
            csf, _, white = (columns.pop(name) / _HEAD_MM3 for name in TISSUES)
            # What only the images show: the fluid around the hippocampi.
            horns_mm = (5 + 2 * columns["label"] + rng.normal(0, 1.5, len(csf))).clip(0)
            for column in (MASKED, SEGMENTED):
                columns[column.name] = np.array([f"{column.name}/{each}.nii.gz" for each in columns["person_id"]])
            for at in range(len(csf)):
                labels = phantom(csf[at], white[at], horns_mm[at], rng.normal(0, 1, 3))
                scan = _INTENSITIES[labels] * rng.uniform(0.8, 1.2) + rng.normal(0, 6, SHAPE)
                masked = (scan.clip(1, 255) * (labels > 0)).astype(np.uint8)
                for column, values in ((MASKED, masked), (SEGMENTED, labels)):
                    yield ImageFile(str(columns[column.name][at]), Picture({"": values}, VOXEL_MM))
        yield imperfections.plant(pa.table(columns), ["nwbv", *TISSUES], seed)  # which leaves images whole


def phantom(csf: float, white: float, horns_mm: float, shift_mm: np.ndarray) -> np.ndarray:
    """Draw nested ellipsoids that take these shares of the head, with a sixth of the CSF in the middle."""
    right, front, top = (axis - shift for axis, shift in zip(_axes(), shift_mm, strict=True))
    share = ((right / _HEAD_MM[0]) ** 2 + (front / _HEAD_MM[1]) ** 2 + (top / _HEAD_MM[2]) ** 2) ** 1.5
    labels = np.array([1, 3, 2, 1, 0], np.uint8)[np.searchsorted([csf / 6, csf / 6 + white, 1 - 5 * csf / 6, 1], share)]
    labels[(np.abs(right) - 28) ** 2 + (front / 2) ** 2 + (top + 28) ** 2 < horns_mm**2] = 1
    return labels


@cache
def _axes() -> tuple[np.ndarray, ...]:
    return np.ix_(*((np.arange(length) - (length - 1) / 2) * mm for length, mm in zip(SHAPE, VOXEL_MM, strict=True)))


def _examine(rng: np.random.Generator, people: int) -> dict[str, np.ndarray]:
    """Draw people's columns. As in the paper's sample, only the old have dementia, and many controls are young."""
    age = np.where(rng.random(people) < 0.4, rng.uniform(20, OLD, people), rng.uniform(OLD, 92, people))
    is_woman = rng.random(people) < 0.6
    label = ((age >= OLD) & (rng.random(people) < 0.5)).astype(int)
    nwbv = 0.85 - 3.4e-5 * (age - 20) ** 2 - 0.03 * label + rng.normal(0, 0.025, people)
    brain = _HEAD_MM3 * (nwbv + rng.normal(0, 0.005, people)).clip(max=0.95)
    grey = brain * (0.6 - 0.01 * label + rng.normal(0, 0.015, people))
    volumes = (_HEAD_MM3 - brain, grey, brain - grey)
    return {
        "age": age.round(1),
        "sex": np.where(is_woman, "F", "M"),
        "label": label,
        "etiv_cm3": (1590 - 180 * is_woman + rng.normal(0, 125, people)).round(),
        "nwbv": nwbv.round(3),
        **{name: each.round() for name, each in zip(TISSUES, volumes, strict=True)},
    }
