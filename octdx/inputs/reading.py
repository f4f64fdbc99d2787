"""Turns the records under one header into typed, joined and validated scans."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition
from octdx.inputs.cells import CARRIED
from octdx.inputs.cells.dates import ages_at
from octdx.inputs.cells.series import Block, blocks_of
from octdx.inputs.columns.selection import Selection
from octdx.inputs.covariates.join import Join
from octdx.inputs.covariates.loading import Side
from octdx.inputs.doubts import doubts_about, lacking_in, piles_in
from octdx.inputs.formats.source import Records
from octdx.inputs.hashing import hash_scans
from octdx.inputs.images.looking import ROWS_WITH_IMAGES, Look, look_now, read_images
from octdx.inputs.layout import Layout
from octdx.inputs.rows import Rows, not_scanned, type_rows
from octdx.schema.columns import AGE, BIRTH_DATE, EXAM_DATE, EYE, PERSON_ID, Image
from octdx.schema.scans import Rejections, Scans, mask_of


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """Builds scans from the records of any files that have one header."""

    condition: Condition
    layout: Layout
    keep: tuple[str, ...]
    sides: tuple[Side, ...]
    selection: Selection

    @cached_property
    def images(self) -> list[Image]:
        return [column for column in self.condition.images if column.name in self.selection.present]

    def scans(self, records: Records, files: pa.Array, look: Look = look_now) -> Iterator[Scans]:
        """Yield the records' scans. `files` names each record's file."""
        selection, places, count = self.selection, self.selection.places, len(records.numbers)
        cut = self.condition.min_quality if self.layout.min_quality is None else self.layout.min_quality
        typed = [type_rows(records, places, view, cut) for view in places.views]
        in_same_row = [dict(rows.columns) for rows in reversed(typed)] if len(typed) > 1 else [{}]
        declared = places.series if places.series and places.series.name in selection.present else None
        pictured, file = self.images, files[0].as_py() if count else None
        for view, rows, fellow in zip(places.views, typed, in_same_row, strict=True):
            rows.row_faults += not_scanned(records, view, places, rows)
            join = self._complete(rows, fellow)
            matched = {name: each for name, each in join.matched.items() if name not in self.layout.may_be_empty}
            doubts, notes = doubts_about(rows.columns, places.columns, selection.needed, matched), join.notes
            doubts |= lacking_in(rows.columns, selection.present, self.layout.may_be_empty)
            doubts |= piles_in(rows.columns, places.columns, files, self.layout)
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

    def _complete(self, rows: Rows, fellow: dict[str, pa.Array]) -> Join:
        """Add the site to the ids, and fill gaps from side tables, the fellow eye and birth dates."""
        columns, selection = rows.columns, self.selection
        if self.layout.ids_per_site:
            rows.prefix_sites()
        join = Join(columns, {side.name: side.table for side in self.sides})
        join.fill({*selection.fillable, *(CARRIED + name for name in self.keep)} - {AGE.name})
        join.fill_from_fellow_eye([name for name in self.layout.fellow_eye if name in selection.fillable], fellow)

        born, faults = columns.pop(BIRTH_DATE.name), rows.cell_faults.pop(BIRTH_DATE.name, [])
        if BIRTH_DATE.name in selection.present and columns[AGE.name].null_count:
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
    """Cut blocks into smaller ones, since a row with images takes far more memory than one without."""
    for part, values, faults in blocks:
        positions = np.arange(rows) if part is None else part
        for start in range(0, len(positions), ROWS_WITH_IMAGES):
            at = slice(start, start + ROWS_WITH_IMAGES)
            own = [fault._replace(cells=fault.cells[at]) for fault in faults]
            yield Block(positions[at], None if values is None else values[at], own)


def _with_hashes(table: pa.Table, values: np.ndarray | None, present: frozenset[str]) -> pa.Table:
    """Add the hash that breaks ties between scans."""
    # Only scans of one eye and visit are ever compared by it.
    hashed = present - {PERSON_ID.name, EYE.name, EXAM_DATE.name}
    columns = {name: table[name].chunk(0) for name in table.column_names if name in hashed}
    return table.append_column("scan:hash", pa.array(hash_scans(columns, values, table.num_rows)))
