"""The maps that a model was fitted on, in general. A scan that differs in kind is rejected, and never misread."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from octdx.conditions.ms.maps.columns import MIRRORED
from octdx.conditions.ms.maps.forms import is_stack, said_mirrored
from octdx.conditions.ms.maps.grids import fill_holes
from octdx.conditions.ms.maps.scale import in_another_unit, too_thick
from octdx.schema.scans import BAD_IMAGE, Scans

MOST_HOLES = 0.1  # of a layer's cells
CLEARLY = 0.5  # nearer, in squared distance


@dataclass(frozen=True)
class Template:
    """It never sees a label."""

    layers: tuple[str, ...]
    median: np.ndarray  # (layers, rows, columns); NaN where most maps have nothing, as outside a round field

    @classmethod
    def of(cls, layers: tuple[str, ...], maps: np.ndarray) -> "Template":
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of cells that no map has
            return cls(layers, np.where(np.isnan(maps).mean(axis=0) < 0.5, np.nanmedian(maps, axis=0), np.nan))

    def holes(self, maps: np.ndarray) -> np.ndarray:
        """For each scan, their share of its worst layer."""
        inside = ~np.isnan(self.median)
        found = (~np.isnan(maps) & inside).sum(axis=(2, 3))
        return np.asarray(1 - (found / inside.sum(axis=(1, 2)).clip(1)).min(axis=1))

    def filled(self, maps: np.ndarray) -> np.ndarray:
        fill_holes(maps := np.where(np.isnan(self.median), np.float32("nan"), maps))
        return maps

    def reject_misfits(self, scans: Scans, maps: np.ndarray) -> None:
        scans.rejections.add(self.holes(maps) > MOST_HOLES, BAD_IMAGE, f"over {MOST_HOLES:.0%} of a map is missing")
        if (usable := scans.rejections.usable).any():
            for detail, among_usable in self.misfits(maps[usable], said_mirrored(scans)[usable]):
                rows = usable.copy()
                rows[usable] = among_usable
                scans.rejections.add(rows, BAD_IMAGE, detail)

    @property
    def usual(self) -> np.ndarray:
        """The median, with nothing missing."""
        return np.asarray(self.filled(self.median[None])[0], float)

    def misfits(self, maps: np.ndarray, said: np.ndarray | np.bool = np.False_) -> Iterator[tuple[str, np.ndarray]]:
        """`said` marks the left eyes that were said to be mirrored already."""
        maps, usual = self.filled(maps).astype(float), self.usual
        level = usual.mean(axis=(1, 2), keepdims=True)
        yield (
            "the maps look to be in another unit. Save thicknesses in µm, and holes as NaN",
            in_another_unit(self.layers, maps, usual),
        )
        if is_stack(self.layers):
            yield "the layers look to be in another order. Name each in an .npz", _out_of_order(maps, usual)

        def distance(turned: np.ndarray) -> np.ndarray:
            return np.asarray(((maps - turned) / level).var(axis=(2, 3)).sum(axis=1))

        near = CLEARLY * distance(usual)
        mirrored = distance(usual[..., ::-1]) < near
        yield (
            f"{MIRRORED.name} is set, but these left eyes do not look mirrored. Remove it, or check `eye`",
            mirrored & said,
        )
        yield (
            f"the maps look mirrored. Check `eye`. If left eyes already are, add constants = {{ {MIRRORED.name} = "
            '"yes" } to the layout',
            mirrored & ~said,
        )
        turns = (np.rot90(each, turn, (1, 2)) for each in (usual, usual[..., ::-1]) for turn in (1, 2, 3))
        turned = [distance(each) < near for each in turns if each.shape == usual.shape]
        yield "the maps look turned or upside down", np.any(turned, axis=0)
        yield from too_thick(self.layers, maps, usual)


def _out_of_order(maps: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Disease can make a layer look like a thinner one. Only a shuffle also makes another look like a thicker."""
    distances = np.stack([np.square(maps - layer).mean(axis=(2, 3)) for layer in usual], axis=2)
    mistaken = distances < CLEARLY * np.diagonal(distances, axis1=1, axis2=2)[..., None]
    thicker = np.less.outer(*[usual.mean(axis=(1, 2))] * 2)
    return np.asarray((mistaken & thicker).any(axis=(1, 2)) & (mistaken & ~thicker).any(axis=(1, 2)))
