"""Types small files together, since a batch costs milliseconds however few rows it has."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from octdx.inputs.formats import naming_failures
from octdx.inputs.formats.source import BATCH_CELLS, Records
from octdx.inputs.reading import Reading
from octdx.schema.scans import Scans, without_dictionary
from octdx.storage import Location

_SMALL_CELLS = 1 << 16


class Pool:
    """Holds the records of small files until `scans` types those that are alike as one batch."""

    def __init__(self) -> None:
        self.readings: dict[Hashable, Reading] = {}  # by header
        self._alike: dict[tuple[Reading, Hashable], list[tuple[str, Records]]] = defaultdict(list)
        self._cells = 0

    def takes(self, reading: Reading, file: str, records: Records) -> bool:
        """Keep the records for later, and return whether they were kept.

        They are not if they are many, or if their own file matters: images' paths start at it, and an unfinished last
        line is judged by its other lines.
        """
        positions = reading.selection.places.positions
        cells = len(records.numbers) * len(positions)
        if reading.images or records.unfinished is not None or cells > min(_SMALL_CELLS, BATCH_CELLS - self._cells):
            return False
        columns = {at: without_dictionary(records.columns[at]) for at in positions}
        types = tuple(column.type for column in columns.values())
        if any(map(pa.types.is_nested, types)):  # whose cells were not counted
            return False
        causes = tuple((fault.reason, fault.detail) for fault in records.faults)
        self._alike[reading, (types, causes)].append((file, records._replace(columns=columns)))
        self._cells += cells
        return True

    def scans(self) -> Iterator[Scans]:
        """Yield the scans of all the records that are held."""
        for (reading, _), held in self._alike.items():
            try:
                yield from _together(reading, held)
            except Exception:
                for file, records in held:  # to find which of them it is about
                    with naming_failures(Location(file)):
                        list(_together(reading, [(file, records)]))
                raise


def _together(reading: Reading, held: Sequence[tuple[str, Records]]) -> Iterator[Scans]:
    files, parts = zip(*held, strict=True)
    of_record = np.repeat(np.arange(len(files)), [len(each.numbers) for each in parts])
    return reading.scans(_joined(parts), pa.array(files).take(of_record).dictionary_encode())


def _joined(parts: Sequence[Records]) -> Records:
    columns = {at: pa.concat_arrays([each.columns[at] for each in parts]) for at in parts[0].columns}
    faults = [
        alike[0]._replace(cells=np.concatenate([each.cells for each in alike]))
        for alike in zip(*(each.faults for each in parts), strict=True)
    ]
    return Records(columns, np.concatenate([each.numbers for each in parts]), faults)
