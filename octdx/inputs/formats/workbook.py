"""Reads Excel and OpenDocument workbooks. Cells are read as the text that a CSV file would hold."""

import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    PasswordError,
    SheetVisibleEnum,
)

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.cells.texts import missing_words
from octdx.inputs.formats import limits
from octdx.inputs.formats.header_row import (
    HeaderRow,
    HeaderScorer,
    find_header,
    join_header,
    refuse_other_header,
    rows_to_search,
)
from octdx.inputs.formats.parser import DAMAGED, UNSAID, Parser, ReadAs, Records, batch_rows
from octdx.inputs.formats.workbook_archive import repack
from octdx.inputs.layout import DAY_ZERO, TableLayout
from octdx.schema.columns import PERSON_ID, Column, Date, Series

_EXACT = 1e15  # a spreadsheet keeps 15 digits
_XLS_FROM_1904 = bytes.fromhex("220002000100")  # the record that says so, near the file's start
_DAY_NUMBERS = range(10_000, 73_051)  # 1927 to 2099. A smaller number may be a year, or a code


class _Sheet(NamedTuple):
    rows: list[list[Any]]
    merged: list[tuple[tuple[int, int], tuple[int, int]]]


class WorkbookParser(Parser):
    def __init__(self, data: bytes, layout: TableLayout, score_header: HeaderScorer) -> None:
        self._layout = layout
        with _explaining_failures():
            data, is_from_1904 = repack(data) if data.startswith(b"PK") else (data, _XLS_FROM_1904 in data[:8192])
            sheets = _read_sheets(data, layout.sheet)
        self._day_zero = DAY_ZERO["excel-1904" if is_from_1904 else "excel"]

        def header_of(sheet: _Sheet) -> HeaderRow:
            return find_header(map(_texts, sheet.rows[: rows_to_search(layout)]), layout, score_header)

        if len(sheets) > 1:
            # Notes and code lists beside the table need no setting.
            sheets = {
                at: sheet for at, sheet in sheets.items() if self._may_hold_table(sheet, layout, score_header)
            } or sheets
        if len(sheets) > 1:
            raise ConfigurationError(
                f"Sheets {', '.join(map(str, sheets))} of the workbook could each be the table. Add its number or "
                f"its name to the layout, like: sheet = {min(sheets)}"
            )
        rows, merged = sheet = next(iter(sheets.values()), _Sheet([], []))
        start = header_of(sheet).first_row
        end = start + layout.header_rows
        has_groups = False
        for (top, left), (bottom, right) in merged:
            if top >= end:  # such as an id that spans the rows of both eyes
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
            elif start <= top < end - 1 and left < len(rows[top]):
                rows[top][left : right + 1] = [rows[top][left]] * len(rows[top][left : right + 1])
                has_groups = True
        above = rows[start:end]
        self.header_rows = list(map(_texts, above))
        self.header = join_header(self.header_rows, spread=not has_groups)
        limits.refuse_wide(len(self.header))
        self._rows = [
            row for row in rows[end:] if row not in above and any(_text(cell).strip() for cell in row if cell != "")
        ]
        for record, row in enumerate(self._rows, start=1):
            refuse_other_header(row, self.header, record)

    def batches(self, positions: Sequence[int], read_as: ReadAs = UNSAID) -> Iterator[Records]:
        size = batch_rows(len(self._rows), len(positions))
        writers = {at: self._writer(read_as.get(at)) for at in positions}
        for start in range(0, len(self._rows), size):
            rows = self._rows[start : start + size]
            columns = {
                at: pa.array([write(row[at]) or None for row in rows], pa.string()) for at, write in writers.items()
            }
            yield Records(columns, start + 1 + np.arange(len(rows)))

    def _may_hold_table(self, sheet: _Sheet, layout: TableLayout, score_header: HeaderScorer) -> bool:
        return any(score_header(_texts(row)) for row in islice(sheet.rows, rows_to_search(layout)))

    def _writer(self, column: Column | Series | None) -> Callable[[Any], str]:
        """Choose how to write a column's cells as text."""
        if isinstance(column, Date):
            return partial(self._date_text, missing=missing_words(self._layout.missing_in(column.name)))
        if column == PERSON_ID:
            return _text_with_time
        return partial(_text, decimal=self._layout.decimal_for(column.name if column else ""))

    def _date_text(self, cell: Any, missing: set[str]) -> str:
        """Write a date. A number is one whose cell has lost its format, unless the layout reads it otherwise."""
        text, pattern = _text_with_time(cell), self._layout.date_format or "-"
        is_read_otherwise = pattern in DAY_ZERO or pattern.replace("%", "").isalpha() or text in missing
        if isinstance(cell, int | float) and int(cell) in _DAY_NUMBERS and not is_read_otherwise:
            return f"{self._day_zero + timedelta(int(cell))} 00:00:00"  # as a date cell is, which may be swapped
        return text


def _texts(row: Sequence[Any]) -> list[str]:
    return list(map(_text, row))


def _text(cell: Any, decimal: str = ".") -> str:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return str(cell)
    # An id with an exponent is rejected, as it should be once it has lost digits.
    return (f"{cell:.15g}" if abs(cell) < _EXACT else f"{cell:.14e}").replace(".", decimal)


def _text_with_time(cell: Any) -> str:
    """Write a date cell with a time of day, which tells it from text that someone typed."""
    if isinstance(cell, date):
        return f"{cell:%Y-%m-%d} 00:00:00"
    return _text(cell)


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except PasswordError:
        raise OctdxError("A workbook has a password. Save a copy without one, or exclude it.") from None
    except CalamineError, zipfile.BadZipFile, NotImplementedError, RuntimeError:  # the last two are zipfile's too
        raise OctdxError(DAMAGED) from None


def _read_sheets(data: bytes, chosen: int | str | None) -> dict[int, _Sheet]:
    """Read the chosen sheet, or else all that are visible and not empty. They are keyed by number."""
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        wanted = {
            number: about.name
            for number, about in enumerate(workbook.sheets_metadata, start=1)
            if chosen in (number, about.name) or (chosen is None and about.visible == SheetVisibleEnum.Visible)
        }
        if not wanted:
            raise ConfigurationError(f"The workbook has no sheet {chosen!r}. Correct the layout's `sheet`.")
        sheets = {number: _read_sheet(workbook, name) for number, name in wanted.items()}
    return {number: sheet for number, sheet in sheets.items() if sheet.rows}


def _read_sheet(workbook: CalamineWorkbook, name: str) -> _Sheet:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges or []
    except MergedCellsNotSupported:  # in OpenDocument
        sheet, merged = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    # Without `preserve_errors`, a formula that failed would pass for an empty cell.
    return _Sheet(sheet.to_python(skip_empty_area=False, preserve_errors=True), merged)
