"""What the reader asks of a format."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.schema.scans import Fault

BATCH_CELLS = 1 << 24  # bounds a worker's memory, however wide the rows are
DAMAGED = "A file is damaged, unfinished or not what its name says. Export it again, or exclude it."


class Records(NamedTuple):
    columns: dict[int, pa.Array]  # by position in the header
    numbers: np.ndarray  # each record's number in its file, from 1
    faults: Sequence[Fault] = ()  # of whole records, such as those whose cells could not be told apart
    unfinished: int | None = None  # the position of a column whose last cell may have been cut short


class Source:
    header: list[str]
    labels: Mapping[int, Mapping[str, str]] = {}  # by position: what the file itself says that its codes mean

    def batches(self, positions: Sequence[int]) -> Iterator[Records]:
        raise NotImplementedError


def batch_rows(columns: int, has_lists: bool) -> int:
    return BATCH_CELLS // (800 if has_lists else max(columns, 128))


@contextmanager
def needing_extra(extra: str, files: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise ConfigurationError(
            f"{files} need the extra `{extra}`, wherever octdx and its workers run. "
            f"In octdx's folder, run: pip install '.[{extra}]'"
        ) from None
