"""Holds each scan against the median training map, and rejects one that differs in kind, in scoring and fitting."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from octdx.conditions.ms.maps.columns import MIRRORED
from octdx.conditions.ms.maps.forms import commonest_form, is_stack, maps_of, said_mirrored
from octdx.conditions.ms.maps.grids import fill_holes
from octdx.conditions.ms.maps.scale import in_another_unit, too_thick, unlike_as_groups
from octdx.errors import ConfigurationError
from octdx.learning.covariates import values_in
from octdx.schema.scans import BAD_IMAGE, Scans

MOST_HOLES = 0.1  # of a layer's cells
CLEARLY = 0.5  # nearer, in squared distance
FEWEST_TO_COMPARE = 5  # scans
FEWEST_FOR_LEVELS = 10  # people


@dataclass(frozen=True)
class Template:
    """Holds the median of the training maps, whatever their labels."""

    layers: tuple[str, ...]
    median: np.ndarray  # (layers, rows, columns); NaN where most maps have nothing, as outside a round field

    @classmethod
    def of(cls, layers: tuple[str, ...], maps: np.ndarray) -> Template:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of cells that no map has
            return cls(layers, np.where(np.isnan(maps).mean(axis=0) < 0.5, np.nanmedian(maps, axis=0), np.nan))

    def holes(self, maps: np.ndarray) -> np.ndarray:
        """Return the share of each scan's worst layer that is missing."""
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
        """Return the median, with nothing missing."""
        return np.asarray(self.filled(self.median[None])[0], float)

    def misfits(self, maps: np.ndarray, said: np.ndarray | np.bool = np.False_) -> Iterator[tuple[str, np.ndarray]]:
        """Yield a message and a mask for each kind of misfit. `said` marks left eyes that are said to be mirrored."""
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


def screen_maps(batches: Sequence[Scans]) -> None:
    """Reject the training scans whose maps are unlike the others, and refuse groups that were saved differently."""
    if not (form := commonest_form(batches)):
        if any(scans.rejections.usable.any() for scans in batches):
            raise ConfigurationError("No usable scan names a map. Fill the column `maps` with their paths.")
        return
    maps = [maps_of(scans, form) for scans in batches]
    usable = np.concatenate([scans.rejections.usable for scans in batches])
    if not usable.any():
        return
    table, joined = pa.concat_tables(scans.table for scans in batches).filter(usable), np.concatenate(maps)[usable]
    is_right, label = table["eye"].to_numpy() == "OD", values_in(table, ["label"])["label"]
    said = np.concatenate(list(map(said_mirrored, batches)))[usable].any()
    for words, groups in (
        ("Beside the right eyes', the left eyes' differ", (is_right, ~is_right)),
        ("Beside the controls', those of people with MS differ", (label == 0, label == 1)),
    ):
        if min(rows.sum() for rows in groups) >= FEWEST_TO_COMPARE:
            first, second = (Template.of(form[0], joined[rows]) for rows in groups)
            people = min(len(table["person_id"].filter(rows).unique()) for rows in groups)
            if detail := _difference(first, second, people, said):
                raise ConfigurationError(f"{words}: {detail}.")
    template = Template.of(form[0], joined)
    for scans, own in zip(batches, maps, strict=True):
        template.reject_misfits(scans, own)


def _difference(template: Template, other: Template, people: int, said: np.bool) -> str:
    """Say how two groups differ. Half of the scans can be wrong without any one of them being unusual."""
    if max(template.holes(other.median[None]), other.holes(template.median[None])) > MOST_HOLES:
        return "the maps cover another area, or mostly have holes. Export them alike"
    for detail, (differs,) in template.misfits(other.median[None], said):
        if differs:
            return detail
    if people >= FEWEST_FOR_LEVELS and (layers := unlike_as_groups(template.layers, other.usual, template.usual)):
        return f"{', '.join(layers)} by more than MS explains, as in another unit or device. Export them alike, in µm"
    return ""


def _out_of_order(maps: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Mark shuffled stacks. Disease can make a layer look like a thinner one, but never another like a thicker."""
    distances = np.stack([np.square(maps - layer).mean(axis=(2, 3)) for layer in usual], axis=2)
    mistaken = distances < CLEARLY * np.diagonal(distances, axis1=1, axis2=2)[..., None]
    thicker = np.less.outer(*[usual.mean(axis=(1, 2))] * 2)
    return np.asarray((mistaken & thicker).any(axis=(1, 2)) & (mistaken & ~thicker).any(axis=(1, 2)))
