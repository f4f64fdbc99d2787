"""The usable training scans as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from octdx.conditions.glaucoma import covariates
from octdx.conditions.glaucoma.geometry import CLOCK_HOURS
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.readings import read_thickness
from octdx.errors import ConfigurationError, OctdxError
from octdx.schema.scans import Scans

FEWEST_PEOPLE = 20  # the 5th centile of fewer is below their thinnest eye


@dataclass(frozen=True, repr=False)
class Eyes:
    """Sorted by person, visit and eye."""

    curves: np.ndarray
    values: covariates.Values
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
            table["person_id"].combine_chunks().dictionary_encode().indices.to_numpy(),
            table["exam_date"].cast(pa.int32()).fill_null(-(2**30)).to_numpy(),
            table["eye"].to_numpy() == "OS",
        )
        if protocol.form == CLOCK_HOURS:
            _check_mirroring(eyes.curves, eyes.is_left)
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


def _check_mirroring(curves: np.ndarray, is_left: np.ndarray) -> None:
    """Devices number a left eye's hours in two ways, and the wrong one swaps its temporal and nasal sides."""
    if min(is_left.sum(), (~is_left).sum()) < FEWEST_PEOPLE:
        return
    right, left = curves[~is_left].mean(axis=0), curves[is_left].mean(axis=0)
    swapped = left[(len(left) // 2 - np.arange(len(left))) % len(left)]
    if np.abs(right - left).mean() > 2 * np.abs(right - swapped).mean():
        raise ConfigurationError(
            "Left eyes look like mirror images of right eyes, so their clock hours were read the wrong way round. "
            'If hour 3 is nasal in both eyes, add to the layout: constants = { clock_convention = "right_eye" }. '
            "If it is there already, remove it."
        )
