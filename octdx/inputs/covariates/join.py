"""Fills the scans' gaps from side tables. It only ever fills cells, so no row is added or lost."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.covariates.matching import Matches, SideRows
from octdx.schema.columns import AGE, Category
from octdx.schema.fields import KEPT
from octdx.schema.scans import mask_of


class Join:
    """Fills one batch's columns in place, and notes what it did.

    A scan's own value comes first, then its file's, then each table's in the layout's order, then the fellow eye's.
    """

    def __init__(
        self, columns: dict[str, pa.Array], tables: Mapping[str, SideRows], own_file: SideRows | None = None
    ) -> None:
        self._columns = columns
        self._matches = {name: Matches(table, columns) for name, table in tables.items()}
        self.matched = {name: matches.has_row() for name, matches in self._matches.items()}
        self._of_own_file = [Matches(own_file, columns)] if own_file else []
        self.has_undated_age = np.zeros(len(columns[AGE.name]), bool)
        self._notes: dict[str, np.ndarray] = {}

    @property
    def notes(self) -> dict[str, np.ndarray]:
        """A mask of scans for each note."""
        return {
            **self._notes,
            **{f"{name}_unmatched": ~scans for name, scans in self.matched.items()},
            **{f"{name}_row_rejected": matches.has_rejected_row for name, matches in self._matches.items()},
        }

    def fill(self, names: Collection[str]) -> None:
        """Fill these columns' gaps from the side tables."""
        for matches in (*self._of_own_file, *self._matches.values()):
            for name in matches.table.columns.keys() & names:
                self._fill(name, matches)

    def fill_from_fellow_eye(self, names: Sequence[str], in_same_row: Mapping[str, pa.Array]) -> None:
        """Fill these columns' gaps with the other eye's value: from the scan's own row, or else from a side table."""
        for name in names:
            gaps = self._gaps(name)
            if name in in_same_row:
                self._columns[name] = pc.coalesce(self._columns[name], in_same_row[name])
            for table_name, matches in self._matches.items():
                if name in matches.table.columns:
                    self.matched[table_name] |= self._fill(name, matches, fellow_eye=True)
            self._note(name, "fellow_eye", gaps & ~self._gaps(name))

    def _fill(self, name: str, matches: Matches, fellow_eye: bool = False) -> np.ndarray:
        """Fill one column from one table, and return a mask of the scans that got a value."""
        own, gaps, found = self._columns[name], self._gaps(name), matches.look_up(name, fellow_eye)
        self._note(name, "conflict", gaps & found.conflict)
        self._note(name, "averaged", gaps & found.averaged)
        if isinstance(matches.table.columns[name], Category):  # another sex is a sign of another person
            self._note(name, "differs", mask_of(pc.not_equal(own, found.values)))
        self._columns[name] = pc.coalesce(own, found.values)
        filled = np.asarray(gaps & ~self._gaps(name))
        if name == AGE.name:
            self.has_undated_age |= filled & found.undated
            self._note(name, "undated", filled & found.undated & matches.has_time)
        return filled

    def _gaps(self, name: str) -> np.ndarray:
        return mask_of(self._columns[name].is_null())

    def _note(self, name: str, what: str, scans: np.ndarray) -> None:
        code = f"{name.removeprefix(KEPT)}_{what}"
        self._notes[code] = self._notes.get(code, False) | scans
