"""What the reader asks of a format."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

BATCH_CELLS = 1 << 24  # bounds a worker's memory, however wide the rows are


class Records(NamedTuple):
    columns: dict[int, pa.Array]  # by position in the header
    numbers: np.ndarray  # each record's number in its file, from 1
    malformed: np.ndarray | None = None  # a mask of records whose cells could not be told apart


class Source(Protocol):
    header: list[str]

    def batches(self, positions: Sequence[int]) -> Iterator[Records]: ...


def batch_rows(columns: int, has_lists: bool) -> int:
    return BATCH_CELLS // (800 if has_lists else max(columns, 128))
