"""Averages and fills maps, whose last two axes are rows and columns."""

import numpy as np
lazy from scipy.ndimage import distance_transform_edt

PATCHES = 8  # to a side


def averaged_to(maps: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Make each new cell the mean of the area that it covers, so mirroring before or after gives the same."""
    if maps.shape[-2:] == (rows, columns):
        return maps
    return np.asarray(_shares(rows, maps.shape[-2]) @ maps @ _shares(columns, maps.shape[-1]).T)


def _shares(new: int, old: int) -> np.ndarray:
    edges = np.linspace(0, old, new + 1)[:, None]
    return np.asarray(np.diff((edges - np.arange(old)).clip(0, 1), axis=0) * new / old)


def patches_of(maps: np.ndarray) -> np.ndarray:
    """Return the means of 8 × 8 patches, along one last axis."""
    return averaged_to(maps, PATCHES, PATCHES).reshape(*maps.shape[:-2], PATCHES**2)


def shrunk(maps: np.ndarray, longest: int) -> np.ndarray:
    """Average down to `longest` cells a side. A new cell is a hole (NaN) if most of its area was."""
    size, known = np.minimum(maps.shape[-2:], longest), ~np.isnan(maps)
    covered = averaged_to(known.astype(float), *size)
    return np.asarray(averaged_to(np.where(known, maps, 0), *size) / np.where(covered >= 0.5, covered, np.nan))


def fill_holes(maps: np.ndarray) -> None:
    """Fill each hole from the same map's nearest cell. Filling from healthy people would hide a loss."""
    for each in map(tuple, np.argwhere(np.isnan(maps).any(axis=(-2, -1)))):
        nearest = distance_transform_edt(np.isnan(maps[each]), return_distances=False, return_indices=True)
        maps[each] = maps[each][tuple(nearest)]
