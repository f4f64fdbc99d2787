"""Names a model's arrays. Each part of a model keeps its own under a prefix."""

from collections.abc import Mapping

import numpy as np

Arrays = Mapping[str, np.ndarray]


def under(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def prefixed(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}
