"""Reads any source into batches of typed, validated scans."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition
from octdx.errors import ConfigurationError
from octdx.inputs import series
from octdx.inputs.cells import Fault, refusing_other_types, type_cells
from octdx.inputs.formats import open_source
from octdx.inputs.formats.source import Records, Source
from octdx.inputs.hashing import hash_scans
from octdx.inputs.layout import Layout
from octdx.inputs.selection import CARRIED, ChooseColumns, Selection, select
from octdx.schema.columns import AGE, BIRTH_DATE, Column, Text
from octdx.schema.scans import IMPLAUSIBLE_VALUE, LOW_QUALITY, MALFORMED_ROW, MISSING_VALUE, Rejections, Scans
from octdx.storage import Location


@dataclass(frozen=True, repr=False)
class Reader:
    condition: Condition
    layout: Layout
    choose_columns: ChooseColumns
    keep: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.layout.check_against(self.condition)

    def read_file(self, file: Location, row_groups: range | None = None) -> Iterator[Scans]:
        with open_source(file, self.layout.encoding, row_groups) as source:
            yield from self.read(source, file.url)

    def joined_digest(self, people: pa.Array) -> str:
        """Changes whenever what side tables add to these people's scans could. Empty without side tables."""
        return ""

    def read(self, source: Source, file: str | None) -> Iterator[Scans]:
        selection = select(source.header, self.condition, self.layout, self.choose_columns, self.keep)
        points = [selection.series] if isinstance(selection.series, int) else selection.series or []
        batches = source.batches(sorted({*selection.positions.values(), *points}))
        # Unlike a loop, these hold nothing of one batch while the next is decoded, so its memory is reused.
        return chain.from_iterable(map(partial(self._batch, selection, file), batches))

    def _batch(self, selection: Selection, file: str | None, records: Records) -> Iterator[Scans]:
        columns, faults = self._type(records, selection)
        source_file = pa.repeat(pa.scalar(file, pa.string()), len(records.numbers)).dictionary_encode()
        table = pa.table({**columns, "source_file": source_file, "source_row": records.numbers})
        if selection.series is None:
            yield self._scans(table, None, selection, faults)
            return
        for rows, values, own_faults in self._series(records, selection.series):
            part = table if rows is None else table.take(rows)
            shared = faults if rows is None else [f._replace(cells=f.cells[rows]) for f in faults]
            yield self._scans(part, values, selection, [*shared, *own_faults])

    def _type(self, records: Records, selection: Selection) -> tuple[dict[str, pa.Array], list[Fault]]:
        rows = len(records.numbers)
        columns: dict[str, pa.Array] = {}
        faults: list[Fault] = []
        for column in (*self.condition.columns, *(Text(CARRIED + name) for name in self.keep)):
            if column.name in selection.positions:
                columns[column.name], found = self._cells(records.columns[selection.positions[column.name]], column)
                faults += found
            elif column.name in self.layout.constants:
                columns[column.name] = pa.repeat(self._constant(column), rows)
            else:
                columns[column.name] = pa.nulls(rows, column.type)
            if column.required:
                empty = columns[column.name].is_null().to_numpy(zero_copy_only=False)
                faults.append(Fault(empty, MISSING_VALUE, f"{column.name} is empty, or marked as missing"))

        born = columns.pop(BIRTH_DATE.name)
        if BIRTH_DATE.name in selection.present:
            age = pc.days_between(born, columns["exam_date"]).to_numpy(zero_copy_only=False) / 365.25
            # To a tenth of a year, since an exact age and the exam's date would give the birth date away.
            columns[AGE.name] = pa.array(np.floor(age * 10 + 0.02) / 10, from_pandas=True)
            detail = f"birth_date and exam_date give an age outside {AGE.low:g} to {AGE.high:g}"
            faults.append(Fault((age < AGE.low) | (age > AGE.high), IMPLAUSIBLE_VALUE, detail))

        # First, since a poor scan's other values are often absurd, and that is no fault of the file.
        cut = self.condition.min_quality if self.layout.min_quality is None else self.layout.min_quality
        if cut is not None:
            detail = f"quality is below {cut:g}. For a device with another scale, set the layout's `min_quality`"
            faults.insert(0, Fault(columns["quality"].to_numpy(zero_copy_only=False) < cut, LOW_QUALITY, detail))
        if records.malformed is not None:
            faults.insert(
                0, Fault(records.malformed, MALFORMED_ROW, "the line has more or fewer cells than the header")
            )
        return columns, faults

    def _cells(self, cells: pa.Array, column: Column) -> tuple[pa.Array, list[Fault]]:
        with refusing_other_types(column.name.removeprefix(CARRIED), column.type):
            return type_cells(cells, column, self.layout)

    def _constant(self, column: Column) -> pa.Scalar:
        value, faults = self._cells(pa.array([self.layout.constants[column.name]]), column)
        for fault in faults:
            if fault.cells.any():
                raise ConfigurationError(f"In the layout's `constants`, {fault.detail}.")
        return value[0]

    def _series(self, records: Records, at: list[int] | int) -> Iterator[series.Block]:
        declared = self.condition.series
        assert declared
        with refusing_other_types(declared.name, "numbers"):
            if isinstance(at, int):
                yield from series.from_lists(records.columns[at], declared, self.layout.decimal)
            else:
                yield from series.from_columns([records.columns[each] for each in at], declared, self.layout.decimal)

    def _scans(self, table: pa.Table, values: np.ndarray | None, selection: Selection, faults: list[Fault]) -> Scans:
        rejections = Rejections(table.num_rows)
        for fault in faults:
            rejections.add(*fault)
        # Only scans of one eye and visit are ever compared by it.
        hashed = {*selection.positions, *selection.present} - {"person_id", "eye", "exam_date"}
        columns = {name: table[name].chunk(0) for name in table.column_names if name in hashed}
        table = table.append_column("values_hash", pa.array(hash_scans(columns, values, table.num_rows)))
        return Scans(table, values, selection.present, rejections)
