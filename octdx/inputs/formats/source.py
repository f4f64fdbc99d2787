"""Defines what the reader asks of a format: a header, and batches of untyped cells."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.schema.scans import Rejection

BATCH_CELLS = 24_000_000  # bounds a worker's memory, however wide the rows are
STRIP_COLUMNS = 16  # of float32, one line of the cache
_STRIP_CELLS = 1 << 17
DAMAGED = "A file is damaged, unfinished or not what its name says. Export it again, or exclude it."


class Records(NamedTuple):
    """A batch of a file's rows, before they are typed."""

    columns: dict[int, pa.Array]  # by position in the header
    numbers: np.ndarray  # each record's number in its file, from 1
    rejections: Sequence[Rejection] = ()  # of whole records, such as those whose cells could not be told apart
    unfinished: int | None = None  # the position of a column whose last cell may have been cut short


class Source:
    """An open file or frame."""

    header: list[str]
    labels: Mapping[int, Mapping[str, str]] = {}  # by position: what the file itself says that its codes mean

    def batches(self, positions: Sequence[int]) -> Iterator[Records]:
        """Yield the records in order, with the columns at these positions of the header."""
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
