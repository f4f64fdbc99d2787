"""What simulated cohorts share: ids, sites and dates, and being made a file at a time."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa

SITES = ("Eastfield", "Northgate", "Southbank", "Westbrook")
FIRST_EXAM_DATE = np.datetime64("2025-01-01")
STUDY_DAYS = 730
PEOPLE_PER_FILE = 50_000

# Columns for so many people: (people,) for a person's own, and (people, 2) for the right and left eye's.
Examine = Callable[[np.random.Generator, int], Mapping[str, np.ndarray]]


def person_ids(seed: int, first: int, people: int) -> list[str]:
    return [f"S{seed}-{first + number:07d}" for number in range(1, people + 1)]


def simulate_visits(people: int, seed: int) -> Iterator[tuple[np.random.Generator, dict[str, np.ndarray]]]:
    """For each file: one visit of each of its people, and the generator to go on with."""
    for first in range(0, people, PEOPLE_PER_FILE):
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(first,)))
        count = min(PEOPLE_PER_FILE, people - first)
        columns = {
            "person_id": np.array(person_ids(seed, first, count)),
            "exam_date": FIRST_EXAM_DATE + rng.integers(STUDY_DAYS, size=count),
            "site": rng.choice(SITES, count),
        }
        yield rng, columns


def simulate_both_eyes(people: int, seed: int, examine: Examine) -> Iterator[pa.Table]:
    """A row for the right eye, then one for the left."""
    for rng, visits in simulate_visits(people, seed):
        count = len(ids := visits.pop("person_id"))
        columns = {"person_id": ids, "eye": np.tile(["OD", "OS"], (count, 1)), **visits, **examine(rng, count)}
        yield pa.table({name: each.ravel() if each.ndim == 2 else each.repeat(2) for name, each in columns.items()})
