"""Defines what the reader asks of a format: a header, and batches of untyped cells."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.schema.columns import Column, Series
from octdx.schema.scans import Rejection

BATCH_CELLS = 24_000_000  # bounds a worker's memory, however wide the rows are
STRIP_COLUMNS = 16  # of float32, one line of the cache
_STRIP_CELLS = 1 << 17
DAMAGED = "A file is damaged, unfinished or not what its name says. Export it again, or exclude it."

ReadAs = Mapping[int, Column | Series]  # by position in the header
UNSAID: ReadAs = {}


class Points(NamedTuple):
    """Profiles' numbered columns, which a format has decoded together."""

    positions: tuple[int, ...]  # in the header, rising
    values: np.ndarray  # (records, positions); NaN where empty

    def at(self, positions: Sequence[int]) -> np.ndarray:
        if tuple(positions) == self.positions:
            return self.values
        return self.values.take(np.searchsorted(self.positions, positions), axis=1)


class Records(NamedTuple):
    """A batch of a file's rows, before they are typed."""

    columns: dict[int, pa.Array]  # by position in the header
    numbers: np.ndarray  # each record's number in its file, from 1
    rejections: Sequence[Rejection] = ()  # of whole records, such as those whose cells could not be told apart
    unfinished: int | None = None  # the position of a column whose last cell may have been cut short
    points: Points | None = None  # which are then not among `columns`


class Parser:
    """Reads the header and the cells of an open file or frame."""

    header: list[str]
    header_rows: Sequence[Sequence[str]] = ()  # where the names are in rows like any other: those rows
    labels: Mapping[int, Mapping[str, str]] = {}  # by position: the file's own value labels, keyed as `as_code` writes

    def batches(self, positions: Sequence[int], read_as: ReadAs = UNSAID) -> Iterator[Records]:
        """Yield the records in order, with the columns at these positions of the header.

        A format may use `read_as` to decode a column straight to its type.
        """
        raise NotImplementedError


def batch_rows(rows: int, columns: int, has_lists: bool = False) -> int:
    """Choose a batch size that divides the rows evenly. A small last batch costs nearly as much as a full one."""
    most = max(1, BATCH_CELLS // (800 if has_lists else max(columns, 128)))
    return math.ceil(rows / math.ceil(rows / most)) if rows else most


def strips_of(positions: Sequence[int], rows: int) -> Iterator[Sequence[int]]:
    """Cut wide rows into strips of a few columns, which stay in cache from decoding to typing."""
    width = STRIP_COLUMNS * max(1, _STRIP_CELLS // (STRIP_COLUMNS * rows))
    return (positions[start : start + width] for start in range(0, len(positions), width))


@contextmanager
def needing_extra(extra: str, files: str) -> Iterator[None]:
    """Explain a failed import in the block by naming the extra to install."""
    try:
        yield
    except ImportError:
        raise ConfigurationError(
            f"{files} need the extra `{extra}`, wherever octdx and its workers run. "
            f"In octdx's folder, run: pip install '.[{extra}]'"
        ) from None
