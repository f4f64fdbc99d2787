"""One side table in memory, ready to be asked about any scans."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.covariates.lookup import Found, Lookup
from octdx.inputs.hashing import hash_groups, hash_scans
from octdx.schema.columns import AGE, BIRTH_DATE, EXAM_DATE, EYE, PERSON_ID, SITE, Column, Number
from octdx.schema.scans import UNDATED, days_of, mask_of

KEYS = (PERSON_ID.name, EYE.name, EXAM_DATE.name)
_FOR_LIFE = ("sex", BIRTH_DATE.name)  # so any row of the person gives them, whatever its date
OF_PERSON = (*_FOR_LIFE, AGE.name, SITE.name)  # and whatever its eye


class Keys(NamedTuple):
    people: np.ndarray  # numbered as in the table; -1 for those not in it
    is_left: np.ndarray
    days: np.ndarray

    def of_fellows(self) -> "Keys":
        return self._replace(is_left=~self.is_left)


class Values(NamedTuple):
    values: pa.Array  # null where there is none, or a conflict
    averaged: np.ndarray
    conflict: np.ndarray


class Table:
    """`rows` has the keys, the columns, and each row's source and `reason`. Rejected rows give no values."""

    def __init__(self, rows: pa.Table, columns: Sequence[Column], within_days: int) -> None:
        self.rows, self.columns, self._within_days = rows, {each.name: each for each in columns}, within_days
        self._people = pd.Index(pc.unique(rows[PERSON_ID.name]).drop_null().to_pylist(), dtype=object)
        self._keys = self.keys_of({name: rows[name].combine_chunks() for name in KEYS})
        self._usable = mask_of(rows["reason"].is_null())
        self._has_eye = mask_of(rows[EYE.name].is_valid())
        self._lookups: dict[str, tuple[Lookup, pa.Array | None]] = {}
        self._hashes: np.ndarray | None = None

    def keys_of(self, columns: dict[str, pa.Array]) -> Keys:
        people = self._numbers_of(columns[PERSON_ID.name])
        return Keys(people, mask_of(pc.equal(columns[EYE.name], "OS")), days_of(columns[EXAM_DATE.name]))

    def has_row(self, keys: Keys) -> np.ndarray:
        """For the scan's eye and within the window, where any column depends on those."""
        name = next((name for name in self.columns if name not in OF_PERSON), None)
        like = name or next((name for name in self.columns if name not in _FOR_LIFE), _FOR_LIFE[0])
        if "" not in self._lookups:
            self._lookups[""] = self._index(like, np.zeros(self.rows.num_rows)), None
        return ~np.isnan(self._find(self._lookups[""][0], like, keys).low)

    def has_rejected_row(self, keys: Keys) -> np.ndarray:
        return np.isin(keys.people, self._keys.people[~self._usable]) & (keys.people >= 0)

    def values_of(self, name: str, keys: Keys) -> Values:
        column = self.columns[name]
        if name not in self._lookups:
            cells = self.rows[name].combine_chunks()
            coded = None if isinstance(column, Number) else cells.dictionary_encode()
            numbers = (cells if coded is None else coded.indices).to_numpy(zero_copy_only=False).astype(float)
            self._lookups[name] = self._index(name, numbers), None if coded is None else coded.dictionary
        lookup, meanings = self._lookups[name]
        low, high = self._find(lookup, name, keys)
        conflict = high - low > (column.repeatability if isinstance(column, Number) else 0) + 1e-9
        middle = np.where(high > low, ((low + high) / 2).round(10), low)
        values = pa.array(middle, mask=conflict | np.isnan(low))
        return Values(
            values if meanings is None else meanings.take(values.cast(pa.int32())), (high > low) & ~conflict, conflict
        )

    def is_undated(self, name: str, keys: Keys) -> np.ndarray:
        """The dated scans whose value would come from a row without a date."""
        if (key := f"undated {name}") not in self._lookups:
            undated = np.where(mask_of(self.rows[name].is_valid()), self._keys.days == UNDATED, np.nan)
            self._lookups[key] = self._index(name, undated), None
        return np.asarray((self._find(self._lookups[key][0], name, keys).high == 1) & (keys.days != UNDATED))

    def digest(self, people: pa.Array) -> bytes:
        if self._hashes is None:
            cells = {name: self.rows[name].combine_chunks() for name in (*KEYS, *self.columns)}
            hashes = hash_scans(cells | {"reason": pa.array(self._usable)}, None, self.rows.num_rows)
            self._hashes = hash_groups(hashes, self._keys.people + 1, len(self._people) + 1)[1:]
        numbers = np.unique(self._numbers_of(people))
        hashes = np.sort(self._hashes[numbers[numbers >= 0]])
        return hashlib.sha256(repr(sorted(self.columns)).encode() + hashes.tobytes()).digest()

    def _numbers_of(self, ids: pa.Array) -> np.ndarray:
        # Unlike Arrow's `index_in`, an index keeps its hash table from one batch to the next.
        return np.asarray(self._people.get_indexer(pd.Index(ids.to_numpy(zero_copy_only=False), dtype=object)))

    def _index(self, name: str, values: np.ndarray) -> Lookup:
        people, is_left, days = self._keys
        values = np.where(self._usable, values, np.nan)
        days = np.full_like(days, UNDATED) if name in _FOR_LIFE else days
        if name in OF_PERSON:
            return Lookup(people, days, values)
        both = ~self._has_eye  # such a row is the right eye's already, and is the left's too
        owners = np.concatenate([2 * people + is_left, 2 * people[both] + 1])
        return Lookup(owners, np.concatenate([days, days[both]]), np.concatenate([values, values[both]]))

    def _find(self, lookup: Lookup, name: str, keys: Keys) -> Found:
        owners = keys.people if name in OF_PERSON else 2 * keys.people + keys.is_left
        return lookup.find(owners, keys.days, self._within_days)
