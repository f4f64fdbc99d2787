"""Records what became of the columns of files that share one header, for `octdx check`."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.columns.column_map import ColumnMap
from octdx.inputs.columns.selection import Selection
from octdx.inputs.layout.units import unit_of
from octdx.inputs.reader import Reader
from octdx.schema.columns import AGE, BIRTH_DATE, EYE, PERSON_ID, VISIT
from octdx.schema.scans import Scans

_VALUES_NAMED = 6


@dataclass(repr=False)
class ValueSummary:
    """Summarises one column's values in the scans that were read."""

    filled: int = 0
    ends: list[Any] = field(default_factory=list)
    counts: Counter[Any] = field(default_factory=Counter)

    def add(self, cells: pa.ChunkedArray) -> None:
        self.filled += len(cells) - cells.null_count
        if pa.types.is_floating(cells.type) or pa.types.is_temporal(cells.type):
            self.ends += [end for end in pc.min_max(cells).as_py().values() if end is not None]
        elif len(self.counts) <= _VALUES_NAMED:
            self.counts.update(dict(each.values() for each in pc.value_counts(cells.drop_null()).to_pylist()))

    def __str__(self) -> str:
        if self.ends:
            return " to ".join(
                f"{end:g}" if isinstance(end, float) else str(end) for end in (min(self.ends), max(self.ends))
            )
        if len(self.counts) > _VALUES_NAMED:
            return "text"
        return ", ".join(f"{value} ({count:,})" for value, count in sorted(self.counts.items()))


@dataclass(repr=False)
class Survey:
    """Where each column of some files comes from, and what it holds."""

    header: list[str]
    files: list[str] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)  # by octdx's name
    units: dict[str, str] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)
    values: dict[str, ValueSummary] = field(default_factory=dict)
    scans: int = 0
    images: set[str] = field(default_factory=set)

    def record_origins(self, column_map: ColumnMap, reader: Reader, selection: Selection | None) -> None:
        """Record each column's origin and unit. `selection` is None for a side table, or a file that is refused."""
        present, fillable = (selection.present, selection.fillable) if selection else (None, frozenset())
        layout = column_map.layout
        for name in (each.name for each in (*column_map.columns, column_map.series) if each):
            origins = self._origins_in_file(name, column_map)
            if present is not None:
                origins += [BIRTH_DATE.name] if name == AGE.name and BIRTH_DATE.name in present else []
                origins += [
                    f"table {side.name}" for side in reader.sides if name in side.table.columns and name in fillable
                ]
            if origins and (present is None or name in present):
                self.origins[name] = ", else ".join(origins)
                own, theirs = unit_of(name), layout.unit_for(name)
                changes = [f"from {theirs}"] if own and theirs not in (None, own) else []
                self.units[name] = ", ".join(filter(None, [own, *changes, *(["negated"] * (name in layout.negate))]))
        read = set(column_map.positions)
        self.unread = [name for at, name in enumerate(self.header) if at not in read and name.strip()]

    def add(self, scans: Scans, series: str | None) -> None:
        self.scans += len(scans)
        self.images.update(scans.images)
        for name in self.origins.keys() & scans.table.column_names:
            cells = scans.table[name]
            self.values.setdefault(name, ValueSummary()).add(cells)
        if series and scans.series is not None:
            values = self.values.setdefault(series, ValueSummary())
            ends = np.array([each.reduce(scans.series, axis=1) for each in (np.fmin, np.fmax)], float)
            values.add(pa.chunked_array([pa.array(ends[0], from_pandas=True)]))
            values.ends += [np.nanmax(ends[1])] if not np.isnan(ends[1]).all() else []

    def describe_values(self, name: str) -> str:
        if name in self.images:
            return "images"
        return "text" if name == PERSON_ID.name else str(self.values.get(name, ""))

    def _origins_in_file(self, name: str, column_map: ColumnMap) -> list[str]:
        if name in column_map.layout.constants:
            return ["a constant"]
        if name == EYE.name and column_map.views[0].eye:
            return ["the columns' names"]
        if name == VISIT.name and column_map.views[0].visit is not None:
            return ["the columns' names"]
        if column_map.series and name == column_map.series.name:
            ends = (dict.fromkeys([*view.points[:1], *view.points[-1:]]) for view in column_map.views)
            names = [" ... ".join(self.header[at] for at in each) for each in ends if each]
        else:
            names = [self.header[view.positions[name]] for view in column_map.views if name in view.positions]
        return [" and ".join(dict.fromkeys(names))] if names else []
