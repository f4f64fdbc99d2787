"""Fills the scans' gaps from side tables. It only ever fills cells, so no row is added or lost."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.cells import CARRIED
from octdx.inputs.covariates.table import Keys, Table
from octdx.schema.columns import AGE, Category
from octdx.schema.scans import mask_of


class Join:
    """Of one batch. A scan's own value comes first, then each table's in the layout's order, then the fellow eye's."""

    def __init__(self, columns: dict[str, pa.Array], tables: Mapping[str, Table]) -> None:
        self._columns, self._tables = columns, tables
        self._keys = {name: table.keys_of(columns) for name, table in tables.items()}
        self.matched = {name: table.has_row(self._keys[name]) for name, table in tables.items()}
        self._notes: dict[str, np.ndarray] = {}

    @property
    def notes(self) -> dict[str, np.ndarray]:
        rejected = {name: table.has_rejected_row(self._keys[name]) for name, table in self._tables.items()}
        return {
            **self._notes,
            **{f"{name}_unmatched": ~scans for name, scans in self.matched.items()},
            **{f"{name}_row_rejected": scans for name, scans in rejected.items()},
        }

    def fill(self, names: Collection[str]) -> None:
        for table_name, table in self._tables.items():
            for name in table.columns.keys() & names:
                self._fill(name, table, self._keys[table_name])

    def fill_from_fellows(self, names: Sequence[str], in_same_row: Mapping[str, pa.Array]) -> None:
        for name in names:
            gaps = self._gaps(name)
            if name in in_same_row:
                self._columns[name] = pc.coalesce(self._columns[name], in_same_row[name])
            for table_name, table in self._tables.items():
                if name in table.columns:
                    self.matched[table_name] |= self._fill(name, table, self._keys[table_name].of_fellows())
            self._note(name, "fellow_eye", gaps & ~self._gaps(name))

    def _fill(self, name: str, table: Table, keys: Keys) -> np.ndarray:
        """Returns the scans that got a value."""
        own, gaps, found = self._columns[name], self._gaps(name), table.values_of(name, keys)
        self._note(name, "conflict", gaps & found.conflict)
        self._note(name, "averaged", gaps & found.averaged)
        if isinstance(table.columns[name], Category):  # another sex is a sign of another person
            self._note(name, "differs", mask_of(pc.not_equal(own, found.values)))
        self._columns[name] = pc.coalesce(own, found.values)
        filled = np.asarray(gaps & ~self._gaps(name))
        if name == AGE.name:
            self._note(name, "undated", filled & table.is_undated(name, keys))
        return filled

    def _gaps(self, name: str) -> np.ndarray:
        return mask_of(self._columns[name].is_null())

    def _note(self, name: str, what: str, scans: np.ndarray) -> None:
        code = f"{name.removeprefix(CARRIED)}_{what}"
        self._notes[code] = self._notes.get(code, False) | scans
