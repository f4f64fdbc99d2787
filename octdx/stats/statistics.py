"""The figures of a cohort's strata."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Row = dict[str, Any]  # of a table, without the figures that are undefined


class Curve(NamedTuple):
    variant: str
    name: str
    auroc: float
    sensitivity: np.ndarray  # at ROC_STEPS, from rounded counts


@dataclass(frozen=True, repr=False)
class Statistics:
    strata: list[Row]
    performance: list[Row]
    curves: list[Curve]
    warnings: list[str]
