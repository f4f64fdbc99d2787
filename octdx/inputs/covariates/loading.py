"""Reads a side table's files: when they are first needed, and once in each process for each version."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition
from octdx.errors import ConfigurationError, OctdxError, StoreError
from octdx.inputs.cells.texts import as_texts, looked_up, trimmed, unwrapped
from octdx.inputs.columns.column_map import ColumnMap, map_columns
from octdx.inputs.columns.header import header_scorer
from octdx.inputs.columns.selection import require
from octdx.inputs.columns.unread import advise_on_unread, find_unread
from octdx.inputs.covariates.matching import KEYS, LIFELONG, OF_PERSON, SideRows
from octdx.inputs.covariates.redcap import is_redcap
from octdx.inputs.files import find_inputs
from octdx.inputs.formats import naming_failures, open_parser
from octdx.inputs.formats.parser import Parser
from octdx.inputs.layout import Layout, SideTable
from octdx.inputs.refusals import RowsByCause, find_invalid, find_unclear
from octdx.inputs.rows import TypedRows, type_rows
from octdx.schema.columns import EXAM_DATE, EYE, PERSON_ID, SITE, UNDATED_TIMES, VISIT, Column, Image, Number
from octdx.schema.scans import Rejections, mask_of
from octdx.storage import SMALL_FILE_BYTES, Location, StoredFile, concurrently, explaining_store_errors

_OF_THE_SCAN = ("quality", "simulated")  # a biometer's quality is not the OCT's
_MOST_TABLES_HELD = 16

_held: dict[str, tuple[tuple[StoredFile, ...], SideRows]] = {}
_loading = threading.Lock()


@dataclass(frozen=True, repr=False)
class SideFiles:
    """The versions of the files that hold a side table. This is small enough to go with every task."""

    name: str
    layout: SideTable
    files: tuple[StoredFile, ...]
    unread_files: int
    condition: Condition
    keep: tuple[str, ...]
    ids_per_site: bool
    has_coded_visits: bool  # whether the scans' visits are names, which the table must then give numbers too

    @classmethod
    def of(cls, name: str, scans: Layout, condition: Condition, keep: tuple[str, ...]) -> SideFiles:
        """List the files of the side table that the scans' layout has under this name."""
        layout = scans.covariates[name]
        try:
            with explaining_store_errors():
                found = find_inputs(layout.input, layout.exclude)
        except OctdxError as error:
            raise _naming(name, error) from None
        return cls(
            name,
            layout,
            tuple(found.files),
            found.unread_files,
            condition,
            keep,
            scans.ids_per_site,
            VISIT.name in scans.codes,
        )

    @property
    def table(self) -> SideRows:
        """The rows, which each process reads when it first needs them."""
        key = repr(
            (self.layout.model_dump_json(), self.condition.columns, self.keep, self.ids_per_site, self.has_coded_visits)
        )
        with _loading:
            if key not in _held or _held[key][0] != self.files:
                _held.pop(key if key in _held or len(_held) < _MOST_TABLES_HELD else next(iter(_held)), None)
                try:
                    with explaining_store_errors():
                        _held[key] = self.files, self._load()
                except OctdxError as error:
                    raise _naming(self.name, error) from None
            return _held[key][1]

    def _load(self) -> SideRows:
        parts: list[pa.Table] = []
        columns: dict[str, Column] = {}
        for file, location in zip(self.files, concurrently(_fetch_if_small, self.files), strict=True):
            own = list(self._read(location, columns)) if location else []
            # Every piece of a run must see the version that was planned with. Another attempt plans anew.
            if not location or (location.content is None and file.has_changed()):
                raise StoreError("A file changed during the run. Run again when it is saved.", file.location.url)
            causes = _count_by_cause(own)
            if error := find_unclear(causes) or find_invalid(causes):
                raise type(error)(str(error), file.location.url)
            parts += own
        if not columns:
            raise ConfigurationError(
                f"It has no column that {self.condition.name} reads. Name its columns in its own `columns`, "
                "or add them to `keep`.",
                self.files[0].location.url if self.files else None,
            )
        rows = pa.concat_tables([SideRows.no_rows(list(columns.values())), *parts], promote_options="default")
        return SideRows(rows, list(columns.values()), self.layout.within_days)

    @property
    def _keys(self) -> list[str]:
        return [PERSON_ID.name, *([SITE.name] if self.ids_per_site else [])]

    def map_columns_in(self, parser: Parser) -> ColumnMap:
        """Find the keys in one of the table's files, and the columns that it can give to scans."""
        column_map = map_columns(parser, self.condition, self.layout, self.keep)
        quality = ["quality"] if self.layout.min_quality is not None else []
        return column_map.only({*(each.name for each in _given(column_map)), *self._keys, *KEYS, *quality})

    def _read(self, file: Location, columns: dict[str, Column]) -> Iterator[pa.Table]:
        """Yield a file's typed rows, and add the columns that it gives to `columns`."""
        layout, url = self.layout, file.url
        with open_parser(file, layout, header_scorer(self.condition.columns, layout)) as parser:
            column_map = self.map_columns_in(parser)
            require(column_map.names, self._keys)
            given = {each.name: each for each in _given(column_map) if each.name not in self._keys}
            columns |= given
            if given.keys() - {*LIFELONG, SITE.name}:
                _refuse_unread_dates(parser, column_map)
            serves_both = EYE in self.condition.columns and EYE.name not in (*column_map.names, *layout.ignore)
            suspects = range(len(parser.header)) if serves_both and given.keys() - OF_PERSON else ()
            for records in column_map.batches(parser, suspects):
                _refuse_unread_eyes([records.columns[at] for at in suspects], column_map)
                suspects = ()  # the first batch shows it
                for view in column_map.views:
                    rows = type_rows(records, column_map, view, layout.min_quality)
                    rows.require(PERSON_ID.name)
                    if EYE.name in column_map.names:
                        _require_eye(rows, given.values(), is_redcap(parser.header))
                    if self.has_coded_visits:
                        rows.check_times()
                    else:  # a name such as "baseline" is no reason to lose the row
                        rows.cell_rejections |= {name: [] for name in UNDATED_TIMES}
                    if self.ids_per_site:
                        rows.prefix_sites()
                    count = len(records.numbers)
                    yield pa.table(
                        {name: rows.columns[name] for name in (*KEYS, *given)}
                        | {"source_file": pa.repeat(url, count).dictionary_encode(), "source_row": records.numbers}
                        | Rejections(count, rows.rejections).columns()
                    )


def _fetch_if_small(file: StoredFile) -> Location | None:
    with naming_failures(file.location):
        return file.fetch() if file.size <= SMALL_FILE_BYTES else file.location


def _count_by_cause(parts: Iterable[pa.Table]) -> RowsByCause:
    counts: RowsByCause = Counter()
    for rows in parts:
        for each in rows.group_by(["reason", "detail"], use_threads=False).aggregate([([], "count_all")]).to_pylist():
            counts[each["reason"], each["detail"]] += each["count_all"]
    return counts


def _given(column_map: ColumnMap) -> list[Column]:
    """Return the columns that a file can give to scans."""
    names = column_map.names - {*KEYS, *_OF_THE_SCAN}
    return [each for each in column_map.columns if each.name in names and not isinstance(each, Image)]


def _require_eye(rows: TypedRows, given: Iterable[Column], has_other_forms: bool) -> None:
    """Reject the rows that have an eye's value and no eye. Among REDCap's forms, a person's label serves both eyes."""
    of_eye = [
        each.name for each in given if each.name not in OF_PERSON and (isinstance(each, Number) or not has_other_forms)
    ]
    has_value = np.any([mask_of(rows.columns[name].is_valid()) for name in of_eye], axis=0)
    rows.require(EYE.name)
    lacking = rows.cell_rejections[EYE.name].pop()
    rows.cell_rejections[EYE.name].append(lacking._replace(mask=lacking.mask & has_value))


def _refuse_unread_dates(parser: Parser, column_map: ColumnMap) -> None:
    """Refuse a file with an unread column of dates, or each row would serve all of its person's visits."""
    if name := find_unread(parser.header, column_map).get(EXAM_DATE.name):
        raise ConfigurationError(
            "A column seems to give its dates but is not read, so `within_days` would not apply. "
            + advise_on_unread(EXAM_DATE.name, name, "ignore")
        )


def _refuse_unread_eyes(columns: list[pa.Array], column_map: ColumnMap) -> None:
    """Refuse a file with an unread column of right and left, or one eye's values would go to both."""
    spellings = pa.array([each for known in EYE.spellings.values() for each in known])
    for at, cells in enumerate(columns):
        cells = looked_up(as_texts(cells), labels) if (labels := column_map.labels.get(at)) else unwrapped(cells)
        if at not in column_map.positions and cells.type == pa.string():
            texts = pc.utf8_lower(trimmed(cells)).drop_null()
            if mask_of(pc.is_in(texts, spellings)).sum() > len(texts) / 2:
                raise ConfigurationError(
                    f"It has no column eye, but column {at + 1} holds right and left. Add to its layout: "
                    'columns = { eye = "that column\'s name" }. If each row is for both eyes, add: ignore = ["eye"]'
                )


def _naming(name: str, error: OctdxError) -> OctdxError:
    return type(error)(f"Side table {name}, whose layout is [covariates.{name}]: {error}", error.file)
