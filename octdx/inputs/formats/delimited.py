"""CSV and TSV files. Every cell is read as text, so that one bad cell cannot retype its column."""

import csv
import gzip
import io
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from octdx.errors import OctdxError
from octdx.inputs.formats.source import Records

_BLOCK_CHARACTERS = 1 << 24


class DelimitedSource:
    def __init__(self, stream: IO[bytes], encoding: str, gzipped: bool) -> None:
        self._text = gzip.open(stream, "rt", encoding=encoding) if gzipped else io.TextIOWrapper(stream, encoding)  # noqa: SIM115
        first = next((line for line in iter(self._text.readline, "") if line.strip(",; \t\n")), None)
        if first is None:
            raise OctdxError("A file is empty. Export it again, or exclude it.")
        headers = {mark: next(csv.reader([first], delimiter=mark)) for mark in ",;\t"}
        self._delimiter, self.header = max(headers.items(), key=lambda item: len(item[1]))
        self._first = first

    def batches(self, positions: Sequence[int]) -> Iterator[Records]:
        read, blank = 0, f'{self._delimiter} \t\n"'
        while block := self._text.readlines(_BLOCK_CHARACTERS):
            # Exports that were joined end to end repeat the header.
            lines = [line for line in block if (line[0] not in blank or line.strip(blank)) and line != self._first]
            if lines:
                yield self._parse(lines, positions, read)
                read += len(lines)

    def _parse(self, lines: list[str], positions: Sequence[int], read: int) -> Records:
        ragged: list[int] = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row.number - 1)
            return "skip"

        # A last record of nothing but delimiters: a quote left open in the line before swallows it.
        data = "".join([*lines, "\n", self._delimiter * (len(self.header) - 1), '""\n']).encode()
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
        # Two stray quotes merge the records between them without any error, so count lines as well.
        if table.num_rows + len(ragged) != len(lines) + 1:
            suspect = next((number for number, line in enumerate(lines) if line.count('"') % 2), 0)
            raise OctdxError(
                f"A quote is still open at the end of record {read + suspect + 1} or soon after, so records would "
                "run together. Remove the stray quote, or the line break inside that cell."
            )
        malformed = np.zeros(len(lines), bool)
        malformed[ragged] = True
        table = table.take(pa.array(np.cumsum(~malformed) - 1, mask=malformed)) if ragged else table[:-1]
        columns = {position: column.chunk(0) for position, column in zip(positions, table.columns, strict=True)}
        self._refuse_other_headers(lines, columns[positions[0]], read)
        return Records(columns, read + 1 + np.arange(len(lines)), malformed)

    def _refuse_other_headers(self, lines: list[str], cells: pa.Array, read: int) -> None:
        """Below a header in another order, values would be read as other columns'. `cells` is any one column."""
        names = set(self.header) - {""}
        for row in pc.indices_nonzero(pc.is_in(cells, pa.array(names, pa.string()))).to_pylist():
            line = next(csv.reader([lines[row].removeprefix("\ufeff")], delimiter=self._delimiter))
            if line != self.header and len(names.intersection(line)) > len(names) / 2:
                raise OctdxError(
                    f"Record {read + row + 1} is a second header, unlike the first. Save each export as its own file."
                )
