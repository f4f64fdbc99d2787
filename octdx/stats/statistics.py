"""All that is computed over a whole cohort."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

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
    drift: pa.Table
    curves: list[Curve]
    warnings: list[str]
