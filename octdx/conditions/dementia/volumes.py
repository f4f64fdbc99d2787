"""Reduces a masked or a segmented volume to a few numbers. Its axes run to the right, the front and the top."""

import numpy as np

from octdx.schema.columns import BadImage, Picture, Reduced

TISSUES = ("csf_mm3", "grey_matter_mm3", "white_matter_mm3")  # labels 1, 2 and 3
SYMMETRIES = ("symmetry_left_right", "symmetry_front_back")
PLANES = ("coronal", "axial")
PIXEL_MM = 2  # finer slices are averaged down to about this
BRAIN_CM3 = (500, 3500)  # wide, since an atlas may enlarge a brain by half
SKETCH, SKETCH_CELLS, SKETCH_MM = "sketch", 12, 16  # a blurred cube around the brain, which shows how it lies
GEOMETRY = (
    "geometry"  # a volume's measures of place, size and contrast, which alignment.py holds against the training's
)
_EDGE_SHARE = 0.01  # of a brain's voxels lie beyond each of its edges, so that coarse voxels do not make them jump
_MOST_CSF = 0.55  # of the three tissues
_MOST_FILLED = 0.9  # of its volume, by a masked brain


def reduce_segmented(picture: Picture) -> Reduced:
    """Count the three tissues' volumes, and measure the outline and the voxels of the whole."""
    values = np.nan_to_num(picture.arrays[""])
    # A scaled file holds 2 as 1.99997.
    counts = [int(np.count_nonzero((values > label - 0.01) & (values < label + 0.01))) for label in range(4)]
    if sum(counts) < values.size:
        raise BadImage("it is no segmentation into 0 (outside), 1 (CSF), 2 (grey matter) and 3 (white matter)")
    if _in_another_order(np.rint(values).astype(np.uint8), counts):
        raise BadImage(
            "its labels do not lie as 1 (CSF), 2 (grey matter) and 3 (white matter) do. Number them so: "
            "in SPM's order, 1 is grey matter, 2 white matter and 3 CSF"
        )
    if not sum(counts[1:]):
        raise BadImage("it holds no tissue")
    voxel_mm3 = _voxel_mm3(picture)
    tissues = {name: np.array(count * voxel_mm3) for name, count in zip(TISSUES, counts[1:], strict=True)}
    return tissues | {GEOMETRY: np.array([*_outline(values > 0.5, picture)[1], np.log(voxel_mm3)])}


def _in_another_order(labels: np.ndarray, counts: list[int]) -> bool:
    """Tell by where the tissues lie, which atrophy does not change: CSF around grey matter, and that around white."""
    faces = np.zeros((4, 4))  # how often each label borders on each other
    for axis in range(3):
        along = np.moveaxis(labels, axis, 0)
        pairs = (4 * along[1:] + along[:-1])[along[1:] != along[:-1]]
        faces += np.bincount(pairs, minlength=16).reshape(4, 4)
    outside, fluid, *_ = (faces + faces.T) / np.maximum(counts, 1)  # for each voxel of each label
    white_is_outer = any(each[3] > 2 * each[2] for each in (outside, outside + fluid))
    # A tight mask leaves only the ventricles' CSF, which lies deep but is small.
    csf_is_deep = outside[2] > 2 * outside[1] and counts[1] > counts[2]
    return bool(white_is_outer or csf_is_deep or counts[1] > _MOST_CSF * sum(counts[1:]))


def reduce_masked(picture: Picture) -> Reduced:
    """Take the symmetries, two slices and a sketch, and measure the brain's outline, place and contrast."""
    assert picture.voxel_mm
    # Some programs write NaN outside the mask, and interpolation leaves values just below zero.
    brain = np.fmax(picture.arrays[""], 0, dtype=np.float32, order="C")
    inside = np.count_nonzero(brain)
    if inside > _MOST_FILLED * brain.size or not BRAIN_CM3[0] < inside * _voxel_mm3(picture) / 1000 < BRAIN_CM3[1]:
        raise BadImage("it is not one brain, {} to {} cm³ in size, with 0 all around it".format(*BRAIN_CM3))
    if not np.isfinite(brain.max()) or len(np.unique(brain[:, :, brain.shape[2] // 2])) <= 4:
        raise BadImage("its values are not the intensities of a scan. Is it a mask or a segmentation?")
    right, front, top = picture.voxel_mm
    brain = _in_brain_units(brain)
    dark, bright = np.quantile(brain[brain > 0], [0.02, 0.95])
    middle, outline = _outline(brain > 0, picture)
    return {
        GEOMETRY: np.array([*outline, *middle, dark / bright]),
        SYMMETRIES[0]: _symmetry(brain, brain[::-1]),
        SYMMETRIES[1]: _symmetry(brain, brain[:, ::-1]),
        "coronal": pixels_of(brain[:, brain.shape[1] // 2], (right, top)),
        "axial": pixels_of(brain[:, :, brain.shape[2] // 2], (right, front)),
        SKETCH: _sketch(brain, picture.voxel_mm),
        "grid": np.round([*brain.shape, right, front, top], 3),
        "assumed": np.array(picture.orientation_assumed),
    }


def pixels_of(plane: np.ndarray, mm: tuple[float, float]) -> np.ndarray:
    """Average a slice down to about PIXEL_MM, and return it as one row."""
    steps = [max(1, int(PIXEL_MM / round(size, 3))) for size in mm]
    rows, columns = (length // step for length, step in zip(plane.shape, steps, strict=True))
    blocks = _in_brain_units(plane)[: rows * steps[0], : columns * steps[1]].reshape(rows, steps[0], columns, steps[1])
    return np.asarray(blocks.mean(axis=(1, 3)), np.float32).ravel()


def _outline(inside: np.ndarray, picture: Picture) -> tuple[list[float], list[float]]:
    """Return a brain's middle in mm from the volume's, and its log size, three log widths and flattest side.

    A side's flatness is the area of its outermost slice, as a share of the largest slice's.
    """
    assert picture.voxel_mm
    middle, widths, flatness = [], [], 0.0
    for others, mm in zip(((1, 2), (0, 2), (0, 1)), picture.voxel_mm, strict=True):
        areas = np.count_nonzero(inside, axis=others)
        below = np.append(0, areas.cumsum()) / areas.sum()
        start, half, end = np.interp([_EDGE_SHARE, 0.5, 1 - _EDGE_SHARE], below, np.arange(len(below))) * mm
        middle.append(half - len(areas) * mm / 2)
        widths.append(end - start)
        flatness = max(flatness, areas[np.flatnonzero(areas)[[0, -1]]].max() / areas.max())
    return middle, [*np.log([np.count_nonzero(inside) * _voxel_mm3(picture), *widths]), flatness]


def _sketch(brain: np.ndarray, voxel_mm: tuple[float, ...]) -> np.ndarray:
    """Blur a cube around the brain's centre of mass, and return it as one row."""
    cells = np.arange(SKETCH_CELLS)[:, None] - (SKETCH_CELLS - 1) / 2
    for mm in voxel_mm:  # each turn shrinks the first axis, and puts it last
        places = np.arange(len(brain)) * mm / SKETCH_MM
        places -= np.average(places, weights=brain.sum(axis=(1, 2)))
        shares = (1 - np.abs(places - cells)).clip(0) * mm / SKETCH_MM
        brain = np.einsum("ijk,ci->jkc", brain, shares.astype(np.float32), optimize=True)
    return brain.ravel()


def _in_brain_units(values: np.ndarray) -> np.ndarray:
    """Scale to a mean of 1 inside the brain, since a scanner's own units are arbitrary."""
    if not (inside := np.count_nonzero(values)):
        raise BadImage("the brain is not in the middle of the volume")
    return np.asarray(values / np.float32(values.sum(dtype=np.float64) / inside))


def _symmetry(brain: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """Compute the paper's equation 1, averaged over the axial slices that hold any brain."""
    products, sums = (each.sum(axis=(0, 1), dtype=np.float64) for each in (brain * mirrored, brain))
    return np.array(np.mean(products[sums > 0] / sums[sums > 0]))


def _voxel_mm3(picture: Picture) -> float:
    assert picture.voxel_mm
    return float(np.prod(picture.voxel_mm))
