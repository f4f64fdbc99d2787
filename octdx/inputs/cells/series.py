"""Turns a series' Arrow columns into one contiguous row of float32 for each scan."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import OctdxError
from octdx.inputs.cells import refusing_other_types
from octdx.inputs.cells.numbers import type_numbers
from octdx.inputs.formats.source import Records
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import Series
from octdx.schema.scans import MISSING_VALUE, Fault

_TILE = 128  # scans


class Block(NamedTuple):
    """The scans of a batch whose series have one length."""

    rows: np.ndarray | None  # their positions, or None for the whole batch
    values: np.ndarray | None  # None where no series is read
    faults: list[Fault]


def blocks_of(
    records: Records, at: list[int] | int | None, series: Series | None, layout: TableLayout
) -> Iterator[Block]:
    """`at` is where the numbered columns or the list column are; None if the file has them for the other eye only."""
    if series is None:
        yield Block(None, None, [])
        return
    with refusing_other_types(series.name, "numbers"):
        if isinstance(at, list):
            yield from _from_columns([records.columns[each] for each in at], series, layout)
        else:
            yield from _from_lists(
                pa.nulls(len(records.numbers)) if at is None else records.columns[at], series, layout
            )


def _from_columns(columns: Sequence[pa.Array], series: Series, layout: TableLayout) -> Iterator[Block]:
    rows = len(columns[0])
    values, faults, done = _empty(rows, len(columns)), [], 0
    # One long array costs one call to type, where hundreds of short ones would cost hundreds.
    for _, alike in groupby(columns, key=lambda column: column.type):
        numbers, found = _type(pa.concat_arrays(list(alike)), series, layout)
        points = numbers.reshape(-1, rows)
        _transpose(points, values, done)
        faults += [fault._replace(cells=np.asarray(fault.cells.reshape(-1, rows).any(axis=0))) for fault in found]
        done += len(points)
    yield Block(None, values, faults)


def _from_lists(lists: pa.Array, series: Series, layout: TableLayout) -> Iterator[Block]:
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
        numbers, faults = _type(cells, series, layout)
        faults = [fault._replace(cells=np.asarray(fault.cells.reshape(-1, length).any(axis=1))) for fault in faults]
        values = _empty(len(rows), int(length))
        values[:] = numbers.reshape(-1, length)
        yield Block(rows, values, faults)


def _type(cells: pa.Array, series: Series, layout: TableLayout) -> tuple[np.ndarray, list[Fault]]:
    values, faults = type_numbers(cells, pa.float32(), series.name, layout, f"a point of {series.name}")
    values.flags.writeable = False  # as it is without nulls; Numba would compile for both
    return values, faults


def _empty(rows: int, points: int) -> np.ndarray:
    # Arrow's pool reuses its pages, where NumPy would fault new ones in for every batch.
    return np.frombuffer(pa.allocate_buffer(4 * rows * points), np.float32).reshape(rows, points)


@numba.njit(cache=True, nogil=True)
def _transpose(points: np.ndarray, values: np.ndarray, first_point: int) -> None:
    """Through a tile that stays in cache, so that memory is read and written in long runs."""
    tile = np.empty((len(points), _TILE + 16), np.float32)  # padded, or its rows would share cache sets
    for start in range(0, len(values), _TILE):
        scans = min(_TILE, len(values) - start)
        for point in range(len(points)):
            strip, held = points[point, start:], tile[point]
            for scan in range(scans):
                held[scan] = strip[scan]
        for scan in range(scans):
            row = values[start + scan, first_point:]
            for point in range(len(points)):
                row[point] = tile[point, scan]
