"""Places millions of values among a sorted few."""

import numpy as np

from octdx.compiling import compiled

_AT_ONCE = 256


@compiled()
def count_below(steps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Count the steps below each value, as `np.searchsorted` does. The steps must hold no NaN.

    It is several times faster, because many values take each step together and so no branch is mispredicted.
    """
    counts = np.zeros(len(values), np.uint32)
    for start in range(0, len(values), _AT_ONCE):
        some, below, left = values[start : start + _AT_ONCE], counts[start : start + _AT_ONCE], len(steps)
        while left:
            half = (left + 1) // 2
            for at in range(len(some)):
                below[at] += half * (not steps[np.uint64(below[at] + half - 1)] >= some[at])
            left -= half
    return counts
