"""Defines each method's network: what it is shown, how that is prepared, and its architecture."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import nn

from octdx.conditions.ms.maps.columns import BACKBONES, ORTIZ, ORTIZ_CELLS
from octdx.conditions.ms.maps.grids import averaged_to
from octdx.conditions.ms.maps.preparation import (
    Member,
    Preparation,
    best_layers,
    best_mean_and_difference,
    regions_by_effect,
)
from octdx.learning.networks import Architecture, restored, run, train
from octdx.learning.weights import Weights
lazy from octdx.conditions.ms.maps.backbone import Backbone  # timm is slow to load

Embed = Callable[[np.ndarray], np.ndarray]


class NetworkInput(NamedTuple):
    """Holds what a network can be shown of each scan, before any fold prepares it."""

    planes: np.ndarray  # (records, channels, rows, columns) in µm
    slo: np.ndarray | None = None  # (records, the backbone's features)

    def at(self, rows: np.ndarray) -> NetworkInput:
        return NetworkInput(self.planes[rows], None if self.slo is None else self.slo[rows])


class Learner(NamedTuple):
    prepare: Callable[[np.ndarray, np.ndarray], Preparation]
    architecture: Architecture
    cells: int | None = None  # to a side, if fewer than the maps have
    backbone: Embed | None = None

    def records(self, maps: np.ndarray, slo: np.ndarray | None) -> NetworkInput:
        """Reduce each scan, in a way that depends on no other."""
        planes = averaged_to(maps, self.cells, self.cells) if self.cells else maps
        return NetworkInput(planes, self.backbone(slo) if self.backbone and slo is not None else None)

    def fit(self, records: NetworkInput, label: np.ndarray) -> Member:
        preparation = self.prepare(records.planes, label)
        return Member(preparation, train(self.architecture, self._inputs(preparation, records), label))

    def logits(self, member: Member, records: NetworkInput) -> np.ndarray:
        inputs = self._inputs(member.preparation, records)
        return run(restored(partial(self.architecture, inputs.shape[1:]), member.weights), inputs)[:, 0]

    def _inputs(self, preparation: Preparation, records: NetworkInput) -> np.ndarray:
        planes = preparation(records.planes)
        return np.hstack([self.backbone(planes), records.slo]) if self.backbone and records.slo is not None else planes


def two_blocks(shape: tuple[int, ...]) -> nn.Module:
    """Build López-Dorado's network: twice a convolution and a pooling."""
    channels, rows, columns = shape
    return nn.Sequential(
        *(nn.Conv2d(channels, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(16 * (rows // 4) * (columns // 4), 1)),
    )


def two_convolutions(shape: tuple[int, ...]) -> nn.Module:
    """Build Ortiz's network, in which 16 and then 32 kernels of 3 × 3 take 8 × 8 cells to 4 × 4 × 32."""
    return nn.Sequential(
        *(nn.Conv2d(shape[0], 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()),
        *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(4 * 4 * 32, 1)),
    )


def fully_connected(shape: tuple[int, ...]) -> nn.Module:
    """Build the bimodal network's head, on what the backbone makes of the maps and of the image."""
    return nn.Sequential(
        nn.BatchNorm1d(shape[0], affine=False, momentum=None),
        *(nn.Dropout(0.5), nn.Linear(shape[0], 32), nn.ReLU(), nn.Linear(32, 1)),
    )


FOR_BOTH_EYES = Learner(best_mean_and_difference, two_convolutions)  # Ortiz's own


def for_single_eyes(method: str, backbone: Weights, exact: bool) -> Learner:
    if method in BACKBONES:
        resnet = Backbone(BACKBONES[method], backbone, exact)
        return Learner(partial(best_layers, count=3), fully_connected, backbone=resnet)
    if method == ORTIZ:
        return Learner(partial(best_layers, count=1), two_convolutions, ORTIZ_CELLS)
    return Learner(regions_by_effect, two_blocks)
