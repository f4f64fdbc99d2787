"""Declares the methods that work on maps and the columns that name their files, and reduces each file."""

from functools import partial

import numpy as np

from octdx.conditions.ms.maps.grids import shrunk
from octdx.schema.columns import ARRAYS, NO, PHOTOGRAPHS, YES, BadImage, Category, Image, Picture, Reduced
from octdx.schema.names import plain

LOPEZ_DORADO, ORTIZ = "lopez-dorado", "ortiz"
BACKBONES = {"bimodal": "resnet101", "bimodal-resnet50": "resnet50", "bimodal-resnet18": "resnet18"}
METHODS = (LOPEZ_DORADO, ORTIZ, *BACKBONES)
BACKBONE_WEIGHTS = "OCTDX_BACKBONE_WEIGHTS"

THINNER_IN_MS = ("rnfl", "gcl", "ipl", "gclp", "gclpp", "irl", "retina")
SPARED_BY_MS = ("inl", "opl", "onl", "rpe", "orl")
LAYERS = (*THINNER_IN_MS, *SPARED_BY_MS, "choroid")
UNNAMED = "layer_"  # and its place in a stack, from 1
SIZE = "size"  # in a reduced file: the rows and columns that its maps had
ZEROS = "zeros"  # in a reduced file, if any: the share of each cell in which all its layers were 0
ORTIZ_CELLS, MOST_CELLS, MOST_PIXELS, MOST_STACKED = 8, 64, 224, 16
THINNEST_UM, THICKEST_UM = 2, 900

_SPELLINGS = {layer: layer for layer in LAYERS} | {"nfl": "rnfl", "gcipl": "gclp"}
_LAYER_OF = {plain(name + unit): layer for name, layer in _SPELLINGS.items() for unit in ("", "_um")}


def reduce_layers(picture: Picture) -> Reduced:
    # GCL+ is not GCL, though the two differ only in punctuation.
    named = [
        (layer, each) for key, each in picture.arrays.items() if (layer := _LAYER_OF.get(plain(key.replace("+", "p"))))
    ]
    if len(dict(named)) < len(named):
        raise BadImage("two arrays stand for the same layer")
    if named:
        return _reduced(dict(named))
    if set(picture.arrays) - {"", "arr_0"} or not picture.arrays:
        raise BadImage(f"no array is named after a layer: {', '.join(LAYERS)}")
    (stack,) = picture.arrays.values()
    stack = stack[None] if stack.ndim == 2 else stack
    if stack.ndim != 3 or not 0 < len(stack) <= MOST_STACKED or stack.shape[0] == stack.shape[1] != stack.shape[2]:
        raise BadImage(f"a stack has up to {MOST_STACKED} layers along its first axis. Or name each in an .npz")
    return _reduced({f"{UNNAMED}{place}": each for place, each in enumerate(stack, start=1)})


def reduce_layer(layer: str, picture: Picture) -> Reduced:
    return _reduced({layer: picture.arrays[""]})


def _reduced(maps: dict[str, np.ndarray]) -> Reduced:
    size, *others = {each.shape for each in maps.values()}
    if others or len(size) != 2 or min(size) < ORTIZ_CELLS:
        raise BadImage(f"the maps must be two-dimensional, of one size, and at least {ORTIZ_CELLS} cells to a side")
    stack = np.array(list(maps.values()), float)
    zeros = (stack == 0).all(axis=0)
    stack[~((stack >= 0) & (stack <= THICKEST_UM))] = np.nan  # devices mark a hole with -1, 999 and the like
    stack[:, ~(stack > 0).any(axis=0)] = np.nan  # or with 0. Beside a layer that was measured, 0 is a total loss
    if not (stack >= THINNEST_UM).any(axis=(1, 2)).all():
        raise BadImage(f"a layer has no value from {THINNEST_UM} to {THICKEST_UM}. Save thicknesses in µm")
    reduced = {SIZE: np.array(size), **dict(zip(maps, shrunk(stack, MOST_CELLS).astype(np.float32), strict=True))}
    return reduced | ({ZEROS: shrunk(zeros.astype(float), MOST_CELLS).astype(np.float32)} if zeros.any() else {})


def reduce_slo(picture: Picture) -> Reduced:
    """Make the image grey, and put it in its own SDs from its own mean, since brightness tells of the device."""
    image = picture.arrays[""].astype(float)
    image = image.mean(axis=2) if image.shape[2:] == (3,) else image
    if image.ndim != 2 or min(image.shape) < ORTIZ_CELLS or not np.isfinite(image).all():
        raise BadImage("the file is not one whole image")
    if not np.ptp(image := shrunk(image, MOST_PIXELS)) > 1e-6:
        raise BadImage("the image is blank")
    return {"": ((image - image.mean()) / image.std()).astype(np.float32)}


MAPS = Image("maps", reduce_layers, ARRAYS, aliases=("thickness_maps", "thickness_map", "maps_path", "map_path"))
LAYER_MAPS = {layer: Image(f"{layer}_map", partial(reduce_layer, layer), (".npy",)) for layer in LAYERS}
SLO = Image("slo", reduce_slo, (*PHOTOGRAPHS, ".npy"), aliases=("ir_slo", "slo_image", "slo_path"))
MIRRORED = Category("left_eye_mirrored", {True: YES, False: NO})

MAP_COLUMNS = frozenset(column.name for column in (MAPS, *LAYER_MAPS.values()))
COLUMNS = (MAPS, *LAYER_MAPS.values(), SLO, MIRRORED)


def mean_column(layer: str) -> str:
    return f"{layer}_map_mean_um"
