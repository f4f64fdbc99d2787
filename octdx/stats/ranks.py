"""Searching and sorting, for millions of values with few places to go to."""

import numba
import numpy as np

_AT_ONCE = 256


@numba.njit(cache=True, nogil=True)
def count_below(steps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """As `np.searchsorted` in steps without NaN. Many values take each step together, so no branch is mispredicted."""
    counts = np.zeros(len(values), np.uint32)
    for start in range(0, len(values), _AT_ONCE):
        some, below, left = values[start : start + _AT_ONCE], counts[start : start + _AT_ONCE], len(steps)
        while left:
            half = (left + 1) // 2
            for at in range(len(some)):
                below[at] += half * (not steps[np.uint64(below[at] + half - 1)] >= some[at])
            left -= half
    return counts


def rows_by_code(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """The ascending positions that hold each code, from 0 up to `count`."""
    codes = codes.astype(np.intp)
    sizes = np.bincount(codes, minlength=count)
    starts = np.cumsum(sizes) - sizes
    return np.split(_counting_sort(codes, starts.copy()), starts[1:])


@numba.njit(cache=True, nogil=True)
def _counting_sort(codes: np.ndarray, next_place: np.ndarray) -> np.ndarray:
    order = np.empty(len(codes), np.intp)
    for row, code in enumerate(codes):
        order[next_place[code]] = row
        next_place[code] += 1
    return order
