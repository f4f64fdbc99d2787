"""A run's partitions, as Arrow files in its folder. Its tables are made from them, and so is a withdrawal."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from octdx.pipeline.pieces import select_share
from octdx.schema.rows import Partition
from octdx.storage import Location, concurrently
from octdx.storage.arrow import read_arrow, write_arrow

_PARTITIONS_AT_ONCE = 4  # to download; each is held in memory on its way


class StoredPartitions(Sequence[Partition]):
    """The partitions in one run's folder. Each is loaded when it is asked for, so that no process holds them all."""

    def __init__(self, run_folder: Location, count: int) -> None:
        self.run_folder, self._count = run_folder, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: Any) -> Any:
        if number not in range(len(self)):
            raise IndexError
        return self.load(number)

    def load(self, number: int) -> Partition:
        """Load a partition. On a disk its files are only mapped, so the columns that are not used cost nothing."""
        files = self._files_of(number)
        return Partition(*(map(read_arrow, files) if self.run_folder.is_local else concurrently(read_arrow, files)))

    def load_columns(self, number: int, table: str, columns: Sequence[str]) -> pa.Table:
        return read_arrow(self._file(number, table), columns=columns)

    def load_share(self, number: int, partitions: int, tables: Sequence[str]) -> list[pa.Table]:
        """Load some tables' rows of the people who are in one partition of another run, which has `partitions`."""
        first = number * len(self) // partitions
        own = range(first, first + max(1, len(self) // partitions))
        files = [self._file(each, table) for table in tables for each in own]
        loaded = batched(concurrently(read_arrow, files), len(own), strict=True)
        joined = [pa.concat_tables(parts, promote_options="permissive") for parts in loaded]
        return [select_share(rows, number, partitions) for rows in joined] if len(self) < partitions else joined

    def save(self, number: int, partition: Partition) -> None:
        files = dict(zip(self._files_of(number), partition, strict=True))
        concurrently(lambda file: write_arrow(file, files[file], durable=True), files)

    @property
    def files(self) -> list[Location]:
        return [file for number in range(len(self)) for file in self._files_of(number)]

    @contextmanager
    def download_locally(self) -> Iterator[StoredPartitions]:
        """Give the same partitions on this machine's disk, for work that reads them several times."""
        if self.run_folder.is_local:
            yield self
            return
        with TemporaryDirectory(prefix="octdx-") as folder:
            local = StoredPartitions(Location.of(folder), len(self))
            pairs, at_once = (
                list(zip(self.files, local.files, strict=True)),
                _PARTITIONS_AT_ONCE * len(Partition._fields),
            )
            for start in range(0, len(pairs), at_once):
                concurrently(lambda pair: pair[1].write(pair[0].read(), durable=False), pairs[start : start + at_once])
            yield local

    def _files_of(self, number: int) -> list[Location]:
        return [self._file(number, table) for table in Partition._fields]

    def _file(self, number: int, table: str) -> Location:
        return self.run_folder / "partitions" / f"{number}-{table}.arrow"
