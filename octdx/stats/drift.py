"""How far each site's results lie from the training controls, month by month, and since when they have moved."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.schema.scans import UNDATED, days_of
from octdx.stats.reference import Quantity, Reference, Values

# A shift must be large, since at a big site any is significant, and significant, since at a small one any is chance.
LEAST_SHIFT_SD = 0.3
LEAST_Z, LEAST_ONSET_Z = 4.0, 4.5  # high, for hundreds of tests a night; an onset is also the best of many days
FEWEST_VISITS = 10


class Sums(NamedTuple):
    """Of one quantity in SDs, for each group of results."""

    n: np.ndarray
    visits: np.ndarray
    total: np.ndarray
    squares: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(self.total / self.n)

    @property
    def variance_of_mean(self) -> np.ndarray:
        """As if a visit's eyes were one. A few extreme eyes widen it, and so cannot pass for a shift."""
        variance = np.maximum(self.squares / self.n - self.mean**2, 1) / self.visits
        return np.where(self.visits > FEWEST_VISITS - 0.5, variance, np.inf)

    def differ_from(self, reference: Reference) -> np.ndarray:
        error = np.sqrt(self.variance_of_mean + 1 / reference.people)
        return np.asarray(np.abs(self.mean) >= np.maximum(LEAST_SHIFT_SD, LEAST_Z * error))


class Days:
    """Results grouped by site and exam day, in that order. A site's undated results come first."""

    def __init__(self, site: pa.ChunkedArray, dates: pa.ChunkedArray, person: np.ndarray) -> None:
        self.sites, day = pc.unique(site).sort(), days_of(dates)
        keys = pa.array((pc.index_in(site, self.sites).to_numpy().astype(np.int64) << 32) + day - UNDATED)
        distinct = pc.unique(keys).sort()
        self.of_row = pc.index_in(keys, distinct).to_numpy().astype(np.intp)
        self.site, self.day = distinct.to_numpy() >> 32, (distinct.to_numpy() & 0xFFFFFFFF) + UNDATED
        self.month = self.day.astype("M8[D]").astype("M8[M]")
        self.month_starts = np.flatnonzero(_changes(self.site) | _changes(self.month.astype(np.int64)))
        self._n = np.bincount(self.of_row)
        self._visits = np.bincount(self.of_row, _changes(person) | _changes(day))

    def sums(self, reference: Reference, batches: Iterable[Values]) -> Iterator[tuple[Quantity, np.ndarray]]:
        """For each quantity, (the fields of Sums, days). `batches` are the results, in order."""
        totals: dict[Quantity, np.ndarray] = defaultdict(lambda: np.zeros((len(self.day), 3)))
        done = 0
        for values in batches:
            for quantity, departures in reference.departures(values):
                _add_up(departures / quantity.sd, self.of_row[done:], totals[quantity])
            done += len(departures)
        for quantity, each in totals.items():
            n, total, squares = each.T
            yield quantity, np.stack([n, self._visits * n / self._n, total, squares])


@numba.njit(cache=True, nogil=True)
def _add_up(values: np.ndarray, days: np.ndarray, totals: np.ndarray) -> None:
    for row, value in enumerate(values):
        if not np.isnan(value):
            totals[days[row], 0] += 1
            totals[days[row], 1] += value
            totals[days[row], 2] += value * value


def drift(reference: Reference, days: Days, batches: Iterable[Values]) -> pa.Table:
    """The rows of the `drift` table. There must be some results."""
    starts, tables = days.month_starts, []
    undated = days.day[starts] == UNDATED
    keys = {
        "site": days.sites.take(days.site[starts]),
        "month": pa.array(days.month[starts].astype(str), pa.string(), mask=undated),
    }
    for (name, kind, sd), by_day in days.sums(reference, batches):
        with np.errstate(divide="ignore", invalid="ignore"):
            months = Sums(*np.add.reduceat(by_day, starts, axis=1))
            shift, differs = months.mean, months.differ_from(reference)
            onset, change = (each[days.site[starts]] for each in _onsets(reference, days, by_day))
        moved = (onset >= 0) & (days.month[starts] >= days.month[onset])
        columns = {
            "quantity": pa.repeat(name, len(starts)),
            "kind": pa.repeat(kind, len(starts)),
            "n": months.n.astype(np.int64),
            "difference": shift * sd,
            "shift": shift,
            "drifted": moved | differs,
            "since": pa.array(days.day[onset].astype(np.int32), pa.date32(), mask=~moved),
            "change": pa.array(change * sd, mask=~moved),
        }
        tables.append(pa.table(keys | columns).filter(months.n > 0))
    return pa.concat_tables(tables)


def _onsets(reference: Reference, days: Days, by_day: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each site, the day since which it has most clearly moved (or -1), and how far.

    A month's mean would hide a device that broke last night among the days before.
    """
    before = np.pad(np.cumsum(by_day * (days.day != UNDATED), axis=1), ((0, 0), (1, 0)))
    firsts, at = np.flatnonzero(_changes(days.site)), np.arange(len(days.site))
    first, end = firsts[days.site], np.append(firsts[1:], len(at))[days.site]
    earlier, later = Sums(*(before[:, at] - before[:, first])), Sums(*(before[:, end] - before[:, at]))
    change = later.mean - earlier.mean
    z = np.abs(change) / np.sqrt(earlier.variance_of_mean + later.variance_of_mean)
    # A change that the site's last month no longer shows has been put right.
    last_month = np.maximum(at, days.month_starts[np.searchsorted(days.month_starts, end) - 1])
    lasts = (Sums(*(before[:, end] - before[:, last_month])).mean - earlier.mean) / change > 0.5
    counts = lasts & (z >= LEAST_ONSET_Z) & (np.abs(change) >= LEAST_SHIFT_SD)
    is_repair = earlier.differ_from(reference) & (np.abs(later.mean) < LEAST_SHIFT_SD)
    z = np.where(counts & ~is_repair, z, 0)
    best = np.lexsort((-z, days.site))[firsts]
    return np.where(z[best] > 0, best, -1), change[best]


def _changes(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])
