"""Types small files together, since a batch costs milliseconds however few rows it has."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from octdx.inputs.formats import naming_failures
from octdx.inputs.formats.parser import BATCH_CELLS, Records
from octdx.inputs.scan_builder import ScanBuilder
from octdx.schema.scans import Scans, without_dictionary
from octdx.storage import Location

_SMALL_CELLS = 1 << 16


class SmallFiles:
    """Holds the records of small files until `scans` types those that are alike as one batch."""

    def __init__(self) -> None:
        self.builders: dict[Hashable, ScanBuilder] = {}  # by header
        self._alike: dict[tuple[ScanBuilder, Hashable], list[tuple[str, Records]]] = defaultdict(list)
        self._cells = 0

    def hold(self, builder: ScanBuilder, file: str, records: Records) -> bool:
        """Keep the records for later, and return whether they were kept.

        They are not if they are many, or if their own file matters: images' paths start at it, its other forms give
        demographics, and an unfinished last line is judged by its other lines.
        """
        positions = builder.selection.column_map.positions
        cells = len(records.numbers) * len(positions)
        has_own_needs = builder.images or builder.other_forms or records.unfinished is not None
        if has_own_needs or cells > min(_SMALL_CELLS, BATCH_CELLS - self._cells):
            return False
        columns = {
            at: without_dictionary(records.columns[at]) for at in (records.columns if records.points else positions)
        }
        types = tuple(column.type for column in columns.values())
        if any(map(pa.types.is_nested, types)):  # whose cells were not counted
            return False
        causes = tuple((rejection.reason, rejection.detail) for rejection in records.rejections)
        self._alike[builder, (types, causes)].append((file, records._replace(columns=columns)))
        self._cells += cells
        return True

    def scans(self) -> Iterator[Scans]:
        """Yield the scans of all the records that are held."""
        for (builder, _), held in self._alike.items():
            try:
                yield from _together(builder, held)
            except Exception:
                for file, records in held:  # to find which of them it is about
                    with naming_failures(Location(file)):
                        list(_together(builder, [(file, records)]))
                raise


def _together(builder: ScanBuilder, held: Sequence[tuple[str, Records]]) -> Iterator[Scans]:
    files, parts = zip(*held, strict=True)
    of_record = np.repeat(np.arange(len(files)), [len(each.numbers) for each in parts])
    return builder.scans(_joined(parts), pa.array(files).take(of_record).dictionary_encode())


def _joined(parts: Sequence[Records]) -> Records:
    columns = {at: pa.concat_arrays([each.columns[at] for each in parts]) for at in parts[0].columns}
    rejections = [
        alike[0]._replace(mask=np.concatenate([each.mask for each in alike]))
        for alike in zip(*(each.rejections for each in parts), strict=True)
    ]
    points = [each.points for each in parts if each.points]  # all or none, since their columns are alike
    joined = points[0]._replace(values=np.concatenate([each.values for each in points])) if points else None
    return Records(columns, np.concatenate([each.numbers for each in parts]), rejections, points=joined)
