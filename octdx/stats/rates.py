"""A stratum's flag rates: for each result and each person, crude and standardised."""

from collections.abc import Sequence
from typing import NamedTuple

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


def renumbered(person: np.ndarray) -> np.ndarray:
    """Ascending numbers, closed up to run from 0."""
    return np.cumsum(np.diff(person, prepend=person[:1]) > 0)


def rates(people: np.ndarray, flags: np.ndarray, standard: Standard | None) -> dict[str, float]:
    """`people` ascends from 0, and a person's last row is their latest. They count as flagged if any row is."""
    any_flag = np.bincount(people, flags) > 0
    found: dict[str, float] = {"n_flagged": int(flags.sum()), "n_people_flagged": int(any_flag.sum())}
    if len(flags):
        share = float(any_flag.mean())
        found |= _rate("flagged_rate", float(flags.mean()), *proportion_interval(flags, people))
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
