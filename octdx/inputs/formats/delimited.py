"""Reads CSV and TSV files, a block of lines at a time.

Each cell is parsed once, straight to a number if it is one. Only a block with an odd line is first gone through line by
line, and only one with a bad number is parsed as text, so that the cell rejects its own row and no other.
"""

import codecs
import csv
import io
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from octdx.inputs.cells.texts import missing_words
from octdx.inputs.formats import limits, lines
from octdx.inputs.formats.header_row import (
    SURE,
    HeaderScorer,
    find_header,
    join_header,
    refuse_other_header,
    rows_to_search,
)
from octdx.inputs.formats.lines import Lines, refuse_long_line
from octdx.inputs.formats.parser import UNSAID, Parser, Points, ReadAs, Records
from octdx.inputs.formats.points import parse_points
from octdx.inputs.formats.quotes import are_plain, gather_records, is_open, quoted_lines
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import PERSON_ID, Number, Series
from octdx.schema.scans import MALFORMED_ROW, Rejection, as_array, mask_of

_WRAPPED_LINES = 20  # that line breaks in names may add to a header
_WIDEST_WITHOUT_PROFILE = 128
_DELIMITERS = ",;\t|"
_RAGGED = "the line has more or fewer cells than the header"
_STRAY_QUOTE = "the line has a stray quote, so its cells cannot be told apart. Remove it"


class _Block(NamedTuple):
    """Well-formed records. A malformed one has become an empty one."""

    text: bytes
    records: int
    ragged: Sequence[int] = ()
    stray_quotes: Sequence[int] = ()


class DelimitedParser(Parser):
    def __init__(
        self,
        stream: IO[bytes],
        layout: TableLayout,
        score_header: HeaderScorer,
        gzipped: bool = False,
        blocks: range | None = None,
    ) -> None:
        self._lines, self._layout = Lines(stream, layout.encoding, gzipped), layout
        self._blocks = range(sys.maxsize) if blocks is None else blocks
        first = list(islice(self._lines, rows_to_search(layout) + _WRAPPED_LINES))
        if first and "\0" in first[0]:
            raise UnicodeError  # UTF-16 without a byte-order mark is valid UTF-8
        self._delimiter = mark = _choose_delimiter(first, score_header)
        start = find_header(_rows(first, mark), layout, score_header).first_row
        end = start + layout.header_rows
        self.header_rows = list(islice(_rows(first, mark), start, end))
        self.header = join_header(self.header_rows)
        above = list(islice(_unwrapped(first, mark), end))
        if _is_misread_utf_8("".join(above), layout.encoding):
            raise UnicodeError
        self._repeats = (
            *above,
            f"\ufeff{above[0]}",
        )  # exports that were joined end to end repeat their title and header
        self._lines.put_back(below := first[sum(text.count("\n") + 1 for text in above) :])
        rows = [next(csv.reader([line or ""], delimiter=mark), []) for line in self._with_data(below)]
        ends_with_delimiter = _end_with_delimiter(rows, len(self.header))
        if ends_with_delimiter and mark == "," and _may_split_numbers(rows):
            # Then only a last column that octdx reads would show the shifted values to be wrong.
            ends_with_delimiter = (
                score_header([PERSON_ID.name, *layout.names_of(PERSON_ID.name), self.header[-1]]) == SURE
            )
        self._width = len(self.header) + ends_with_delimiter

    def batches(self, positions: Sequence[int], read_as: ReadAs = UNSAID) -> Iterator[Records]:
        read, beyond = 0, range(len(self.header), self._width)
        for number in range(self._blocks.stop):
            if not (text := self._lines.take(lines.BLOCK_BYTES)):
                return
            # Also for the blocks before the wanted ones: only they can tell where a record starts, and its number.
            block = self._well_formed(text)
            if block.records and number in self._blocks:
                unfinished = self._width - 1 if self._may_end_in_cut_cell(text) else None
                # A cell that may be cut short is judged by its text, and so is one whose codes may be text.
                as_text = {*self._layout.codes, *(each.name for at, each in read_as.items() if at == unfinished)}
                numbers = {at: each for at, each in read_as.items() if each.name not in as_text}
                points, rest = self._parse_points(block, numbers) or (None, block.text)
                columns = self._parse(rest, points.positions if points else (), [*positions, *beyond], numbers)
                assert all(len(cells) == block.records for cells in columns.values()), "Arrow must split records alike"
                self._refuse_other_headers(block, columns, read)
                rows = np.arange(block.records)
                ragged = np.isin(rows, block.ragged)
                for at in beyond:
                    ragged |= mask_of(pc.not_equal(pc.utf8_trim_whitespace(columns.pop(at)), ""))
                rejections = [
                    Rejection(ragged, MALFORMED_ROW, _RAGGED),
                    Rejection(np.isin(rows, block.stray_quotes), MALFORMED_ROW, _STRAY_QUOTE),
                ]
                yield Records(columns, read + 1 + rows, rejections, unfinished, points)
                del columns, points  # so that the next batch can reuse their memory
            read += block.records

    def _well_formed(self, text: bytes) -> _Block:
        """Return the text's records, which most often are its lines as they are."""
        data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        lengths = np.diff(ends, prepend=-1) - 1
        refuse_long_line(lengths.max())
        has_repeat = any(
            text.endswith(repeat, 0, end)
            for repeat in map(str.encode, self._repeats)
            for end in ends[lengths == len(repeat)]
        )
        if not has_repeat and are_plain(data, ends, np.uint8(ord(self._delimiter)), self._width):
            return _Block(text, len(ends))
        records = gather_records(text.decode().split("\n")[:-1], iter(self._lines), self._delimiter, self._width)
        rewritten = [record and self._rewritten(record) for record in self._with_data(records)]
        empty = '""' + self._delimiter * (self._width - 1)
        return _Block(
            "".join(f"{record or empty}\n" for record in rewritten).encode(),
            len(rewritten),
            [at for at, record in enumerate(rewritten) if record == ""],
            [at for at, record in enumerate(rewritten) if record is None],
        )

    def _with_data(self, records: Sequence[str | None]) -> list[str | None]:
        """Drop blank lines, and repeats of the title and header. None stands for a stray quote."""
        blank = f'{self._delimiter} \t"\x1a'
        return [text for text in records if text is None or (text.lstrip(blank) and text not in self._repeats)]

    def _rewritten(self, record: str) -> str:
        """Quote a record's cells so that any parser splits it alike. It is empty if they are too many or too few."""
        if '"' not in record:
            return record if record.count(self._delimiter) == self._width - 1 else ""
        cells = next(csv.reader([record], delimiter=self._delimiter))
        quoted = (cell and '"' + cell.replace('"', '""') + '"' for cell in cells)
        return self._delimiter.join(quoted) if len(cells) == self._width else ""

    def _may_end_in_cut_cell(self, text: bytes) -> bool:
        """Return whether the file ends with this text, in a record without a line break or a closing quote."""
        if not (self._lines.unfinished and self._lines.is_at_end):
            return False
        last = text[text.rfind(b"\n", 0, -1) + 1 : -1].decode()
        return bool(self._with_data([last])) and not last.endswith('"')

    def _parse_points(self, block: _Block, read_as: ReadAs) -> tuple[Points, bytes] | None:
        if not (positions := sorted(at for at, column in read_as.items() if isinstance(column, Series))):
            return None
        if len(positions) == self._width:  # no other cell is left to make a record
            return None
        layout, name = self._layout, read_as[positions[0]].name
        marks, missing = self._delimiter + layout.decimal_for(name), {"", *missing_words(layout.missing_in(name))}
        type_ = np.float32 if layout.factor_for(name) == 1 else np.float64  # which is rounded only once it is scaled
        return parse_points(block.text, (block.records, self._width), positions, marks, missing, type_)

    def _parse(
        self, text: bytes, removed: Collection[int], positions: Sequence[int], read_as: ReadAs
    ) -> dict[int, pa.Array]:
        """Parse the columns of numbers as such, or if one of their cells is none, as text like the rest."""
        in_text, wanted = (sorted(set(each).difference(removed)) for each in (range(self._width), positions))

        def parse(numbers: Collection[int]) -> dict[int, pa.Array]:
            types = {str(at): pa.float64() if at in numbers else pa.string() for at in wanted}
            table = pyarrow.csv.read_csv(
                pa.py_buffer(text),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text), column_names=list(map(str, in_text))),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    include_columns=list(types),
                    column_types=types,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            return dict(zip(wanted, map(as_array, table.columns), strict=True))

        numbers = {at: each.name for at in wanted if isinstance(each := read_as.get(at), Number)}
        try:
            return parse({at for at, name in numbers.items() if self._layout.decimal_for(name) == "."})
        except pa.ArrowInvalid:
            return parse(())

    def _refuse_other_headers(self, block: _Block, columns: Mapping[int, pa.Array], read: int) -> None:
        """Refuse a second header among the records."""
        names = pa.array(set(self.header) - {""}, pa.string())
        texts = next((cells for cells in columns.values() if cells.type == pa.string()), names[:0])
        if suspects := set(pc.indices_nonzero(pc.is_in(texts, names)).to_pylist()):
            rows = csv.reader(io.StringIO(block.text.decode().replace("\ufeff", "")), delimiter=self._delimiter)
            for at, row in enumerate(rows):
                if at in suspects:
                    refuse_other_header(row, self.header, read + at + 1)


def _end_with_delimiter(rows: Sequence[Sequence[str]], width: int) -> bool:
    """Return whether the data lines end with a delimiter that the header lacks.

    In one line alone, that could be a cell that was split in two before an empty last column.
    """
    longer = sum(len(row) == width + 1 and not row[-1].strip() for row in rows)
    return longer > max(1, len(rows) / 2) and all(len(row) != width for row in rows)


def _may_split_numbers(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether lines that end with a comma may instead have an empty last column and one number like 23,5."""
    if len(rows[0]) > _WIDEST_WITHOUT_PROFILE:
        return False
    pairs = [{at for at in range(1, len(row)) if row[at - 1].isdigit() and row[at].isdigit()} for row in rows if row]
    return bool(set.intersection(*pairs)) and all(row[-2].replace(".", "").isdigit() for row in rows if len(row) > 1)


def _is_misread_utf_8(text: str, encoding: str) -> bool:
    """Detect UTF-8 that was read as Latin-1, whose own accents are hardly ever valid UTF-8."""
    if codecs.lookup(encoding).name not in ("iso8859-1", "cp1252"):
        return False
    try:
        return text.encode(encoding).decode() != text
    except UnicodeError:
        return False


def _choose_delimiter(first: list[str], score_header: HeaderScorer) -> str:
    """Choose the delimiter that gives the likeliest header, and then the widest."""
    present = [mark for mark in _DELIMITERS if any(mark in line for line in first)] or [","]
    merits = dict.fromkeys(sorted(present, key=lambda mark: -"".join(first[:1]).count(mark)), (0, 0))
    for mark in merits:
        for row in _rows(first, mark):
            merits[mark] = max(merits[mark], (score_header(row), len(row)))
            if merits[mark][0] == SURE:
                return mark
    return max(merits, key=merits.__getitem__)


def _rows(first: list[str], delimiter: str) -> Iterator[list[str]]:
    for text in _unwrapped(first, delimiter):
        limits.refuse_wide(text.count(delimiter) + 1)
        yield next(csv.reader([text], delimiter=delimiter), [])


def _unwrapped(first: list[str], delimiter: str) -> Iterator[str]:
    """Yield the first lines as records, since a name, too, can hold a line break."""
    at = 0
    while at < len(first):
        group = quoted_lines(first[at : at + _WRAPPED_LINES], delimiter) if is_open(first[at], delimiter) else []
        yield "\n".join(group) or first[at]
        at += len(group) or 1
