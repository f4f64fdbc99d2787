"""Gives simulated cohorts their ids, sites, dates and imperfections, one file at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

SITES = ("Eastfield", "Northgate", "Southbank", "Westbrook")
FIRST_EXAM_DATE = np.datetime64("2025-01-01")
DAY = np.timedelta64(1, "D")
STUDY_DAYS = 730
PEOPLE_PER_FILE = 50_000

# Columns for so many people: (people,) for a person's own, and (people, 2) for the right and left eye's.
Examine = Callable[[np.random.Generator, int], Mapping[str, np.ndarray]]


class Imperfections(NamedTuple):
    """Plants in a simulated study what real controls hold. The default plants nothing."""

    undiagnosed: float = 0  # the share of the people labelled 0 who have the disease
    failed: float = 0  # the share of the scans labelled 0 whose measurements are all far off

    def plant(self, table: pa.Table, measurements: Sequence[str], seed: int) -> pa.Table:
        """Return the table with some cases labelled 0, and some controls' `measurements` spoiled."""
        if not any(self):
            return table
        label, gains = self.draw(table["person_id"].to_numpy(), table["label"].to_numpy(), seed)
        changed = {"label": label}
        noise = np.random.default_rng([seed, 2]).lognormal(0, 0.1, (len(measurements), len(label)))
        for name, own in zip(measurements, noise, strict=True):
            if name in table.column_names:
                changed[name] = np.where(gains == 1, 1, gains * own) * table[name].to_numpy()
        return pa.table({name: changed.get(name, table[name]) for name in table.column_names})

    def draw(self, person: np.ndarray, label: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each scan's label as recorded, and the factor by which it is off. Failed scans mostly read too low."""
        rng = np.random.default_rng([seed, 1])  # of its own, so that the people stay as they were
        cases, controls = np.unique(person[label > 0]), len(np.unique(person[label == 0]))
        chance = self.undiagnosed / (1 - self.undiagnosed) * controls / max(len(cases), 1)
        label = np.where(np.isin(person, cases[rng.random(len(cases)) < chance]), 0, label).astype(label.dtype)
        has_failed = (label == 0) & (rng.random(len(label)) < self.failed)
        gains = rng.uniform(0.3, 0.7, len(label)) + (rng.random(len(label)) < 0.25)
        return label, np.where(has_failed, gains, 1)


NO_IMPERFECTIONS = Imperfections()


def person_ids(seed: int, first: int, people: int) -> list[str]:
    return [f"S{seed}-{first + number:07d}" for number in range(1, people + 1)]


def simulate_visits(people: int, seed: int) -> Iterator[tuple[np.random.Generator, dict[str, np.ndarray]]]:
    """Yield for each file the generator to go on with, and one visit of each of its people."""
    for first in range(0, people, PEOPLE_PER_FILE):
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(first,)))
        count = min(PEOPLE_PER_FILE, people - first)
        columns = {
            "person_id": np.array(person_ids(seed, first, count)),
            "exam_date": FIRST_EXAM_DATE + DAY * rng.integers(STUDY_DAYS, size=count),
            "site": rng.choice(SITES, count),
        }
        yield rng, columns


def simulate_both_eyes(people: int, seed: int, examine: Examine) -> Iterator[pa.Table]:
    """Yield tables with a row for each person's right eye, and then one for the left."""
    for rng, visits in simulate_visits(people, seed):
        count = len(ids := visits.pop("person_id"))
        columns = {"person_id": ids, "eye": np.tile(["OD", "OS"], (count, 1)), **visits, **examine(rng, count)}
        yield pa.table({name: each.ravel() if each.ndim == 2 else each.repeat(2) for name, each in columns.items()})
