"""Parquet files, whole or by row group."""

from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from octdx.inputs.formats.limits import refuse_wide
from octdx.inputs.formats.source import Records, Source, batch_rows


class ParquetSource(Source):
    def __init__(self, stream: IO[bytes], row_groups: range | None) -> None:
        # Without pre-buffering, an object store would get one request for each of hundreds of columns.
        self._file = pq.ParquetFile(stream, pre_buffer=True, page_checksum_verification=True)
        self._row_groups = range(self._file.num_row_groups) if row_groups is None else row_groups
        self._schema = self._file.schema_arrow
        self.header = self._schema.names
        refuse_wide(len(self.header))

    def batches(self, positions: Sequence[int]) -> Iterator[Records]:
        metadata = self._file.metadata
        read = sum(metadata.row_group(group).num_rows for group in range(self._row_groups.start))
        names = [self.header[position] for position in positions]
        has_lists = any(pa.types.is_nested(self._schema.field(position).type) for position in positions)
        size = batch_rows(len(names), has_lists)
        for batch in self._file.iter_batches(size, self._row_groups, names, use_threads=False):
            by_name = dict(zip(batch.schema.names, batch.columns, strict=True))
            columns = {position: by_name[self.header[position]] for position in positions}
            yield Records(columns, read + 1 + np.arange(batch.num_rows))
            read += batch.num_rows
            del batch, by_name, columns  # so that the next batch can reuse their memory


def row_group_sizes(stream: IO[bytes]) -> list[int]:
    metadata = pq.read_metadata(stream)
    return [metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)]
