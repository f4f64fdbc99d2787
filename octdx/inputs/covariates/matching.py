"""Finds the rows of a side table that belong to each scan. docs/covariates.md has the rules in words."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from octdx.inputs.hashing import hash_scans
from octdx.schema.columns import AGE, BIRTH_DATE, EXAM_DATE, EYE, PERSON_ID, SITE, Column, Number

KEYS = (PERSON_ID.name, EYE.name, EXAM_DATE.name)
LIFELONG = ("sex", BIRTH_DATE.name)  # any row of the person gives these, whatever its date
OF_PERSON = (*LIFELONG, AGE.name, SITE.name)  # a row of either eye gives these

_SCAN_DATE, _ROW_DATE, _VALUE = pl.col("scan_date"), pl.col("row_date"), pl.col("value")
_DAYS_APART = (_SCAN_DATE - _ROW_DATE).dt.total_days().abs()


class Lookup(NamedTuple):
    """What a side table gives for one column. Each array has an entry for each scan."""

    values: pa.Array  # null where no row has one, or the rows conflict
    averaged: np.ndarray
    conflict: np.ndarray
    undated: np.ndarray  # the scan has a date, and the rows that gave the value have none


class SideRows:
    """A side table in memory. `rows` has the keys, the columns, and each row's source and `reason` for rejection."""

    def __init__(self, rows: pa.Table, columns: Sequence[Column], within_days: int) -> None:
        self.rows, self.columns, self.within_days = rows, {each.name: each for each in columns}, within_days
        self.frame = pl.DataFrame(rows.select([*KEYS, *self.columns, "reason"])).rechunk()
        # An index keeps its hash table from one batch to the next, where a join would go through every id again.
        people = self.frame.select(key=pl.col(PERSON_ID.name).hash()).with_row_index("row").group_by("key").all()
        self._keys, self._rows_of_key = pd.Index(people["key"].to_numpy()), people["row"]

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
        scan = pl.DataFrame(pa.table({name: scans[name] for name in (EYE.name, EXAM_DATE.name)}))[pairs["scan"]]
        row = table.frame.select(EYE.name, EXAM_DATE.name, "reason")[pairs["row"]]
        pairs = pairs.with_columns(
            scan_date=scan[EXAM_DATE.name],
            row_date=row[EXAM_DATE.name],
            same_eye=row[EYE.name] == scan[EYE.name].fill_null("OD"),  # null for a row that serves both eyes
        )
        self.has_rejected_row = self._mask(pairs.filter(row["reason"].is_not_null()))
        self._pairs = pairs.filter(row["reason"].is_null()).set_sorted("scan")  # which makes grouping quicker

    def has_row(self) -> np.ndarray:
        """Mark the scans that have a usable row: of their eye and within the window, if any column depends on that."""
        return self._mask(self._candidates(set(self.table.columns)))

    def look_up(self, name: str, fellow_eye: bool = False) -> Lookup:
        """Find each scan's value in the nearest rows that have one."""
        column, candidates = self.table.columns[name], self._candidates({name}, fellow_eye)
        nearest = (
            candidates.with_columns(value=self.table.frame[name].gather(candidates["row"]))
            .filter(_VALUE.is_not_null())
            # The nearest date wins. Undated rows, whose distance is null, serve where no dated one does.
            .filter(_DAYS_APART.eq_missing(_DAYS_APART.min().over("scan")))
            # Of two dates as near, the earlier wins. An undated scan is equally near to all rows.
            .filter(_ROW_DATE.eq_missing(_ROW_DATE.min().over("scan")) | _SCAN_DATE.is_null())
            .group_by("scan", maintain_order=True)
            .agg(low=_VALUE.min(), high=_VALUE.max(), undated=(_ROW_DATE.is_null() & _SCAN_DATE.is_not_null()).any())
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
            .select("undated", value=pl.when(~conflict).then(value), averaged=differ & ~conflict, conflict=conflict)
        )
        masks = (found[each].fill_null(False).to_numpy() for each in ("averaged", "conflict", "undated"))
        return Lookup(found["value"].to_arrow().cast(column.type), *masks)

    def _candidates(self, names: set[str], fellow_eye: bool = False) -> pl.DataFrame:
        """Keep the pairs whose row may give these columns to its scan."""
        pairs = self._pairs
        if names <= set(LIFELONG):
            return pairs.with_columns(row_date=pl.lit(None, pl.Date))
        if not names <= set(OF_PERSON):
            pairs = pairs.filter(pl.col("same_eye").is_null() | (pl.col("same_eye") != fellow_eye))
        return pairs.filter(_DAYS_APART.is_null() | _DAYS_APART.le(self.table.within_days))

    def _mask(self, pairs: pl.DataFrame) -> np.ndarray:
        """Mark the scans that are in any of the pairs."""
        return np.bincount(pairs["scan"].to_numpy(), minlength=self._count) > 0
