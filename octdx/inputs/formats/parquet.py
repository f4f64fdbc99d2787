"""Reads Parquet files, whole or by row group."""

from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from octdx.errors import OctdxError
from octdx.inputs.formats.limits import refuse_wide
from octdx.inputs.formats.parser import DAMAGED, UNSAID, Parser, ReadAs, Records, batch_rows, strips_of
from octdx.schema.scans import without_dictionary


class ParquetParser(Parser):
    def __init__(self, stream: IO[bytes], row_groups: range | None) -> None:
        # An object store must be asked for all columns at once, or it would get hundreds of requests.
        self._at_once = not isinstance(stream, pa.NativeFile)
        self._file = pq.ParquetFile(stream, pre_buffer=self._at_once, page_checksum_verification=True)
        self._row_groups = range(self._file.num_row_groups) if row_groups is None else row_groups
        self._schema = self._file.schema_arrow
        self.header = self._schema.names
        refuse_wide(len(self.header))

    def batches(self, positions: Sequence[int], read_as: ReadAs = UNSAID) -> Iterator[Records]:
        sizes = [self._file.metadata.row_group(group).num_rows for group in range(self._row_groups.stop)]
        first, end, types = sum(sizes[: self._row_groups.start]), sum(sizes), self._schema.types
        size = batch_rows(end - first, len(positions), any(pa.types.is_nested(types[at]) for at in positions))
        strips = [
            _Strip(self._file, self._row_groups, {at: self.header[at] for at in strip}, size, end - first)
            for strip in ([positions] if self._at_once else strips_of(positions, size))
        ]
        for start in range(first, end, size):
            columns = _Columns(strips)
            yield Records(columns, 1 + np.arange(start, min(start + size, end)))
            columns.decode_the_rest()
            del columns  # so that the next batch can reuse their memory


class _Strip:
    """Decodes a few neighbouring columns, a batch of rows at a time."""

    def __init__(self, file: pq.ParquetFile, row_groups: range, names: dict[int, str], size: int, rows: int) -> None:
        self.names, self._size, self._rows_left = names, size, rows
        self._batches = file.iter_batches(size, row_groups, list(names.values()), use_threads=False)

    def decode(self) -> dict[int, pa.Array]:
        wanted, parts = min(self._size, self._rows_left), list[pa.RecordBatch]()
        # Arrow cuts a batch where a column's dictionary changes, and all strips must keep in step.
        while sum(map(len, parts)) < wanted and (part := next(self._batches, None)) is not None:
            parts.append(part)
        self._rows_left -= wanted
        if sum(map(len, parts)) != wanted or (not self._rows_left and next(self._batches, None)):
            raise OctdxError(DAMAGED)
        by_name = dict(zip(parts[0].schema.names, zip(*(part.columns for part in parts), strict=True), strict=True))
        return {at: _joined(by_name[name]) for at, name in self.names.items()}


class _Columns(dict[int, pa.Array]):
    """Decodes a strip when it is first asked for, so that it is still in cache when it is used."""

    def __init__(self, strips: Sequence[_Strip]) -> None:
        self._waiting = {at: strip for strip in strips for at in strip.names}

    def __missing__(self, position: int) -> pa.Array:
        for at, cells in self._waiting[position].decode().items():
            self[at] = cells
            del self._waiting[at]
        return self[position]

    def decode_the_rest(self) -> None:
        while self._waiting:
            self.__missing__(next(iter(self._waiting)))


def _joined(parts: Sequence[pa.Array]) -> pa.Array:
    return parts[0] if len(parts) == 1 else pa.concat_arrays(list(map(without_dictionary, parts)))


def row_group_sizes(stream: IO[bytes]) -> list[int]:
    metadata = pq.read_metadata(stream)
    return [metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)]
