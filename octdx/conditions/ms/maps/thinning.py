"""Measures how far a scan is thinner than the controls, since a network finds only the loss that it was trained on."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from octdx.conditions.ms.maps.columns import SPARED_BY_MS, THINNER_IN_MS, UNNAMED
from octdx.conditions.ms.maps.grids import patches_of
from octdx.learning.arrays import Arrays
from octdx.learning.calibration import robust_sd

THINNING = "thinning."  # the prefix of its arrays
DIFFUSE = "diffuse_thinning"
LEAST_UM = 1

# Severe loss, in one layer. SDs and losses are in log thickness.
WHOLE_SDS, PATCH_SDS = 4, 6  # patches are many, so one of them is more often low by chance
LEAST_SD = 0.07  # a few controls can be more alike than people are
SEVERE_LOSS = -np.log(0.7)  # of a whole layer, however much the controls vary

# Diffuse loss, in all the thinned layers together: by themselves, and beside the spared layers.
SHARE_OF_FALSE_ALARMS = 0.3  # of those that the specificity allows
BESIDE_SPARED_SDS = 3.5
DIFFUSE_SDS = (0.02, 0.075)  # the least and the greatest: the quartiles of a few controls give an SD poorly
DIFFUSE_LOSSES = -np.log([0.9, 0.8])  # the least and the greatest that a limit can be


class Thinning(NamedTuple):
    channels: np.ndarray  # the layers that MS thins, or may
    limit: np.ndarray  # (channels, regions)
    sd: np.ndarray
    spared: np.ndarray  # the layers that MS spares
    diffuse_limit: np.ndarray  # (2,)
    diffuse_sd: np.ndarray

    @classmethod
    def of(cls, layers: Sequence[str], controls: np.ndarray, specificity: float) -> Thinning:
        """Set the limits from medians and quartiles, which failed scans and undiagnosed disease hardly move."""
        channels = np.flatnonzero([layer in THINNER_IN_MS or layer.startswith(UNNAMED) for layer in layers])
        regions = _regions(controls[:, channels])
        sd = robust_sd(regions).clip(LEAST_SD)
        sd[:, 1:] = np.maximum(sd[:, 1:], np.median(sd[:, 1:], axis=1, keepdims=True))
        reach = np.column_stack([np.minimum(WHOLE_SDS * sd[:, 0], SEVERE_LOSS), PATCH_SDS * sd[:, 1:]])

        spared = np.flatnonzero(np.isin(layers, SPARED_BY_MS))
        levels = _levels(controls, channels, spared)
        diffuse_sd = robust_sd(levels).clip(*DIFFUSE_SDS)
        sds = np.array([-NormalDist().inv_cdf(SHARE_OF_FALSE_ALARMS * (1 - specificity)), BESIDE_SPARED_SDS])
        diffuse_limit = np.median(levels, axis=0) - (sds * diffuse_sd).clip(*DIFFUSE_LOSSES)
        return cls(channels, np.median(regions, axis=0) - reach, sd, spared, diffuse_limit, diffuse_sd)

    def severe(self, maps: np.ndarray) -> np.ndarray:
        """Return the SDs by which each scan's worst region is below its limit, or 0."""
        return np.asarray(((self.limit - _regions(maps[:, self.channels])) / self.sd).max(axis=(1, 2), initial=0))

    def diffuse(self, maps: np.ndarray) -> np.ndarray:
        """Return the SDs by which each scan's thinned layers together are below a limit, or 0."""
        levels = _levels(maps, self.channels, self.spared)
        return np.asarray(((self.diffuse_limit - levels) / self.diffuse_sd).max(axis=1, initial=0))


def migrate_thinning(arrays: Arrays) -> Arrays:
    """Give a model of format 1, which had no rule for diffuse loss, one that nothing meets."""
    added = {"spared": np.empty(0, int), "diffuse_limit": np.full(2, -np.inf), "diffuse_sd": np.ones(2)}
    return {**arrays, **{THINNING + name: array for name, array in added.items()}}


def _regions(maps: np.ndarray) -> np.ndarray:
    """Return the log thickness of the whole map and then of each patch, as (scans, layers, regions)."""
    patches = patches_of(maps.astype(float))
    return np.asarray(np.log(np.dstack([patches.mean(axis=2), patches]).clip(LEAST_UM)))


def _levels(maps: np.ndarray, thinned: np.ndarray, spared: np.ndarray) -> np.ndarray:
    """Return (scans, 2): the thinned layers' mean log thickness, and that less the spared layers' (or 0 without any).

    A person's layers are thick or thin together, so the second shows a smaller loss than the first.
    """
    logs, levels = np.log(maps.mean(axis=(2, 3), dtype=float).clip(LEAST_UM)), np.zeros((len(maps), 2))
    if len(thinned):
        levels[:, 0] = logs[:, thinned].mean(axis=1)
    if len(thinned) and len(spared):
        levels[:, 1] = levels[:, 0] - logs[:, spared].mean(axis=1)
    return levels
