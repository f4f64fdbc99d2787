"""Finds the rows of a side table that belong to each scan. docs/reference/side-tables.md has the rules in words."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from octdx.inputs.hashing import hash_scans
from octdx.schema.carrying import LIFELONG
from octdx.schema.columns import AGE, EXAM_DATE, EYE, FOLLOW_UP, PERSON_ID, SITE, VISIT, Column, Number

_TIMES = (EXAM_DATE, VISIT, FOLLOW_UP)
KEYS = (PERSON_ID.name, EYE.name, *(each.name for each in _TIMES))
OF_PERSON = (*LIFELONG, AGE.name, SITE.name)  # a row of either eye gives these
USUAL_WINDOW_DAYS = 365
_DAYS_TO_NEXT_VISIT = 1e9  # of numbered visits: beyond any window, and still the nearer visit comes first

_VALUE = pl.col("value")
_DAYS_AFTER = pl.col("days_after")  # the row's time, from the scan's; null where the two cannot be compared
_DAYS_APART, _IS_OTHER_EYE = _DAYS_AFTER.abs(), pl.col("same_eye").not_().fill_null(False)


class Lookup(NamedTuple):
    """What a side table gives for one column. Each array has an entry for each scan."""

    values: pa.Array  # null where no row has one, or the rows conflict
    averaged: np.ndarray
    conflict: np.ndarray
    days_apart: np.ndarray  # of the scan and the rows that gave the value; NaN where nothing shows that


class SideRows:
    """A side table in memory. `rows` has the keys, the columns, and each row's source and `reason` for rejection."""

    def __init__(self, rows: pa.Table, columns: Sequence[Column], within_days: int | None = None) -> None:
        self.rows, self.columns, self.within_days = rows, {each.name: each for each in columns}, within_days
        self.frame = pl.DataFrame(rows.select([*KEYS, *self.columns, "reason"])).rechunk()
        # An index keeps its hash table from one batch to the next, where a join would go through every id again.
        people = self.frame.select(key=pl.col(PERSON_ID.name).hash()).with_row_index("row").group_by("key").all()
        self._keys, self._rows_of_key = pd.Index(people["key"].to_numpy()), people["row"]

    @staticmethod
    def no_rows(columns: Sequence[Column]) -> pa.Table:
        """Return an empty table of the keys, these columns and `reason`."""
        types = {each.name: each.type for each in (PERSON_ID, EYE, *_TIMES, *columns)}
        return pa.schema(types | {"reason": pa.string()}).empty_table()

    def pair_with(self, ids: pa.Array) -> pl.DataFrame:
        """Pair each id, by its position `scan`, with each `row` that has the same id."""
        wanted = pl.Series(ids, dtype=pl.String)
        key = self._keys.get_indexer(wanted.hash().to_numpy())
        known = np.flatnonzero((key >= 0) & wanted.is_not_null().to_numpy())
        pairs = pl.DataFrame({"scan": known, "row": self._rows_of_key.gather(key[known])}).explode("row")
        return pairs.filter(wanted.gather(pairs["scan"]) == self.frame[PERSON_ID.name].gather(pairs["row"]))

    def digest(self, people: pa.Array) -> bytes:
        """Return a digest of these people's rows, whatever their order."""
        hashes = np.sort(self._row_hashes[self.pair_with(people.unique())["row"].to_numpy()])
        return hashlib.sha256(repr(sorted(self.columns)).encode() + hashes.tobytes()).digest()

    @cached_property
    def _row_hashes(self) -> np.ndarray:
        cells = {name: self.rows[name].combine_chunks() for name in (*KEYS, *self.columns)}
        return hash_scans(cells | {"reason": self.rows["reason"].is_null().combine_chunks()}, None, len(self.rows))


class Matches:
    """One batch of scans, each paired with all of its person's rows in a side table."""

    def __init__(self, table: SideRows, scans: Mapping[str, pa.Array]) -> None:
        self.table, self._count = table, len(scans[PERSON_ID.name])
        pairs = table.pair_with(scans[PERSON_ID.name])
        own = pl.DataFrame(pa.table({name: scans[name] for name in KEYS[1:]}))
        self.has_time = own.select(pl.any_horizontal(pl.exclude(EYE.name).is_not_null())).to_series().to_numpy()
        scan, row = own[pairs["scan"]], table.frame.select(*KEYS[1:], "reason")[pairs["row"]]
        days, visits, years = (row[each.name] - scan[each.name] for each in _TIMES)
        pairs = pairs.with_columns(
            days_after=pl.coalesce(days.dt.total_days().cast(pl.Float64), visits * _DAYS_TO_NEXT_VISIT, years * 365.25),
            same_eye=row[EYE.name] == scan[EYE.name].fill_null("OD"),  # null for a row that serves both eyes
        )
        self.has_rejected_row = self._mask(pairs.filter(row["reason"].is_not_null()))
        self._pairs = pairs.filter(row["reason"].is_null()).set_sorted("scan")  # which makes grouping quicker

    def has_row(self) -> np.ndarray:
        """Mark the scans that have a usable row: of their eye and within the window, if any column depends on that."""
        return self._mask(self._candidates(set(self.table.columns)))

    def look_up(self, name: str, fellow_eye: bool = False, any_time: bool = False) -> Lookup:
        """Find each scan's value in the nearest rows that have one."""
        column, candidates = self.table.columns[name], self._candidates({name}, fellow_eye, any_time)
        nearest = (
            candidates.with_columns(value=self.table.frame[name].gather(candidates["row"]))
            .filter(_VALUE.is_not_null())
            # The nearest time wins. Rows whose distance is not known serve where no other does.
            .filter(_DAYS_APART.eq_missing(_DAYS_APART.min().over("scan")))
            # Of two times as near, the earlier wins. Each eye may have been entered at its own age.
            .filter(_DAYS_AFTER.eq_missing(_DAYS_AFTER.min().over("scan")))
            .filter(_IS_OTHER_EYE.eq(_IS_OTHER_EYE.min().over("scan")) | (name != AGE.name))
            .group_by("scan", maintain_order=True)
            .agg(low=_VALUE.min(), high=_VALUE.max(), days=_DAYS_APART.min())
        )
        low, high = pl.col("low"), pl.col("high")
        differ = conflict = low != high
        value = low
        if isinstance(column, Number):
            low, high = low.cast(pl.Float64), high.cast(pl.Float64)
            conflict = high - low > column.repeatability + 1e-9
            value = pl.when(differ).then(((low + high) / 2).round(10)).otherwise(low)
        found = (
            pl.select(scan=pl.int_range(self._count))
            .join(nearest, on="scan", how="left", maintain_order="left")
            .select("days", value=pl.when(~conflict).then(value), averaged=differ & ~conflict, conflict=conflict)
        )
        averaged, conflicting = (found[each].fill_null(False).to_numpy() for each in ("averaged", "conflict"))
        return Lookup(found["value"].to_arrow().cast(column.type), averaged, conflicting, found["days"].to_numpy())

    def _candidates(self, names: set[str], fellow_eye: bool = False, any_time: bool = False) -> pl.DataFrame:
        """Keep the pairs whose row may give these columns to its scan."""
        pairs = self._pairs
        if names <= set(LIFELONG):
            return pairs.with_columns(days_after=pl.lit(None, pl.Float64))
        if not names <= set(OF_PERSON):
            pairs = pairs.filter(pl.col("same_eye").is_null() | (pl.col("same_eye") != fellow_eye))
        window = USUAL_WINDOW_DAYS if self.table.within_days is None else self.table.within_days
        return pairs if any_time else pairs.filter(_DAYS_APART.is_null() | _DAYS_APART.le(window))

    def _mask(self, pairs: pl.DataFrame) -> np.ndarray:
        """Mark the scans that are in any of the pairs."""
        return np.bincount(pairs["scan"].to_numpy(), minlength=self._count) > 0
