"""How far a scan is thinner than the controls. A network finds only the pattern of loss that it was trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from octdx.conditions.ms.maps.columns import THINNER_IN_MS, UNNAMED
from octdx.conditions.ms.maps.grids import patches_of

SEVERE = "severe_thinning"
WHOLE_SD, PATCH_SD = 4, 6  # patches are many, so one of them is more often low by chance
LEAST_SD = 0.07  # of log thickness: a few controls can be more alike than people are
LEAST_UM = 1


class Thinning(NamedTuple):
    channels: np.ndarray  # the layers that MS thins, or may
    limit: np.ndarray  # (channels, regions), in log thickness
    sd: np.ndarray

    @classmethod
    def of(cls, layers: Sequence[str], controls: np.ndarray) -> "Thinning":
        channels = np.flatnonzero([layer in THINNER_IN_MS or layer.startswith(UNNAMED) for layer in layers])
        regions = _regions(controls[:, channels])
        sd = regions.std(axis=0).clip(LEAST_SD)
        sd[:, 1:] = np.maximum(sd[:, 1:], np.median(sd[:, 1:], axis=1, keepdims=True))
        reach = np.where(np.arange(sd.shape[1]) == 0, WHOLE_SD, PATCH_SD)
        return cls(channels, regions.mean(axis=0) - reach * sd, sd)

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        """For each scan, the SDs by which its worst region is below the limit; 0 if none is."""
        return np.asarray(((self.limit - _regions(maps[:, self.channels])) / self.sd).max(axis=(1, 2), initial=0))


def _regions(maps: np.ndarray) -> np.ndarray:
    """(scans, layers, regions): the log thickness of the whole map, and then of each patch."""
    patches = patches_of(maps.astype(float))
    return np.asarray(np.log(np.dstack([patches.mean(axis=2), patches]).clip(LEAST_UM)))
