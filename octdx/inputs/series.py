"""Turns a series' Arrow columns into one contiguous row of float32 for each scan."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import OctdxError
from octdx.inputs.cells import Fault, type_numbers
from octdx.schema.columns import Series
from octdx.schema.scans import MISSING_VALUE

_TILE = 32  # scans transposed at a time, to stay in cache


class Block(NamedTuple):
    """The scans of a batch whose series have one length."""

    rows: np.ndarray | None  # their positions, or None for the whole batch
    values: np.ndarray
    faults: list[Fault]


def from_columns(columns: Sequence[pa.Array], series: Series, decimal: str) -> Iterator[Block]:
    # One long array costs one call to type, where hundreds of short ones would cost hundreds.
    alike = len({column.type for column in columns}) == 1
    typed = [_type(cells, series, decimal) for cells in ([pa.concat_arrays(columns)] if alike else columns)]
    rows = len(columns[0])
    faults = [f._replace(cells=f.cells.reshape(-1, rows).any(axis=0)) for _, found in typed for f in found]
    points = typed[0][0] if alike else np.concatenate([numbers for numbers, _ in typed])
    yield Block(None, _contiguous(points.reshape(-1, rows).T), faults)


def from_lists(lists: pa.Array, series: Series, decimal: str) -> Iterator[Block]:
    if not (pa.types.is_nested(lists.type) or lists.null_count == len(lists)):
        raise OctdxError(
            f"{series.name} does not hold lists of numbers. In CSV, give each point its own column: "
            f"{series.prefix}_000, {series.prefix}_001, ..."
        )
    if not pa.types.is_nested(lists.type):
        lists = pa.nulls(len(lists), pa.list_(pa.float32()))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    lengths = np.where(np.isin(lengths, series.lengths), lengths, 0)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        if not length:
            detail = f"{series.name} is empty, or has not {series.describe_lengths()} points"
            fault = Fault(np.ones(len(rows), bool), MISSING_VALUE, detail)
            yield Block(rows, np.full((len(rows), series.lengths[0]), np.nan, np.float32), [fault])
            continue
        cells = (lists if len(rows) == len(lists) else lists.take(rows)).flatten()
        numbers, faults = _type(cells, series, decimal)
        faults = [fault._replace(cells=fault.cells.reshape(-1, length).any(axis=1)) for fault in faults]
        yield Block(rows, _contiguous(numbers.reshape(-1, length)), faults)


def _type(cells: pa.Array, series: Series, decimal: str) -> tuple[np.ndarray, list[Fault]]:
    numbers, faults = type_numbers(cells, pa.float32(), f"a point of {series.name}", decimal)
    return numbers.to_numpy(zero_copy_only=False), faults


def _contiguous(values: np.ndarray) -> np.ndarray:
    # Arrow's pool reuses its pages, where NumPy would fault new ones in for every batch.
    rows = np.frombuffer(pa.allocate_buffer(values.nbytes), np.float32).reshape(values.shape)
    _copy_in_tiles(values, rows)
    return rows


@numba.njit(cache=True, nogil=True)
def _copy_in_tiles(source: np.ndarray, target: np.ndarray) -> None:
    scans, points = source.shape
    for start in range(0, scans, _TILE):
        for point in range(points):
            for scan in range(start, min(start + _TILE, scans)):
                target[scan, point] = source[scan, point]
