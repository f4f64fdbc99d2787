"""Small files wait here to be typed together, since a batch costs milliseconds however few rows it has."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from octdx.inputs.cells.texts import unwrapped
from octdx.inputs.columns.selection import Selection
from octdx.inputs.formats.source import BATCH_CELLS, Records

_SMALL_CELLS = 1 << 16


class Pool:
    def __init__(self) -> None:
        self.selections: dict[Hashable, Selection] = {}  # by header
        self._alike: dict[tuple[Hashable, ...], list[tuple[str, Records]]] = defaultdict(list)
        self._cells = 0

    def takes(self, header: Hashable, file: str, records: Records) -> bool:
        """Not a file whose last line is unfinished: that is judged by the file's own other lines."""
        positions = self.selections[header].places.positions
        cells = len(records.numbers) * len(positions)
        if cells > _SMALL_CELLS or self._cells + cells > BATCH_CELLS or records.unfinished is not None:
            return False
        columns = {at: unwrapped(records.columns[at]) for at in positions}
        types = tuple(column.type for column in columns.values())
        if any(map(pa.types.is_nested, types)):  # whose cells were not counted
            return False
        causes = tuple((fault.reason, fault.detail) for fault in records.faults)
        self._alike[header, types, causes].append((file, records._replace(columns=columns)))
        self._cells += cells
        return True

    def batches(self) -> Iterator[tuple[Selection, pa.DictionaryArray, Records]]:
        """With each record's file."""
        for (header, *_), held in self._alike.items():
            files, parts = zip(*held, strict=True)
            of_record = np.repeat(np.arange(len(files), dtype=np.int32), [len(each.numbers) for each in parts])
            yield self.selections[header], pa.array(files).take(of_record).dictionary_encode(), _joined(parts)


def _joined(parts: Sequence[Records]) -> Records:
    columns = {at: pa.concat_arrays([each.columns[at] for each in parts]) for at in parts[0].columns}
    faults = [
        alike[0]._replace(cells=np.concatenate([each.cells for each in alike]))
        for alike in zip(*(each.faults for each in parts), strict=True)
    ]
    return Records(columns, np.concatenate([each.numbers for each in parts]), faults)
