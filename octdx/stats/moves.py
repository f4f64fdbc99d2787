"""Finds a site whose newly arrived scans measure differently from its earlier ones.

A faulty device moves every eye alike, so the spread stays as it was. More patients among those who are scanned move the
mean too, but they widen the spread, and that is how the two are told apart.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from octdx.schema.arrival import ARRIVAL
from octdx.stats.drift import Sums, sum_columns
from octdx.stats.reference import Reference

LEAST_SHIFT_SD, LEAST_Z = 0.5, 5.0
FEWEST_VISITS = 20  # before the move, and after it
MOST_WIDENING = 0.1  # of the variances, as a share of the squared shifts


class Shift(NamedTuple):
    """The measurement that has moved furthest."""

    since: int  # the first delivery that shows it
    measurement: str
    change: float  # in its own unit


class SiteSums:
    """One site's sums of each measurement, delivery by delivery."""

    def __init__(self, reference: Reference, sums: pl.DataFrame) -> None:
        self._quantities = [each for each in reference.quantities if each.kind == "measurement"]
        self._means_in_sds = np.array(
            [reference.measurements[each.name]["mean"] / each.sd for each in self._quantities]
        )
        self.arrivals = sums[ARRIVAL.name].to_numpy()
        n, total, squares = (
            np.array([sums[sum_columns(each)[at]].to_numpy() for each in self._quantities], float) for at in range(3)
        )
        self._sums = np.stack([n, n * (sums["visits"] / sums["results"]).to_numpy(), total, squares])

    def find_shift(self, among: np.ndarray) -> Shift | None:
        """Find the delivery since which the site has most clearly moved. `among` marks the deliveries to compare."""
        best, found, has_widened = 0.0, None, False
        for since in np.sort(self.arrivals[among])[1:]:
            before, after = (self._of(among & side) for side in (self.arrivals < since, self.arrivals >= since))
            change, z = self._compare(before, after)
            # A return towards the controls is a repair, or a healthier mix of people.
            is_away = after.mean * np.sign(change) > LEAST_SHIFT_SD / 2 + 3 * np.sqrt(after.variance_of_mean)
            counts = (z >= LEAST_Z) & (np.abs(change) >= LEAST_SHIFT_SD) & is_away
            if counts.any() and z[counts].max() > best:
                at, has_widened = np.argmax(z * counts), self._has_widened(before, after, change)
                best, found = (
                    z[at],
                    Shift(int(since), self._quantities[at].name, float(change[at] * self._quantities[at].sd)),
                )
        # Only the clearest split counts, since a later one has the new patients on both of its sides.
        return None if has_widened else found

    def change_in(self, measurement: str, before: np.ndarray, after: np.ndarray) -> float | None:
        """Give the change between two sets of deliveries, in the measurement's unit. None for too few visits."""
        for at, each in enumerate(self._quantities):
            earlier, later = self._of(before), self._of(after)
            if each.name == measurement and min(earlier.visits[at], later.visits[at]) >= FEWEST_VISITS:
                return float((later.mean[at] - earlier.mean[at]) * each.sd)
        return None

    def _of(self, deliveries: np.ndarray) -> Sums:
        n, *others = self._sums[:, :, deliveries].sum(axis=2)
        return Sums(np.where(n > 0, n, np.nan), *others)

    def _compare(self, before: Sums, after: Sums) -> tuple[np.ndarray, np.ndarray]:
        has_enough = np.minimum(before.visits, after.visits) >= FEWEST_VISITS
        change = np.where(has_enough, after.mean - before.mean, 0)
        return change, np.nan_to_num(np.abs(change) / np.sqrt(before.variance_of_mean + after.variance_of_mean))

    def _has_widened(self, before: Sums, after: Sums, change: np.ndarray) -> bool:
        """Tell whether the spread has grown by more than a device that reads high would make it."""
        gain = np.clip(1 + change / np.maximum(self._means_in_sds, 1), 1, 1.25)
        earlier, later = (each.squares / each.n - each.mean**2 for each in (before, after))
        return bool((later - earlier * gain**2)[change != 0].sum() > MOST_WIDENING * np.square(change).sum())
