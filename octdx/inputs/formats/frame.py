"""Reads pandas frames like files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.inputs.formats.parser import UNSAID, Parser, ReadAs, Records, batch_rows

# Not dates: among those Arrow takes a stray number for a time since 1970, and moves all to one time zone.
_ONE_TYPE = ("string", "integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


class FrameParser(Parser):
    def __init__(self, frame: pd.DataFrame) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise ConfigurationError(f"Scans must be in a pandas frame, and not a {type(frame).__name__}.")
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._frame = frame = frame.reset_index(levels) if levels else frame
        self.header = [str(name) for name in frame.columns]

    def batches(self, positions: Sequence[int], read_as: ReadAs = UNSAID) -> Iterator[Records]:
        columns = {position: _to_arrow(self._frame.iloc[:, position]) for position in positions}
        has_lists = any(pa.types.is_nested(column.type) for column in columns.values())
        size = batch_rows(len(self._frame), len(columns), has_lists)
        for start in range(0, len(self._frame), size):
            numbers = 1 + np.arange(start, min(start + size, len(self._frame)))
            yield Records({position: column.slice(start, size) for position, column in columns.items()}, numbers)


def _to_arrow(values: pd.Series) -> pa.Array:
    """Convert a column. One of mixed types becomes text, as in CSV, so that a bad cell spoils only its row."""
    holds_lists = values.dtype == object and any(map(pd.api.types.is_list_like, values))
    cells = None
    if holds_lists or values.dtype != object or pd.api.types.infer_dtype(values) in _ONE_TYPE:
        with suppress(pa.ArrowException, TypeError, OverflowError):
            cells = pa.array(values, from_pandas=True)
    if cells is None:
        cells = pa.array(map(_as_texts, values)) if holds_lists else pa.array(values.astype(object).astype("string"))
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _as_texts(cell: Any) -> list[str] | None:
    return list(map(str, cell)) if pd.api.types.is_list_like(cell) else None
