"""Turns a series' Arrow columns into one contiguous row of float32 for each scan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.compiling import compiled
from octdx.errors import OctdxError
from octdx.inputs.cells import refusing_other_types
from octdx.inputs.cells.numbers import type_numbers
from octdx.inputs.formats.parser import STRIP_COLUMNS, Records, strips_of
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import Series
from octdx.schema.scans import MISSING_VALUE, Rejection


class SeriesBlock(NamedTuple):
    """The scans of a batch whose series have one length."""

    rows: np.ndarray | None  # their positions, or None for the whole batch
    values: np.ndarray | None  # None where no series is read
    rejections: list[Rejection]


def blocks_of(
    records: Records, at: list[int] | int | None, series: Series | None, layout: TableLayout
) -> Iterator[SeriesBlock]:
    """Yield the batch's series, in one block for each length.

    `at` is where the numbered columns or the list column are, or None if the file has them for the other eye only.
    Numbered columns are taken out of `records`, so that the next ones are decoded into their memory.
    """
    if series is None:
        yield SeriesBlock(None, None, [])
    elif isinstance(at, list) and records.points:
        points = records.points.at(at)
        numbers = type_numbers(pa.array(points.ravel()), pa.float32(), series.name, layout, series.name)[0]
        # Numbers that the layout leaves as they are need no copy.
        yield SeriesBlock(None, points if np.may_share_memory(numbers, points) else numbers.reshape(points.shape), [])
    elif isinstance(at, list):
        yield _from_columns(records, at, series, layout)
    else:
        lists = pa.nulls(len(records.numbers)) if at is None else records.columns[at]
        with refusing_other_types(series.name, "numbers"):
            yield from _from_lists(lists, series, layout)


def _from_columns(records: Records, positions: Sequence[int], series: Series, layout: TableLayout) -> SeriesBlock:
    rows, done = len(records.numbers), 0
    values, rejected = (
        _empty(rows, len(positions)),
        defaultdict[tuple[str, str], np.ndarray](lambda: np.zeros(rows, bool)),
    )
    for strip in strips_of(positions, rows):
        columns = [records.columns[at] for at in strip]
        for at in strip:
            del records.columns[at]
        # One long array costs one call to type, where many short ones would cost many.
        for _, alike in groupby(columns, key=lambda column: column.type):
            with refusing_other_types(series.name, "numbers"):
                numbers, rejections = _type(pa.concat_arrays(list(alike)), series, layout)
            _transpose(numbers, values, done)
            done += len(numbers) // rows
            for cells, reason, detail in rejections:
                rejected[reason, detail] |= cells.reshape(-1, rows).any(axis=0)
    return SeriesBlock(None, values, [Rejection(cells, *cause) for cause, cells in rejected.items()])


def _from_lists(lists: pa.Array, series: Series, layout: TableLayout) -> Iterator[SeriesBlock]:
    if not (pa.types.is_nested(lists.type) or lists.null_count == len(lists)):
        raise OctdxError(
            f"{series.name} does not hold lists of numbers. In CSV, give each point its own column: "
            f"{series.prefix}_000, {series.prefix}_001, ..."
        )
    if not pa.types.is_nested(lists.type):
        lists = pa.nulls(len(lists), pa.list_(pa.float32()))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    is_empty = lengths == 0
    lengths = np.where(np.isin(lengths, series.lengths), lengths, 0)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        if not length:
            detail = f"{series.name} has not {series.describe_lengths()} points"
            rejection = Rejection(~is_empty[rows], MISSING_VALUE, detail)  # an empty one is for the model to judge
            yield SeriesBlock(rows, np.full((len(rows), series.lengths[0]), np.nan, np.float32), [rejection])
            continue
        cells = (lists if len(rows) == len(lists) else lists.take(rows)).flatten()
        numbers, rejections = _type(cells, series, layout)
        rejections = [
            rejection._replace(mask=np.asarray(rejection.mask.reshape(-1, length).any(axis=1)))
            for rejection in rejections
        ]
        values = _empty(len(rows), int(length))
        values[:] = numbers.reshape(-1, length)
        yield SeriesBlock(rows, values, rejections)


def _type(cells: pa.Array, series: Series, layout: TableLayout) -> tuple[np.ndarray, list[Rejection]]:
    values, rejections = type_numbers(cells, pa.float32(), series.name, layout, f"a point of {series.name}")
    values.flags.writeable = False  # as it is without nulls; Numba would compile for both
    return values, rejections


def _empty(rows: int, points: int) -> np.ndarray:
    # Arrow's pool reuses its pages, where NumPy would fault new ones in for every batch.
    return np.frombuffer(pa.allocate_buffer(4 * rows * points), np.float32).reshape(rows, points)


@compiled()
def _transpose(columns: np.ndarray, values: np.ndarray, first_point: int) -> None:
    """Copy `columns`, which lie end to end, into each scan's row, a whole line of the cache at a time."""
    scans, at = len(values), np.uint64  # unsigned indices are not checked for being negative
    whole = len(columns) // scans // STRIP_COLUMNS * STRIP_COLUMNS
    for start in range(0, whole, STRIP_COLUMNS):
        for scan in range(scans):
            for point in range(start, start + STRIP_COLUMNS):
                values[scan, at(first_point + point)] = columns[at(point * scans + scan)]
    for point in range(whole, len(columns) // scans):
        values[:, first_point + point] = columns[point * scans : (point + 1) * scans]
