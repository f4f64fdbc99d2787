"""Finds thicknesses that MS does not explain. It never thickens a layer much, and spares the outer ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from octdx.conditions.ms.maps.columns import SPARED_BY_MS, UNNAMED
from octdx.conditions.ms.maps.grids import patches_of

# All are ratios to the usual thickness.
THINNEST_SPARED, THINNEST_OTHER, THICKEST_LAYER, THICKEST_CELL = 0.67, 0.4, 1.5, 2.5
GROUP_SPARED, GROUP_OTHER, GROUP_CHOROID = (0.85, 1.18), (0.65, 1.18), (0.65, 1.5)
CHOROID_SLACK, CHOROID_UM = 2, 150  # healthy choroids differ severalfold
INNER_LAYERS = 3


def in_another_unit(layers: Sequence[str], maps: np.ndarray, usual: np.ndarray) -> np.ndarray:
    ratios = _ratios(maps, usual)
    if (spared := np.isin(layers, SPARED_BY_MS)).any():
        ratio = np.median(ratios[:, spared], axis=1)
        return np.asarray((ratio < THINNEST_SPARED) | (ratio > THICKEST_LAYER))
    # The best kept layer has to serve. MS takes little from the whole retina, or from one of many layers.
    one_is_spared = "retina" in layers or (layers[0].startswith(UNNAMED) and len(layers) > INNER_LAYERS)
    return np.asarray(ratios.max(axis=1) < (THINNEST_SPARED if one_is_spared else THINNEST_OTHER))


def too_thick(layers: Sequence[str], maps: np.ndarray, usual: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a message and a mask for each layer that is far too thick, which would hide a loss."""
    maps = maps / np.where(_may_be_choroid(layers, usual), CHOROID_SLACK, 1)[:, None, None]
    whole, patches = _ratios(maps, usual) > THICKEST_LAYER, patches_of(usual)
    # Twice a thin patch, as at the fovea, is still ordinary.
    in_part = (patches_of(maps) > patches + np.maximum(patches, patches.mean(axis=1, keepdims=True))).any(axis=2)
    in_part |= maps.max(axis=(2, 3)) > THICKEST_CELL * usual.max(axis=(1, 2))
    for at, layer in enumerate(layers):
        yield (
            f"{layer} is far thicker than usual. Check that it is that layer alone, in µm, and that holes are NaN",
            whole[:, at],
        )
        yield f"part of {layer} is far thicker than usual. If that is a code for a hole, save it as NaN", in_part[:, at]


def unlike_as_groups(layers: Sequence[str], other: np.ndarray, usual: np.ndarray) -> list[str]:
    """Name the layers in which two groups' medians are too far apart. Groups differ much less than people do."""
    limits = np.array([GROUP_SPARED if layer in SPARED_BY_MS else GROUP_OTHER for layer in layers])
    limits[_may_be_choroid(layers, usual)] = GROUP_CHOROID
    ratios = _ratios(other, usual)
    return [layer for layer, ratio, (low, high) in zip(layers, ratios, limits, strict=True) if not low < ratio < high]


def _ratios(maps: np.ndarray, usual: np.ndarray) -> np.ndarray:
    return np.asarray(maps.mean(axis=(-2, -1)) / usual.mean(axis=(1, 2)))


def _may_be_choroid(layers: Sequence[str], usual: np.ndarray) -> np.ndarray:
    unnamed = np.array([layer.startswith(UNNAMED) for layer in layers])
    return np.asarray(np.isin(layers, "choroid") | (unnamed & (usual.mean(axis=(1, 2)) > CHOROID_UM)))
