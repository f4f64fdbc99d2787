"""Finds each scan's nearest rows in a side table, whatever the order of either."""

from typing import NamedTuple

import numpy as np

from octdx.schema.scans import UNDATED

_ANY_DAY = 2**30  # as far after every real day as UNDATED is before


class Found(NamedTuple):
    """The range of the values in the nearest rows. NaN where there are none."""

    low: np.ndarray
    high: np.ndarray


class Lookup:
    """One column's values by owner and day. An owner is a number for a person, or for one of their eyes."""

    def __init__(self, owners: np.ndarray, days: np.ndarray, values: np.ndarray) -> None:
        known = ~np.isnan(values)
        owners, days, values = owners[known], days[known], values[known]
        # Each row again under _ANY_DAY, for undated scans; and two ends, so that every search has neighbours.
        keys = np.concatenate([_key(owners, days), _key(owners, _ANY_DAY), [-(2**62), 2**62]])
        values = np.concatenate([values, values, [np.nan, np.nan]])
        order = np.argsort(keys)
        self._keys, starts = np.unique(keys[order], return_index=True)
        self._low, self._high = (each.reduceat(values[order], starts) for each in (np.minimum, np.maximum))

    def find(self, owners: np.ndarray, days: np.ndarray, within_days: int) -> Found:
        """The nearest day in the window, or the earlier of two; else the undated rows. An undated scan gets all."""
        nearest = self._nearest(_key(owners, np.where(days == UNDATED, _ANY_DAY, days)), within_days)
        places = np.where(nearest > 0, nearest, self._nearest(_key(owners, UNDATED), 0))
        return Found(self._low[places], self._high[places])

    def _nearest(self, keys: np.ndarray, within: int) -> np.ndarray:
        """0, the first end, where nothing is near enough."""
        after = np.searchsorted(self._keys, keys)
        places = after - (keys - self._keys[after - 1] <= self._keys[after] - keys)
        return np.where(np.abs(self._keys[places] - keys) <= within, places, 0)


def _key(owners: np.ndarray, days: np.ndarray | int) -> np.ndarray:
    return np.asarray((owners.astype(np.int64) << 32) + days)
