"""Turns the records under one header into typed, joined and validated scans."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition
from octdx.inputs.cells.dates import ages_at
from octdx.inputs.cells.series import SeriesBlock, blocks_of
from octdx.inputs.columns.header import other_eye
from octdx.inputs.columns.selection import Selection
from octdx.inputs.covariates.join import Join
from octdx.inputs.covariates.loading import SideFiles
from octdx.inputs.covariates.matching import SideRows
from octdx.inputs.formats.parser import Records
from octdx.inputs.hashing import hash_scans
from octdx.inputs.images.looking import ROWS_WITH_IMAGES, Look, look_now, read_images
from octdx.inputs.layout import Layout
from octdx.inputs.marks import (
    UNREAD,
    mark_lacking,
    mark_piled_birth_dates,
    mark_piled_codes,
    mark_quality_scale,
    mark_uncarried,
    mark_unusual,
)
from octdx.inputs.rows import TypedRows, not_scanned, type_rows
from octdx.schema.carrying import BIOMETRY, LASTING, Origin, origin_of
from octdx.schema.columns import (
    AGE,
    BIRTH_DATE,
    COVARIATES,
    EXAM_DATE,
    EYE,
    PERSON_ID,
    SEX,
    UNDATED_TIMES,
    Image,
    is_measurement,
)
from octdx.schema.fields import KEPT
from octdx.schema.rows import AGE_UNDATED, MEASUREMENT_HASH, N_COVARIATES, SCAN_HASH
from octdx.schema.scans import MALFORMED_ROW, Rejections, Scans, mask_of


@dataclass(frozen=True, eq=False, repr=False)
class ScanBuilder:
    """Builds scans from the records of any files that have one header."""

    condition: Condition
    layout: Layout
    keep: tuple[str, ...]
    sides: tuple[SideFiles, ...]
    selection: Selection
    other_forms: SideRows | None = None  # a REDCap file's own rows, which give each person's demographics

    @cached_property
    def images(self) -> list[Image]:
        return [column for column in self.condition.images if column.name in self.selection.present]

    @cached_property
    def within_days(self) -> dict[str, int]:
        """The narrowest `within_days` for each kind of biometry: the layout's, or that of a table that gives it."""
        limits = [
            (BIOMETRY, self.layout.within_days),
            *((each.table.columns, each.layout.within_days) for each in self.sides),
        ]
        by_name = {name: [days for names, days in limits if name in names and days is not None] for name in BIOMETRY}
        return {name: min(days) for name, days in by_name.items() if days}

    @property
    def min_quality(self) -> float | None:
        return self.condition.min_quality if self.layout.min_quality is None else self.layout.min_quality

    def scans(self, records: Records, files: pa.Array, look: Look = look_now) -> Iterator[Scans]:
        """Yield the records' scans. `files` names each record's file."""
        column_map = self.selection.column_map
        typed = [type_rows(records, column_map, view, self.min_quality) for view in column_map.views]
        by_view = {
            (view.visit, view.eye): dict(rows.columns) for view, rows in zip(column_map.views, typed, strict=True)
        }
        series = column_map.series if column_map.series and column_map.series.name in self.selection.present else None
        file = files[0].as_py() if len(files) else None  # a batch with images has only one
        for view, rows in zip(column_map.views, typed, strict=True):
            rows.row_rejections += not_scanned(records, view, column_map, rows, self.other_forms is not None)
            join, born = self._complete(rows, by_view.get((view.visit, other_eye(view.eye)), {}) if view.eye else {})
            notes, marks = join.notes, self._marks(rows, join, born, files)
            table = pa.table({**rows.columns, "source_file": files, "source_row": records.numbers})
            blocks = blocks_of(records, view.series, series, column_map.layout)
            for block in _small(blocks, len(table)) if self.images else blocks:
                at, part = (slice(None), table) if block.rows is None else (block.rows, table.take(block.rows))
                rejections = Rejections(len(part), [*(each.at(at) for each in rows.rejections), *block.rejections])
                part, images = read_images(part, self.images, rejections, file, look)
                scans = Scans(
                    _with_hashes(part, block.values, self.selection.present, self.condition),
                    block.values,
                    self.selection.present,
                    rejections,
                    notes={code: mask[at] for code, mask in notes.items()},
                    marks={code: mask[at] for code, mask in marks.items()},
                    within_days=self.within_days,
                    images=images,
                )
                may_lack = (*self.layout.ignore, *self.layout.may_be_empty)
                scans.marks |= self.condition.mark(scans, self.layout.as_measured, may_lack)
                yield scans

    def _marks(self, rows: TypedRows, join: Join, born: pa.Array, files: pa.Array) -> dict[str, np.ndarray]:
        """Mark the scans that the file checks count."""
        selection, columns, may_be_empty = self.selection, self.selection.column_map.columns, self.layout.may_be_empty
        matched = {name: mask for name, mask in join.matched.items() if name not in may_be_empty}
        return (
            mark_unusual(rows.columns, columns, selection.needed, matched)
            | mark_uncarried(rows.columns, selection.awaited)
            | mark_lacking(rows.columns, selection.present, may_be_empty)
            | mark_piled_codes(rows.columns, columns, files, self.layout)
            | mark_piled_birth_dates(born, rows.columns[PERSON_ID.name], files, self.layout)
            | mark_quality_scale(rows.columns["quality"], self.min_quality, self.condition.min_quality, self.layout)
            | {f"{UNREAD} {name} {own}": np.ones(len(files), bool) for name, own in selection.unread.items()}
        )

    def _complete(self, rows: TypedRows, fellow: dict[str, pa.Array]) -> tuple[Join, pa.Array]:
        """Add the site to the ids, and fill gaps from side tables, the fellow eye and birth dates.

        Also return the birth dates that gave an age.
        """
        columns, selection = rows.columns, self.selection
        if self.layout.ids_per_site:
            rows.prefix_sites()
        rows.check_times()
        as_read = dict(columns)
        join = Join(columns, {side.name: side.table for side in self.sides}, self.other_forms)
        join.fill({*selection.fillable, *(KEPT + name for name in self.keep)} - {AGE.name})
        join.fill_from_fellow_eye([name for name in self.layout.fellow_eye if name in selection.fillable], fellow)

        born, rejections = columns.pop(BIRTH_DATE.name), rows.cell_rejections.pop(BIRTH_DATE.name, [])
        lacking = mask_of(columns[AGE.name].is_null())
        if BIRTH_DATE.name in selection.present and lacking.any():
            ages, implausible = ages_at(born, columns[EXAM_DATE.name])
            columns[AGE.name] = pc.coalesce(columns[AGE.name], ages)
            rows.cell_rejections[BIRTH_DATE.name] = [
                each._replace(mask=each.mask & lacking) for each in (*rejections, *implausible)
            ]
        join.fill([AGE.name])  # last, since a side table's age is not the age at the scan
        columns[AGE_UNDATED] = pa.array(join.has_undated_age)
        for column in self.condition.columns:
            if column.required:
                rows.require(column.name)
        columns |= self._origins(rows, as_read, join, born)
        return join, pc.if_else(lacking, born, None)

    def _origins(
        self, rows: TypedRows, as_read: dict[str, pa.Array], join: Join, born: pa.Array
    ) -> dict[str, pa.Array]:
        """Say for each lasting value whether a scan can give it to the person's other scans, or lacks it."""
        columns, origins = rows.columns | {BIRTH_DATE.name: born}, {}
        rejections = Rejections(len(columns[AGE.name]), rows.rejections)
        is_whole = Rejections(
            len(columns[AGE.name]), (each for each in rows.rejections if each.reason == MALFORMED_ROW)
        ).usable
        needs_age = mask_of(columns[AGE.name].is_null()) & mask_of(columns[EXAM_DATE.name].is_valid())
        for name in (name for name in LASTING if name in columns):
            gives = is_whole & mask_of((as_read if name in self.within_days else columns)[name].is_valid())
            lacks = rejections.usable & (needs_age if name == BIRTH_DATE.name else mask_of(columns[name].is_null()))
            origin = np.select(
                [join.is_carried(name), gives, lacks], [Origin.DISTANT, Origin.GIVES, Origin.LACKS], Origin.KEEPS
            )
            origins[origin_of(name)] = pa.array(origin.astype(np.int8))
        return origins


def _small(blocks: Iterable[SeriesBlock], rows: int) -> Iterator[SeriesBlock]:
    """Cut blocks into smaller ones, since a row with images takes far more memory than one without."""
    for part, values, rejections in blocks:
        positions = np.arange(rows) if part is None else part
        for start in range(0, len(positions), ROWS_WITH_IMAGES):
            at = slice(start, start + ROWS_WITH_IMAGES)
            own = [each.at(at) for each in rejections]
            yield SeriesBlock(positions[at], None if values is None else values[at], own)


def _with_hashes(table: pa.Table, values: np.ndarray | None, present: frozenset[str], condition: Condition) -> pa.Table:
    """Add what it takes to tell copies of one scan from rescans, and to choose among either."""
    # A scan keeps its hashes when its id, eye or date is corrected.
    hashed = present - {PERSON_ID.name, EYE.name, EXAM_DATE.name, *UNDATED_TIMES}
    columns = {name: table[name].chunk(0) for name in table.column_names if name in hashed}
    names = [each.name for each in condition.columns if is_measurement(each) and each.name in columns]
    measured = hash_scans({name: _as_float32(columns.pop(name)) for name in names}, values, len(table))
    covariates = (mask_of(columns[name].is_valid()) for name in (*COVARIATES, SEX.name) if name in columns)
    return (
        table.append_column(SCAN_HASH, pa.array(measured + hash_scans(columns, None, len(table))))
        .append_column(MEASUREMENT_HASH, pa.array(measured))
        .append_column(N_COVARIATES, pa.array(sum(covariates, np.zeros(len(table), np.int32))))
    )


def _as_float32(cells: pa.Array) -> pa.Array:
    """Round numbers, since a CSV file's copy of a float32 column differs from it in the further digits."""
    return cells.cast(pa.float32(), safe=False) if pa.types.is_floating(cells.type) else cells
