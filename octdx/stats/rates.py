"""A stratum's flag rates: for each result and each person, crude and standardised."""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np

from octdx.stats.intervals import proportion_interval, wilson_interval


class Cell(NamedTuple):
    """One age group of a standard population: from `low` years up to but without `high`."""

    low: float
    high: float
    sex: str | None  # None for both
    population: float


class Standard(NamedTuple):
    cell: np.ndarray  # of each result; -1 for none
    weights: np.ndarray  # of each cell; they add up to 1

    @classmethod
    def of(cls, cells: Sequence[Cell], age: np.ndarray, sexes: dict[str, np.ndarray]) -> "Standard":
        of_row = np.full(len(age), -1, np.int16)
        for place, cell in enumerate(cells):
            of_row[(age >= cell.low) & (age < cell.high) & (sexes[cell.sex] if cell.sex else True)] = place
        sizes = np.array([cell.population for cell in cells], float)
        return cls(of_row, sizes / sizes.sum())

    def take(self, rows: np.ndarray) -> "Standard":
        return self._replace(cell=self.cell[rows])


@numba.njit(cache=True, nogil=True)
def renumbered(person: np.ndarray) -> np.ndarray:
    """Ascending numbers, closed up to run from 0."""
    people, number = np.zeros(len(person), np.intp), 0
    for row in range(1, len(person)):
        number += person[row] > person[row - 1]
        people[row] = number
    return people


def rates(people: np.ndarray, flags: np.ndarray, standard: Standard | None) -> dict[str, float]:
    """`people` ascends from 0, and a person's last row is their latest. They count as flagged if any row is."""
    any_flag = np.zeros(people[-1] + 1 if len(people) else 0, bool)
    any_flag[people[flags]] = True
    flagged, people_flagged = int(np.count_nonzero(flags)), int(np.count_nonzero(any_flag))
    found: dict[str, float] = {"n_flagged": flagged, "n_people_flagged": people_flagged}
    if len(flags):
        share = people_flagged / len(any_flag)
        found |= _rate("flagged_rate", flagged / len(flags), *proportion_interval(flags, people))
        found |= _rate("people_flagged_rate", share, *wilson_interval(share, len(any_flag)))
    if len(flags) and standard:
        latest = np.flatnonzero(np.diff(people, append=-1))
        found["n_standardised"] = int((standard.cell >= 0).sum())
        found |= _standardised("standardised_rate", flags, people, standard)
        found |= _standardised("people_standardised_rate", any_flag, people[latest], standard.take(latest))
    return found


def _standardised(name: str, events: np.ndarray, people: np.ndarray, standard: Standard) -> dict[str, float]:
    """Direct standardisation. Nothing if a cell is empty: leaving it out would be another standard."""
    inside = standard.cell >= 0
    cell, events = standard.cell[inside], events[inside]
    sizes = np.bincount(cell, minlength=len(standard.weights))
    if not sizes.all():
        return {}
    weights = (standard.weights / sizes)[cell]
    rate, expected = float(weights @ events), (np.bincount(cell, events) / sizes)[cell]
    return _rate(name, rate, *proportion_interval(events, renumbered(people[inside]), weights, expected))


def _rate(name: str, rate: float, low: float, high: float) -> dict[str, float]:
    return {name: rate, f"{name}_low": low, f"{name}_high": high}
