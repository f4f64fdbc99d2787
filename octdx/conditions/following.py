"""What a model's measurements must say of themselves to be followed from visit to visit."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

EVERYWHERE = "diffuse"


class Shape(NamedTuple):
    """One way in which disease changes the measurements."""

    place: str  # where the loss lies
    share: float  # how common it is, against the other shapes
    change: np.ndarray  # of each measurement, in proportion


class Panel(NamedTuple):
    """Measurements that are followed together. A series is followed in the first panel that its scans fill."""

    name: str
    columns: Sequence[str]  # of the measured scans
    measure: str  # whose slope is published
    weights: np.ndarray  # that make it of the columns
    shapes: Sequence[Shape]
    in_noise_sds: bool = False  # whether the shapes are in SDs of the noise, as columns with different units need
    logarithmic: bool = False  # for measurements whose noise grows with them
    floor: float | None = None  # the measure cannot fall much below this
    # For controls that lack a column: the columns whose mean stands in for it.
    stand_ins: Mapping[str, Sequence[str]] = {}


def panels_of(
    choices: Iterable[Sequence[str]], directions: Mapping[str, int], logarithmic: bool = False
) -> list[Panel]:
    """Make a panel of each choice of columns. Its first is the measure, and disease moves one or all of them."""
    panels = []
    for columns in dict.fromkeys(tuple(dict.fromkeys(each)) for each in choices if each):
        alone = np.diag([float(directions[name]) for name in columns])
        shapes = [Shape(name, 1 / len(columns), change) for name, change in zip(columns, alone, strict=True)]
        shapes += [Shape(EVERYWHERE, 2, alone.sum(axis=0))] * (len(columns) > 1)
        panels.append(Panel("+".join(columns), columns, columns[0], np.abs(alone[0]), shapes, True, logarithmic))
    return panels


def has_note(code: str) -> pl.Expr:
    return pl.col("notes").cast(pl.String).str.contains(code, literal=True).fill_null(False)
