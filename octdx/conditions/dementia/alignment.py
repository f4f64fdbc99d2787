"""Rejects volumes that lie otherwise than the training volumes: turned, shifted, cut, or on another scale.

Such a volume changes every feature that is taken from it, and can make a sick brain look healthy.
"""

from collections.abc import Sequence
from functools import cache
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from octdx.conditions.dementia.columns import MASKED, SEGMENTED
from octdx.conditions.dementia.sources import images_in
from octdx.conditions.dementia.volumes import GEOMETRY, SKETCH, SKETCH_CELLS
from octdx.errors import ConfigurationError
from octdx.learning.calibration import robust_sd
from octdx.schema.columns import Image
from octdx.schema.scans import BAD_IMAGE, Scans

FEWEST_VOLUMES = 10
CLEARLY = 0.25  # of the usual margin, on the wrong side
_WAY_OUT = "Look at one in a viewer, and save it as NIfTI with the right orientation in its header"

GEOMETRY_SDS, SHIFT_SDS = 5, 3.5  # even a small shift moves the eigenbrains' coefficients far
_RESIZED = "it is larger or smaller than the training volumes. Check that it is whole, and its header's voxel size"
_CUT = "one side of it is flatter than in the training volumes, so it looks cut off. Export the whole brain"
_SHIFTED = "the brain is not where the training volumes have it. Register it to the same atlas"
# For each measure in volumes.py: how far it may always be from the training volumes' median, and what more means.
_OUTLINE = [*[(0.04, _RESIZED)] * 4, (0.15, _CUT)]  # sizes are logarithms
_MEASURES = {
    MASKED.name: [
        *_OUTLINE,
        *[(3, _SHIFTED)] * 3,  # in mm
        (0.03, "its contrast is unlike the training volumes', as with an offset. Prepare it as they were"),
    ],
    SEGMENTED.name: [
        *_OUTLINE,
        (0.02, "its voxels are of another size than the training volumes'. Check its header"),
        (0.1, f"its size does not fit that of {MASKED.name}. Check both headers' voxel sizes"),
        (0.1, "its size does not fit etiv_cm3. Check that, and the header's voxel size"),
    ],
}
_LEAST_REACH = [least for measures in _MEASURES.values() for least, _ in measures]
_DETAILS = [f"{name}: {detail}" for name, measures in _MEASURES.items() for _, detail in measures]


class Orientation(NamedTuple):
    """Finds turned volumes. A sketch's margin for a turn is how much better it fits the mean than the turned mean."""

    mean: np.ndarray  # of the training sketches, with left and right made alike
    limits: np.ndarray  # the least margin for each turn; -inf for one that the training volumes do not show

    @classmethod
    def of(cls, sketches: np.ndarray) -> Orientation:
        sketches, count = sketches.astype(float), len(sketches)
        even = (sketches + sketches.reshape(count, SKETCH_CELLS, -1)[:, ::-1].reshape(count, -1)) / 2
        others = (even.sum(axis=0) - even) / (count - 1)  # or each would fit its own noise
        margins = np.array([(sketches * (others - others[:, turn])).sum(axis=1) for turn in _turns()])
        usual = np.median(np.abs(margins), axis=1)
        nearly_all_agree = np.quantile(margins, 0.1, axis=1) > 0
        none_is_in_doubt = np.quantile(np.abs(margins), 0.1, axis=1) > 0.7 * usual  # though many may be turned
        return cls(even.mean(axis=0), np.where(nearly_all_agree | none_is_in_doubt, -CLEARLY * usual, -np.inf))

    def turned(self, sketches: np.ndarray) -> np.ndarray:
        return np.asarray((sketches @ (self.mean - self.mean[_turns()]).T < self.limits).any(axis=1))

    def reject_turned(self, scans: Scans) -> None:
        rows, sketches = _sketches_in(scans)
        rows[rows] = self.turned(sketches)
        detail = f"{MASKED.name}: it fits the training volumes better when flipped or turned. {_WAY_OUT}"
        scans.rejections.add(rows, BAD_IMAGE, detail)


class Geometry(NamedTuple):
    """Holds the range of each measure of place, size and contrast. It is wide where the training volumes differ."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, measures: np.ndarray) -> Geometry:
        low, high = np.full(len(_DETAILS), -np.inf), np.full(len(_DETAILS), np.inf)
        for at, least in enumerate(_LEAST_REACH):
            if len(known := measures[~np.isnan(measures[:, at]), at]) >= FEWEST_VOLUMES:
                reach = max(least, (SHIFT_SDS if _SHIFTED in _DETAILS[at] else GEOMETRY_SDS) * float(robust_sd(known)))
                low[at], high[at] = np.median(known) - reach, np.median(known) + reach
        return cls(low, high)

    def outside(self, measures: np.ndarray) -> np.ndarray:
        return np.asarray((measures < self.low) | (measures > self.high))

    def reject_misfits(self, scans: Scans) -> None:
        for rows, detail in zip(self.outside(geometry_of(scans)).T, _DETAILS, strict=True):
            scans.rejections.add(rows, BAD_IMAGE, detail)


def geometry_of(scans: Scans) -> np.ndarray:
    """Gather (scans, measures) from both volumes, with NaN for what a scan lacks."""

    def of_column(column: Image, count: int) -> np.ndarray:
        rows = [each[GEOMETRY] if each else np.full(count, np.nan) for each in images_in(scans, column)]
        return np.reshape(rows, (-1, count))

    masked, segmented = of_column(MASKED, len(_MEASURES[MASKED.name])), of_column(SEGMENTED, len(_OUTLINE) + 1)
    size, others = segmented[:, :1], np.column_stack([masked[:, 0], np.log(scans.numbers("etiv_cm3"))])
    return np.hstack([masked, segmented, size - others])


def screen_volumes(batches: Sequence[Scans]) -> None:
    """Reject the training volumes that are unlike the others, and refuse cases that are all unlike the controls."""
    _screen_orientation(batches)
    measures = np.concatenate([geometry_of(scans)[scans.rejections.usable] for scans in batches])
    labels = np.concatenate([scans.numbers("label")[scans.rejections.usable] for scans in batches])
    for one, other in permutations(measures[labels == label] for label in (0, 1)):
        if len(other) >= FEWEST_VOLUMES and (misfits := Geometry.of(one).outside(other).mean(axis=0)).max() > 0.5:
            detail = _DETAILS[misfits.argmax()]
            raise ConfigurationError(f"The volumes of the controls and of people with dementia differ. In {detail}.")
    geometry = Geometry.of(measures)
    for scans in batches:
        geometry.reject_misfits(scans)


def _screen_orientation(batches: Sequence[Scans]) -> None:
    found = list(map(_sketches_in, batches))
    sketches = np.concatenate([each for _, each in found])
    labels = np.concatenate([scans.numbers("label")[rows] for scans, (rows, _) in zip(batches, found, strict=True)])
    groups = [sketches[labels == label] for label in (0, 1)]
    # A whole group can be wrong without any volume being unusual, and a model would learn the mistake.
    if min(map(len, groups)) >= FEWEST_VOLUMES and any(
        Orientation.of(one).turned(other).mean() > 0.5 for one, other in permutations(groups)
    ):
        raise ConfigurationError(
            f"Beside the controls' masked volumes, those of people with dementia look flipped or turned. {_WAY_OUT}."
        )
    if len(sketches) >= FEWEST_VOLUMES:
        orientation = Orientation.of(sketches)
        for scans in batches:
            orientation.reject_turned(scans)


def _sketches_in(scans: Scans) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the usable rows that have a sketch, and their sketches."""
    volumes = images_in(scans, MASKED)
    rows = np.array(list(map(bool, volumes)), bool) & scans.rejections.usable
    sketches = [each[SKETCH] for each, kept in zip(volumes, rows, strict=True) if each and kept]
    return rows, np.reshape(sketches, (-1, SKETCH_CELLS**3))


@cache
def _turns() -> np.ndarray:
    """List the cells' order after each of 23 ways to flip and swap axes. Left and right look alike."""
    cells = np.arange(SKETCH_CELLS**3).reshape([SKETCH_CELLS] * 3)
    ways = product(permutations(range(3)), (1, -1), (1, -1))
    return np.array([cells[:, ::front, ::top].transpose(axes).ravel() for axes, front, top in ways])[1:]
