"""Reads any source into batches of typed, joined and validated scans."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition
from octdx.errors import OctdxError
from octdx.inputs.cells import CARRIED
from octdx.inputs.cells.dates import ages_at
from octdx.inputs.cells.series import Block, blocks_of
from octdx.inputs.columns.header import likeness_for
from octdx.inputs.columns.selection import ChooseColumns, Selection, select
from octdx.inputs.covariates.join import Join
from octdx.inputs.covariates.loading import Side
from octdx.inputs.doubts import doubts_about, lacking_in
from octdx.inputs.formats import open_source
from octdx.inputs.formats.source import Records, Source
from octdx.inputs.hashing import hash_scans
from octdx.inputs.images.looking import ROWS_WITH_IMAGES, Look, look_now, read_images
from octdx.inputs.layout import Layout
from octdx.inputs.layout.checks import check_layout
from octdx.inputs.pool import Pool
from octdx.inputs.records import Rows, not_scanned, type_rows
from octdx.schema.columns import AGE, BIRTH_DATE, EXAM_DATE, EYE, PERSON_ID, Image
from octdx.schema.scans import Rejections, Scans, mask_of
from octdx.storage import Location


@dataclass(frozen=True, repr=False)
class Reader:
    condition: Condition
    layout: Layout
    choose_columns: ChooseColumns
    keep: tuple[str, ...] = ()
    sides: tuple[Side, ...] = field(init=False)  # listed once, so that all of a run sees the same versions

    def __post_init__(self) -> None:
        check_layout(self.layout, self.condition)
        sides = (Side.of(name, self.layout, self.condition, self.keep) for name in self.layout.covariates)
        object.__setattr__(self, "sides", tuple(sides))

    def open(self, file: Location, parts: range | None = None) -> AbstractContextManager[Source]:
        return open_source(file, self.layout, likeness_for(self.condition.columns, self.layout), parts)

    def read_file(
        self, file: Location, parts: range | None = None, look: Look = look_now, pool: Pool | None = None
    ) -> Iterator[Scans]:
        """A side table's file holds no scans. A small one's may be left in the `pool`, for `read_pool`."""
        if not any(file == each.location for side in self.sides for each in side.files):
            with self.open(file, parts) as source:
                yield from self.read(source, file.url, look, pool)

    def read_pool(self, pool: Pool) -> Iterator[Scans]:
        for selection, files, records in pool.batches():
            try:
                yield from self._batch(selection, files, look_now, records)
            except OctdxError as error:
                error.file = error.file or files[0].as_py()  # it is about the columns, which all of them share
                raise

    def joined_digest(self, people: pa.Array) -> str:
        """Changes whenever what side tables add to these people's scans could. Empty without side tables."""
        digests = b"".join(side.table.digest(people) for side in self.sides)
        return hashlib.sha256(digests).hexdigest()[:32] if self.sides else ""

    def warnings(self) -> list[str]:
        """Of side tables' rows and files that were not used. Without a readable id they reach no scan's notes."""
        unused = [(side, side.table.rows.num_rows - side.table.rows["reason"].null_count) for side in self.sides]
        return [
            f"Side table {side.name} has {what}. `octdx check` lists what it holds."
            for side, rows in unused
            for count, what in ((rows, "rows that cannot be used"), (side.passed_over, "files that are not read"))
            if count
        ]

    def select(self, source: Source) -> Selection:
        joined = {name for side in self.sides for name in side.table.columns}
        return select(source, self.condition, self.layout, self.choose_columns, self.keep, joined)

    def read(
        self, source: Source, file: str | None, look: Look = look_now, pool: Pool | None = None
    ) -> Iterator[Scans]:
        header, selections = (*source.header, repr(source.labels)), pool.selections if pool else {}
        selection = selections[header] = selections.get(header) or self.select(source)
        if self._images_in(selection):  # whose paths start at their own file
            pool = None

        def scans_of(records: Records) -> Iterator[Scans]:
            if pool and file and pool.takes(header, file, records):
                return iter(())
            files = pa.array([file], pa.string()).dictionary_encode().take(np.zeros(len(records.numbers), np.int32))
            return self._batch(selection, files, look, records)

        # Unlike a loop, these hold nothing of one batch while the next is decoded, so its memory is reused.
        return chain.from_iterable(map(scans_of, source.batches(selection.places.positions)))

    def _images_in(self, selection: Selection) -> list[Image]:
        return [column for column in self.condition.images if column.name in selection.present]

    def _batch(self, selection: Selection, files: pa.Array, look: Look, records: Records) -> Iterator[Scans]:
        places, count = selection.places, len(records.numbers)
        cut = self.condition.min_quality if self.layout.min_quality is None else self.layout.min_quality
        typed = [type_rows(records, places, view, cut) for view in places.views]
        in_same_row = [dict(rows.columns) for rows in reversed(typed)] if len(typed) > 1 else [{}]
        declared = places.series if places.series and places.series.name in selection.present else None
        pictured, file = self._images_in(selection), files[0].as_py() if count else None
        for view, rows, fellow in zip(places.views, typed, in_same_row, strict=True):
            rows.row_faults += not_scanned(records, view, places, rows)
            join = self._complete(rows, selection, fellow)
            matched = {name: each for name, each in join.matched.items() if name not in self.layout.may_be_empty}
            doubts, notes = doubts_about(rows.columns, places.columns, selection.needed, matched), join.notes
            doubts |= lacking_in(rows.columns, selection.present, self.layout.may_be_empty)
            table = pa.table({**rows.columns, "source_file": files, "source_row": records.numbers})
            blocks = blocks_of(records, view.series, declared, places.layout)
            for part, values, own_faults in _small(blocks, count) if pictured else blocks:
                at = slice(None) if part is None else part
                faults = [*(fault._replace(cells=fault.cells[at]) for fault in rows.faults), *own_faults]
                own = table if part is None else table.take(part)
                rejections = Rejections(own.num_rows, faults)
                own, images = read_images(own, pictured, rejections, file, look)
                own = _with_hashes(own, values, selection.present)
                marks = ({code: scans[at] for code, scans in each.items()} for each in (notes, doubts))
                yield Scans(own, values, selection.present, rejections, *marks, images=images)

    def _complete(self, rows: Rows, selection: Selection, fellow: dict[str, pa.Array]) -> Join:
        """Add the site to the ids, and what side tables and birth dates give."""
        columns, present = rows.columns, selection.present
        if self.layout.ids_per_site:
            rows.prefix_sites()
        join = Join(columns, {side.name: side.table for side in self.sides})
        join.fill({*selection.fillable, *(CARRIED + name for name in self.keep)} - {AGE.name})
        join.fill_from_fellows([name for name in self.layout.fellow_eye if name in selection.fillable], fellow)

        born, faults = columns.pop(BIRTH_DATE.name), rows.cell_faults.pop(BIRTH_DATE.name, [])
        if BIRTH_DATE.name in present and columns[AGE.name].null_count:
            lacking = mask_of(columns[AGE.name].is_null())
            ages, implausible = ages_at(born, columns[EXAM_DATE.name])
            columns[AGE.name] = pc.coalesce(columns[AGE.name], ages)
            rows.cell_faults[BIRTH_DATE.name] = [f._replace(cells=f.cells & lacking) for f in (*faults, *implausible)]
        join.fill([AGE.name])  # last, since a side table's age is not the age at the scan
        for column in self.condition.columns:
            if column.required:
                rows.require(column.name)
        return join


def _small(blocks: Iterable[Block], rows: int) -> Iterator[Block]:
    """A row with images takes far more memory than one without."""
    for part, values, faults in blocks:
        positions = np.arange(rows) if part is None else part
        for start in range(0, len(positions), ROWS_WITH_IMAGES):
            at = slice(start, start + ROWS_WITH_IMAGES)
            own = [fault._replace(cells=fault.cells[at]) for fault in faults]
            yield Block(positions[at], None if values is None else values[at], own)


def _with_hashes(table: pa.Table, values: np.ndarray | None, present: frozenset[str]) -> pa.Table:
    # Only scans of one eye and visit are ever compared by it.
    hashed = present - {PERSON_ID.name, EYE.name, EXAM_DATE.name}
    columns = {name: table[name].chunk(0) for name in table.column_names if name in hashed or name.startswith(CARRIED)}
    return table.append_column("scan:hash", pa.array(hash_scans(columns, values, table.num_rows)))
