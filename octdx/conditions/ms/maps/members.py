"""A model keeps the network of each person-wise fold, and averages them.

A network trained anew on everyone would have a scale of its own, which no held-out control had ever measured.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from octdx.conditions.ms.maps.preparation import Preparation
from octdx.learning.arrays import Arrays, prefixed, under
from octdx.learning.validation import FOLDS
from octdx.learning.weights import WEIGHTS, Weights


class Member(NamedTuple):
    preparation: Preparation
    weights: Weights


def store_members(name: str, members: Sequence[Member]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for fold, (preparation, weights) in enumerate(members):
        arrays |= prefixed(f"{name}.{fold}.", preparation._asdict()) | prefixed(f"{WEIGHTS}{name}.{fold}.", weights)
    return arrays


def restore_members(name: str, arrays: Arrays) -> list[Member]:
    """Empty if the model has no such network."""
    return [
        Member(Preparation(**own), under(f"{WEIGHTS}{name}.{fold}.", arrays))
        for fold in range(FOLDS)
        if (own := under(f"{name}.{fold}.", arrays))
    ]
