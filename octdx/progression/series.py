"""Series of visits as arrays: one series for each eye, or for each person where scans have no eye."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True, repr=False)
class VisitSeries:
    """Visits, sorted by series and stretch.

    A stretch is a series' visits on one device and in one form. Only values of one stretch are ever compared.
    """

    series: np.ndarray  # each visit's, as a number
    stretch: np.ndarray  # a number that no other series has
    years: np.ndarray
    values: np.ndarray  # (visits, measurements)
    quality: np.ndarray  # NaN where it is unknown
    traits: np.ndarray  # (visits, 2): the age and the axial length, or NaN
    row: np.ndarray  # in the table of scans

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: np.ndarray) -> VisitSeries:
        return replace(self, **{each.name: getattr(self, each.name)[rows] for each in fields(self)})

    @cached_property
    def starts(self) -> np.ndarray:
        """The first row of each series."""
        return starts_of(self.series)

    @cached_property
    def n_visits(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.series))

    @cached_property
    def place(self) -> np.ndarray:
        """Each visit's place in its series' rows, from 0."""
        return np.asarray(np.arange(len(self.series)) - self.for_visits(self.starts))

    @cached_property
    def n_changes(self) -> np.ndarray:
        """How many times each series was measured again in the same way."""
        return self.n_visits - self.sum(np.diff(self.stretch, prepend=-1) != 0)

    @cached_property
    def span(self) -> np.ndarray:
        """The years that each series' stretches cover, added up."""
        starts = starts_of(self.stretch)
        spans = np.maximum.reduceat(self.years, starts) - np.minimum.reduceat(self.years, starts)
        return np.add.reduceat(spans, starts_of(self.series[starts]))

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, dtype=np.result_type(values, int))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average each series' known values. Without any, the mean is NaN."""
        is_known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return np.asarray(self.sum(np.where(is_known, values, 0)) / self.sum(is_known))

    def for_visits(self, of_series: np.ndarray) -> np.ndarray:
        return np.repeat(of_series, self.n_visits, axis=0)

    def centred(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Subtract from (visits, columns) the weighted mean of each stretch."""
        starts = starts_of(self.stretch)
        means = np.add.reduceat(weights[:, None] * values, starts) / np.add.reduceat(weights, starts)[:, None]
        return np.asarray(values - np.repeat(means, np.diff(starts, append=len(values)), axis=0))

    def filter(self, is_kept: np.ndarray) -> VisitSeries:
        """Keep some whole series."""
        return self.take(self.for_visits(is_kept))


def starts_of(groups: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(groups, prepend=-1))
