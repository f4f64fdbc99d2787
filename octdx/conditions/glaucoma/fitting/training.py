"""The usable training scans as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from octdx.conditions.glaucoma import covariates
from octdx.conditions.glaucoma.geometry import CLOCK_HOURS, PROFILE
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.readings import read_thickness
from octdx.errors import ConfigurationError, OctdxError
from octdx.learning.covariates import Values
from octdx.learning.examples import person_numbers
from octdx.schema.scans import Scans, days_of

FEWEST_PEOPLE = 20  # the 5th centile of fewer is below their thinnest eye
# Sectors and quadrants carry their side in their names.
_UNMIRROR = {
    PROFILE: "Export both eyes' profiles in the order temporal, superior, nasal, inferior.",
    CLOCK_HOURS: 'If hour 3 is nasal in both eyes, add to the layout: constants = { clock_convention = "right_eye" }. '
    "If it is there already, remove it.",
}


@dataclass(frozen=True, repr=False)
class Eyes:
    """Sorted by person, visit and eye."""

    curves: np.ndarray
    values: Values
    label: np.ndarray  # 0, 1 or NaN
    person: np.ndarray
    day: np.ndarray
    is_left: np.ndarray

    @classmethod
    def of(cls, batches: Sequence[Scans], order: np.ndarray, protocol: Protocol) -> "Eyes":
        table = pa.concat_tables(scans.table for scans in batches).take(order)
        by_batch = [covariates.values_of(scans) for scans in batches]
        eyes = cls(
            np.concatenate([read_thickness(scans, protocol).curves for scans in batches])[order],
            {name: np.concatenate([each[name] for each in by_batch])[order] for name in covariates.NAMES},
            table["label"].to_numpy().astype(float),
            person_numbers(table),
            days_of(table["exam_date"]),
            table["eye"].to_numpy() == "OS",
        )
        if protocol.form in _UNMIRROR and _are_mirrored(eyes.curves, eyes.is_left):
            raise ConfigurationError(
                "Left eyes look like mirror images of right eyes, with temporal and nasal swapped. "
                + _UNMIRROR[protocol.form]
            )
        return eyes

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: np.ndarray | slice) -> "Eyes":
        values = {name: column[rows] for name, column in self.values.items()}
        curves = np.ascontiguousarray(self.curves[rows])
        return Eyes(curves, values, self.label[rows], self.person[rows], self.day[rows], self.is_left[rows])

    @property
    def people(self) -> int:
        return len(np.unique(self.person))

    def at_most(self, count: int) -> "Eyes":
        """An even sample, for the steps that more eyes would only slow down."""
        return self[np.linspace(0, len(self) - 1, count).astype(int)] if len(self) > count else self

    def require_people(self, fewest: int, of_whom: str, advice: str) -> None:
        if self.people < fewest:
            raise OctdxError(
                f"This needs usable scans {of_whom} from at least {fewest} people, "
                f"and there are {self.people}. {advice}"
            )


def _are_mirrored(curves: np.ndarray, is_left: np.ndarray) -> bool:
    fewer = min(is_left.sum(), (~is_left).sum())
    if fewer < FEWEST_PEOPLE:
        return False
    right, left = curves[~is_left].mean(axis=0), curves[is_left].mean(axis=0)
    swapped = left[(len(left) // 2 - np.arange(len(left))) % len(left)]
    by_chance = max(2, 2 * curves[::10].std(axis=0).mean() / np.sqrt(fewer))
    return bool(np.abs(right - left).mean() > max(2 * np.abs(right - swapped).mean(), by_chance))
