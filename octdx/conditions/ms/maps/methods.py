"""Each method: what its networks are shown, how that is prepared, and their architecture."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from octdx.conditions.ms.maps import architectures
from octdx.conditions.ms.maps.columns import BACKBONES, ORTIZ, ORTIZ_CELLS
from octdx.conditions.ms.maps.grids import averaged_to
from octdx.conditions.ms.maps.members import Member
from octdx.conditions.ms.maps.preparation import Preparation, best_layers, best_mean_and_difference, regions_by_effect
from octdx.learning.networks import Architecture, restored, run, train
from octdx.learning.weights import Weights

Embed = Callable[[np.ndarray], np.ndarray]


class Records(NamedTuple):
    planes: np.ndarray  # (records, channels, rows, columns) in µm
    slo: np.ndarray | None = None  # (records, the backbone's features)

    def at(self, rows: np.ndarray) -> "Records":
        return Records(self.planes[rows], None if self.slo is None else self.slo[rows])


class Learner(NamedTuple):
    prepare: Callable[[np.ndarray, np.ndarray], Preparation]
    architecture: Architecture
    cells: int | None = None  # to a side, if fewer than the maps have
    backbone: Embed | None = None

    def records(self, maps: np.ndarray, slo: np.ndarray | None) -> Records:
        """Nothing here depends on any other scan."""
        planes = averaged_to(maps, self.cells, self.cells) if self.cells else maps
        return Records(planes, self.backbone(slo) if self.backbone and slo is not None else None)

    def fit(self, records: Records, label: np.ndarray) -> Member:
        preparation = self.prepare(records.planes, label)
        return Member(preparation, train(self.architecture, self._inputs(preparation, records), label))

    def logits(self, member: Member, records: Records) -> np.ndarray:
        inputs = self._inputs(member.preparation, records)
        return run(restored(partial(self.architecture, inputs.shape[1:]), member.weights), inputs)[:, 0]

    def _inputs(self, preparation: Preparation, records: Records) -> np.ndarray:
        planes = preparation(records.planes)
        return np.hstack([self.backbone(planes), records.slo]) if self.backbone and records.slo is not None else planes


FOR_BOTH_EYES = Learner(best_mean_and_difference, architectures.two_convolutions)  # Ortiz's own


def for_single_eyes(method: str, backbone: Weights, exact: bool) -> Learner:
    if method in BACKBONES:
        from octdx.conditions.ms.maps.backbone import Backbone  # timm is slow to load

        resnet = Backbone(BACKBONES[method], backbone, exact)
        return Learner(partial(best_layers, count=3), architectures.fully_connected, backbone=resnet)
    if method == ORTIZ:
        return Learner(partial(best_layers, count=1), architectures.two_convolutions, ORTIZ_CELLS)
    return Learner(regions_by_effect, architectures.two_blocks)
