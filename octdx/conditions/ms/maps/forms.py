"""Turns the files of scans into arrays of one form, with left eyes mirrored."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from octdx.conditions.ms.maps.columns import MAP_COLUMNS, MIRRORED, MOST_CELLS, SIZE, SLO, UNNAMED, ZEROS
from octdx.schema.columns import Reduced
from octdx.schema.scans import BAD_IMAGE, MISSING_VALUE, Scans

Form = tuple[tuple[str, ...], tuple[int, ...]]  # the layers, and the rows and columns in the file


def maps_of(scans: Scans, form: Form) -> np.ndarray:
    """Return (scans, layers, rows, columns), all as right eyes. Other forms are rejected, and are NaN."""
    layers, size = form
    maps = np.full((len(scans), len(layers), *np.minimum(size, MOST_CELLS)), np.nan, np.float32)
    details, usable = np.full(len(scans), "", object), scans.rejections.usable
    for row, files in enumerate(_files_of(scans)):
        details[row] = _why_rejected(files, form)
        if not details[row] and usable[row]:
            held = _joined(files)
            maps[row] = [held[layer] for layer in layers]
    scans.rejections.add(np.array([not files for files in _files_of(scans)], bool), MISSING_VALUE, "no map is named")
    for detail in sorted(set(details) - {""}):
        scans.rejections.add(details == detail, BAD_IMAGE, detail)
    return _as_right_eyes(scans, maps)


def slo_images(scans: Scans, size: Sequence[int]) -> np.ndarray:
    """Return (scans, 1, rows, columns), all as right eyes, with NaN for a scan that has none of this size."""
    images = np.full((len(scans), 1, *size), np.nan, np.float32)
    for row, file in enumerate(scans.images.get(SLO.name, ())):
        if file and file[""].shape == tuple(size):
            images[row] = file[""]
    return _as_right_eyes(scans, images)


def commonest_form(batches: Sequence[Scans]) -> Form | None:
    forms = Counter(
        (tuple(sorted(_layers_in(files))), tuple(files[0][SIZE].tolist()))
        for scans in batches
        for files, usable in zip(_files_of(scans), scans.rejections.usable, strict=True)
        if files and usable
    )
    return max(sorted(forms), key=forms.__getitem__, default=None)


def _files_of(scans: Scans) -> list[list[Reduced]]:
    columns = [files for name, files in scans.images.items() if name in MAP_COLUMNS]
    return [[file for files in columns if (file := files[row])] for row in range(len(scans))]


def _layers_in(files: Sequence[Reduced]) -> list[str]:
    return [layer for file in files for layer in file if layer not in (SIZE, ZEROS)]


def _joined(files: Sequence[Reduced]) -> Reduced:
    """Join a scan's files. Zeros that were taken for holes are put back where another file has tissue."""
    held = {layer: file[layer] for file in files for layer in _layers_in([file])}
    for file in (file for file in files if ZEROS in file):
        holes = np.min([each.get(ZEROS, 0 * file[ZEROS]) for each in files], axis=0)
        lost, tissue = (file[ZEROS] > holes) & (holes < 0.5), (1 - file[ZEROS]) / (1 - holes).clip(0.5)
        held |= {
            layer: np.where(lost, np.nan_to_num(held[layer]) * tissue, held[layer]) for layer in _layers_in([file])
        }
    return held


def _why_rejected(files: Sequence[Reduced], form: Form) -> str:
    (layers, size), found = form, _layers_in(files)
    if len(set(found)) < len(found):
        return "two files hold the same layer"
    # One more layer in a stack could be anywhere in it.
    if set(layers) - set(found) or (is_stack(layers) and set(found) - set(layers)):
        return f"the model's maps have the layers {', '.join(layers)}, and these do not"
    if any(tuple(file[SIZE]) != size for file in files):
        return f"the model's maps have {size[0]} rows and {size[1]} columns, and another size may be another field"
    return ""


def is_stack(layers: Sequence[str]) -> bool:
    return any(layer.startswith(UNNAMED) for layer in layers)


def said_mirrored(scans: Scans) -> np.ndarray:
    return np.asarray(scans.equals("eye", "OS") & scans.equals(MIRRORED.name, True))


def _as_right_eyes(scans: Scans, images: np.ndarray) -> np.ndarray:
    """Mirror the left eyes. Nothing is mirrored anywhere else."""
    left = scans.equals("eye", "OS") & ~said_mirrored(scans)
    images[left] = images[left, ..., ::-1]
    return images
