"""Fills the scans' gaps from side tables. It only ever fills cells, so no row is added or lost."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.covariates.matching import Matches, SideRows
from octdx.schema.carrying import BIOMETRY, CARRIED
from octdx.schema.columns import AGE, Category
from octdx.schema.fields import KEPT
from octdx.schema.scans import mask_of

_DOUBTS = ("sex_differs", "sex_conflict", "birth_date_conflict")  # notes that show that an id may be two people's


class Join:
    """Fills one batch's columns in place, and notes what it did.

    A scan's own value comes first, then its file's, then each table's in the layout's order, then the fellow eye's.
    Biometry comes from another visit only where no table has it within the window.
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
        for name in names:
            self._carry(name)

    def fill_from_fellow_eye(self, names: Sequence[str], in_same_row: Mapping[str, pa.Array]) -> None:
        """Fill these columns' gaps with the other eye's value: from the scan's own row, or else from a side table."""
        for name in names:
            gaps = self._gaps(name)
            if name in in_same_row:
                self._columns[name] = pc.coalesce(self._columns[name], in_same_row[name])
            for table_name, matches in self._matches.items():
                if name in matches.table.columns:
                    self.matched[table_name] |= self._fill(name, matches, fellow_eye=True)
            self._carry(name, fellow_eye=True)
            self._note(name, "fellow_eye", gaps & ~self._gaps(name))

    def is_carried(self, name: str) -> np.ndarray:
        """Mark the scans that have this value from a row of another visit."""
        return self._noted(f"{name}_{CARRIED}")

    def _carry(self, name: str, fellow_eye: bool = False) -> None:
        """Fill gaps in biometry from any visit's rows, in the tables that have no `within_days`."""
        for table_name, matches in self._matches.items() if name in BIOMETRY else ():
            if name in matches.table.columns and matches.table.within_days is None and self._columns[name].null_count:
                # Nearer rows that conflict are not settled by a distant one.
                found, may_take = (
                    matches.look_up(name, fellow_eye, any_time=True),
                    ~self._noted(f"{name}_conflict", *_DOUBTS),
                )
                gaps = self._gaps(name) & may_take
                self._columns[name] = pc.if_else(gaps, found.values, self._columns[name])
                filled = gaps & ~self._gaps(name)
                self.matched[table_name] |= filled
                for what, scans in ((CARRIED, filled), ("conflict", found.conflict), ("averaged", found.averaged)):
                    self._note(name, what, gaps & scans)

    def _noted(self, *codes: str) -> np.ndarray:
        nobody = np.zeros(len(self.has_undated_age), bool)
        return np.asarray(np.any([self._notes.get(code, nobody) for code in codes], axis=0))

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
            is_undated = filled & np.isnan(found.days_apart)
            self.has_undated_age |= is_undated
            self._note(name, "undated", is_undated & matches.has_time)
        return filled

    def _gaps(self, name: str) -> np.ndarray:
        return mask_of(self._columns[name].is_null())

    def _note(self, name: str, what: str, scans: np.ndarray) -> None:
        code = f"{name.removeprefix(KEPT)}_{what}"
        self._notes[code] = self._notes.get(code, False) | scans
