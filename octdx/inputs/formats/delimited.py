"""Reads CSV and TSV files. Every cell is read as text, so that one bad cell cannot retype its column."""

import codecs
import csv
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from octdx.inputs.formats import limits
from octdx.inputs.formats.header_row import (
    SURE,
    HeaderScorer,
    find_header,
    join_header,
    refuse_other_header,
    rows_to_search,
)
from octdx.inputs.formats.lines import Lines
from octdx.inputs.formats.quotes import gather_records, is_open, quoted_lines
from octdx.inputs.formats.source import Records, Source
from octdx.inputs.layout import TableLayout
from octdx.schema.scans import MALFORMED_ROW, Rejection, as_array

_WRAPPED_LINES = 20  # that line breaks in names may add to a header
_DELIMITERS = ",;\t|"
_TRAILING = (  # not forgiven: a cell that was split in two looks the same when the last column is empty
    "the line has one more cell than the header, and it is empty. If every line ends with a delimiter, add one to "
    "the end of the header"
)


class DelimitedSource(Source):
    def __init__(
        self,
        stream: IO[bytes],
        layout: TableLayout,
        score_header: HeaderScorer,
        gzipped: bool = False,
        blocks: range | None = None,
    ) -> None:
        self._lines = Lines(stream, layout.encoding, gzipped)
        self._blocks = range(sys.maxsize) if blocks is None else blocks
        lines = list(islice(self._lines, rows_to_search(layout) + _WRAPPED_LINES))
        if lines and "\0" in lines[0]:
            raise UnicodeError  # UTF-16 without a byte-order mark is valid UTF-8
        self._delimiter = mark = _choose_delimiter(lines, score_header)
        start = find_header(_rows(lines, mark), layout, score_header).first_row
        end = start + layout.header_rows
        self.header = join_header(list(islice(_rows(lines, mark), start, end)))
        above = list(islice(_unwrapped(lines, mark), end))
        if _is_misread_utf_8("".join(above), layout.encoding):
            raise UnicodeError
        # Exports that were joined end to end repeat their title and header.
        self._repeats = (*above, f"\ufeff{above[0]}")  # no set: hashing every line would cost more
        self._ahead = lines[sum(text.count("\n") + 1 for text in above) :]

    def batches(self, positions: Sequence[int]) -> Iterator[Records]:
        read, lines = 0, self._ahead
        for block in range(self._blocks.stop):
            if not (lines := lines + self._lines.block()):
                return
            # Also for the blocks before the wanted ones: only they can tell where a record starts, and its number.
            records = self._with_data(gather_records(lines, iter(self._lines), self._delimiter, len(self.header)))
            if records and block in self._blocks:
                columns, rejections = self._parse(records, positions)
                self._refuse_other_headers(records, columns[positions[0]], read)
                is_last = self._lines.unfinished and str(records[-1]).endswith(lines[-1])
                # A closing quote shows that the cell is whole.
                unfinished = len(self.header) - 1 if is_last and not lines[-1].endswith('"') else None
                yield Records(columns, read + 1 + np.arange(len(records)), rejections, unfinished)
                del columns  # so that the next batch can reuse their memory
            read, lines = read + len(records), []

    def _with_data(self, records: Sequence[str | None]) -> list[str | None]:
        """Drop blank lines, and repeats of the title and header."""
        blank = f'{self._delimiter} \t"\x1a'
        return [text for text in records if text is None or (text.lstrip(blank) and text not in self._repeats)]

    def _parse(
        self, records: list[str | None], positions: Sequence[int]
    ) -> tuple[dict[int, pa.Array], list[Rejection]]:
        """Split records into cells, and reject the malformed ones. None stands for a stray quote."""
        skipped: list[int] = []
        trailing = np.zeros(len(records) + 1, bool)

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            skipped.append(row.number - 1)
            trailing[row.number - 1] = row.actual_columns == len(self.header) + 1 and row.text.endswith(self._delimiter)
            return "skip"

        # The last record is an empty one, which a quote left open in the line before would swallow.
        empty = self._delimiter * (len(self.header) - 1) + '""'
        data = "\n".join([*(text or empty for text in records), empty, ""]).encode()
        names = [str(position) for position in positions]
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=list(map(str, range(len(self.header)))),
            ),
            pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True, invalid_row_handler=set_aside),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                include_columns=names,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        assert table.num_rows + len(skipped) == len(records) + 1, "Arrow must end each record where `is_open` does"
        ragged = np.zeros(len(records), bool)
        ragged[skipped] = True
        table = table.take(pa.array(np.cumsum(~ragged) - 1, mask=ragged)) if skipped else table.slice(0, len(records))
        stray = np.array([text is None for text in records], bool)
        return {position: as_array(column) for position, column in zip(positions, table.columns, strict=True)}, [
            Rejection(trailing[:-1], MALFORMED_ROW, _TRAILING),
            Rejection(ragged, MALFORMED_ROW, "the line has more or fewer cells than the header"),
            Rejection(stray, MALFORMED_ROW, "the line has a stray quote, so its cells cannot be told apart. Remove it"),
        ]

    def _refuse_other_headers(self, records: list[str | None], cells: pa.Array, read: int) -> None:
        """Refuse a second header among the records. `cells` is any one of their columns."""
        names = set(self.header) - {""}
        for row in pc.indices_nonzero(pc.is_in(cells, pa.array(names, pa.string()))).to_pylist():
            line = next(csv.reader([str(records[row]).removeprefix("\ufeff")], delimiter=self._delimiter))
            refuse_other_header(line, self.header, read + row + 1)


def _is_misread_utf_8(text: str, encoding: str) -> bool:
    """Detect UTF-8 that was read as Latin-1, whose own accents are hardly ever valid UTF-8."""
    if codecs.lookup(encoding).name not in ("iso8859-1", "cp1252"):
        return False
    try:
        return text.encode(encoding).decode() != text
    except UnicodeError:
        return False


def _choose_delimiter(lines: list[str], score_header: HeaderScorer) -> str:
    """Choose the delimiter that gives the likeliest header, and then the widest."""
    present = [mark for mark in _DELIMITERS if any(mark in line for line in lines)] or [","]
    merits = dict.fromkeys(sorted(present, key=lambda mark: -"".join(lines[:1]).count(mark)), (0, 0))
    for mark in merits:
        for row in _rows(lines, mark):
            merits[mark] = max(merits[mark], (score_header(row), len(row)))
            if merits[mark][0] == SURE:
                return mark
    return max(merits, key=merits.__getitem__)


def _rows(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    for text in _unwrapped(lines, delimiter):
        limits.refuse_wide(text.count(delimiter) + 1)
        yield next(csv.reader([text], delimiter=delimiter), [])


def _unwrapped(lines: list[str], delimiter: str) -> Iterator[str]:
    """Yield the first lines as records, since a name, too, can hold a line break."""
    at = 0
    while at < len(lines):
        group = quoted_lines(lines[at : at + _WRAPPED_LINES], delimiter) if is_open(lines[at], delimiter) else []
        yield "\n".join(group) or lines[at]
        at += len(group) or 1
