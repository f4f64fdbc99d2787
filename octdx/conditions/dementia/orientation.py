"""Finds masked volumes that lie otherwise than the training volumes, as when a header is wrong or says nothing."""

from collections.abc import Sequence
from functools import cache
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from octdx.conditions.dementia.columns import MASKED
from octdx.conditions.dementia.sources import images_in
from octdx.conditions.dementia.volumes import SKETCH, SKETCH_CELLS
from octdx.errors import ConfigurationError
from octdx.schema.scans import BAD_IMAGE, Scans

FEWEST_VOLUMES = 10
CLEARLY = 0.25  # of the usual margin, on the wrong side
_WAY_OUT = "Look at one in a viewer, and save it as NIfTI with the right orientation in its header"


class Orientation(NamedTuple):
    """A sketch's margin for a turn is how much better it fits the mean as it is than the mean so turned."""

    mean: np.ndarray  # of the training sketches, with left and right made alike
    limits: np.ndarray  # the least margin for each turn; -inf for one that the training volumes do not show

    @classmethod
    def of(cls, sketches: np.ndarray) -> "Orientation":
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


def screen_orientation(batches: Sequence[Scans]) -> None:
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
    """A mask of the usable rows that have one, and theirs."""
    volumes = images_in(scans, MASKED)
    rows = np.array(list(map(bool, volumes)), bool) & scans.rejections.usable
    sketches = [each[SKETCH] for each, kept in zip(volumes, rows, strict=True) if each and kept]
    return rows, np.reshape(sketches, (-1, SKETCH_CELLS**3))


@cache
def _turns() -> np.ndarray:
    """(23, cells): the cells' order after each other way of flipping and swapping axes. Left and right look alike."""
    cells = np.arange(SKETCH_CELLS**3).reshape([SKETCH_CELLS] * 3)
    ways = product(permutations(range(3)), (1, -1), (1, -1))
    return np.array([cells[:, ::front, ::top].transpose(axes).ravel() for axes, front, top in ways])[1:]
