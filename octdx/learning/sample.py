"""The people whom a model learns from, when its input has more than it needs.

Each person has a lot: a draw from 0 to 1, and the chance that people like them were given. They are in the sample if
the draw is below the chance. Rare people get a higher chance, so the sample as a whole is not like the population.
Whatever must be, such as the controls that set a threshold, is first thinned by `is_even`.
"""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.schema.rows import to_frame


class SampleSize(TypedDict):
    """The people and usable scans of a sample, and of the input that it was drawn from."""

    people: int
    scans: int
    of_people: int
    of_scans: int


@dataclass(frozen=True, repr=False)
class Sample:
    people: pl.DataFrame  # person_id, draw and chance
    size: SampleSize


def lots_of(rows: pa.Table, sample: Sample | None) -> np.ndarray:
    """Return each row's draw and chance: (rows, 2). Without a sample, everybody was sure to be taken."""
    if sample is None:
        return np.tile([0.0, 1.0], (len(rows), 1))
    lots = to_frame(rows, ["person_id"]).join(sample.people, "person_id", "left", maintain_order="left")
    return lots.select("draw", "chance").to_numpy()


def is_even(lots: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
    """Mark those among some rows that would have been drawn if all of them had had the lowest one's chance."""
    draw, chance = lots.T
    return np.asarray(among & (draw < chance.min(initial=1, where=among)))
