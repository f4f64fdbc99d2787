"""Puts a person's visits in order: by date, or else by the visit's number, or else by the years of follow-up.

The three are scales of their own, so they are laid end to end on one line. A scan with none of them comes first.
"""

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.schema.columns import EXAM_DATE, FOLLOW_UP, VISIT
from octdx.schema.rows import to_frame

TIMES = (EXAM_DATE.name, VISIT.name, FOLLOW_UP.name)  # the columns that order visits, by precedence
UNORDERED = 0.0  # the place of a scan that has none of them
_SCALE = 1e7  # wider than any of the three


def visit_order() -> pl.Expr:
    """Give a number that is the same for the scans of one visit, and rises from each of a person's to the next."""
    day, visit, years = (pl.col(name).to_physical().cast(pl.Float64) for name in TIMES)
    return pl.coalesce(day + 3 * _SCALE, visit + 2 * _SCALE, years + _SCALE, UNORDERED)


def scale_of(order: pl.Expr) -> pl.Expr:
    """Tell which scale a place is on. Only on one scale does a later place show that a visit was later."""
    return (order / _SCALE).round()


def visit_order_of(rows: pa.Table) -> np.ndarray:
    return to_frame(rows, TIMES).select(visit_order()).to_series().to_numpy()
