"""Looks at a file's names and first rows, and drafts the layout that it needs. A draft is never applied unasked."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from octdx.conditions import Condition
from octdx.inputs.cells import type_cells
from octdx.inputs.cells.dates import DAY_OR_MONTH_FIRST, patterns_for
from octdx.inputs.cells.numbers import type_numbers
from octdx.inputs.cells.texts import as_code, trimmed, unwrapped
from octdx.inputs.columns.column_map import ColumnMap, map_columns
from octdx.inputs.columns.header import EYES, split_eye
from octdx.inputs.formats.source import Source
from octdx.inputs.layout import TableLayout
from octdx.inputs.layout.presets import keys_of, preset_names
from octdx.inputs.layout.units import unit_of
from octdx.schema.columns import EXAM_DATE, EYE, PERSON_ID, SCAN_DIAMETER, Category, Column, Date, Number
from octdx.schema.names import plain
from octdx.schema.scans import NEEDS_LAYOUT

TO_FILL = "?"  # which no layout accepts, so that a draft cannot be used before its gaps are filled
_MOST_CODES = 8
_OTHER_NAMES = {
    PERSON_ID.name: r"^(?!.*(date|datum))(pat|subj|pers|part|study|record|case|mrn)|id$",
    EXAM_DATE.name: r"^(?!.*(birth|born|geb|naiss|nacim|update|idate)).*(date|datum|fecha|timestamp)",
    SCAN_DIAMETER: r"^(?!.*(disc|cup|pupil|cornea)).*(diam|durchmesser)",
    EYE.name: r"^(side|seite|auge|odos)$",
}
_GAP_CODE = re.compile(r"-\d+|(\d)\1+|\D+")


class Advice(NamedTuple):
    """A value for one of the layout's keys, and the reason for it."""

    key: str
    value: Any  # a dict or a list adds to the layout's own
    why: str


def advise(source: Source, condition: Condition, layout: TableLayout) -> list[Advice]:
    """Suggest the layout's keys that a file seems to need."""
    advice = []
    if not layout.preset and (preset := _likely_preset(source.header, condition)):
        advice.append(Advice("preset", preset, "its names are in the file"))
        layout = layout.model_copy(update={"preset": TableLayout.parse({"preset": preset}, preset).preset})
    if guesses := _guess_names(source.header, map_columns(source, condition, layout, ())):
        advice.append(Advice("columns", guesses, "guessed from the names: check each"))
        known = {name: own for name, own in guesses.items() if own != TO_FILL}
        layout = layout.model_copy(update={"columns": layout.columns | known})
    column_map = map_columns(source, condition, layout, ())
    if column_map.positions and (records := next(source.batches(column_map.positions), None)):
        for view in column_map.views:
            for column in column_map.columns:
                if column.name in view.positions:
                    advice += _about_cells(records.columns[view.positions[column.name]], column, column_map.layout)
            if column_map.series and view.points:
                cells = records.columns[view.points[0]]
                cells = cells.flatten() if pa.types.is_nested(cells.type) else cells
                advice += _about_cells(
                    cells, Number(column_map.series.name, 0, column_map.series.high), column_map.layout
                )
    return advice


def _likely_preset(header: Sequence[str], condition: Condition) -> str | None:
    names, declared = {plain(split_eye(name)[1]) for name in header}, {column.name for column in condition.columns}
    for preset in preset_names():
        own = keys_of(preset)["preset"].get("names", {})
        if sum(plain(theirs) in names for ours, theirs in own.items() if ours in declared) >= 2:
            return preset
    return None


def _guess_names(header: Sequence[str], column_map: ColumnMap) -> dict[str, str]:
    """Guess which unread columns are the ones that the file seems to lack."""
    marked = list(map(split_eye, header))
    is_wide = column_map.views[0].eye or (EYE.name not in column_map.names and {eye for eye, _ in marked} >= set(EYES))
    names = [rest for _, rest in marked] if is_wide else header
    unread = {plain(name): name for at, name in enumerate(names) if at not in column_map.positions}
    guesses = {}
    for column in (
        each for each in column_map.columns if each.name not in {*column_map.names, *column_map.layout.ignore}
    ):
        own = [name for name in map(plain, (column.name, *column.aliases)) if len(name) > 3]
        like = [name for name in unread if name.endswith(tuple(own))]
        like = like or get_close_matches(plain(column.name), unread, cutoff=0.9)
        if column.name in _OTHER_NAMES and not like:
            like = [name for name in unread if re.search(_OTHER_NAMES[column.name], name)]
        if len(like) == 1:
            guesses[column.name] = unread.pop(like[0])
        elif column == PERSON_ID or (like and column == EXAM_DATE):
            guesses[column.name] = TO_FILL
    return guesses


def _about_cells(cells: pa.Array, column: Column, layout: TableLayout) -> Iterator[Advice]:
    """Suggest codes, a date format, a decimal mark, a unit or a sign, from one column's cells."""
    rejections = type_cells(cells, column, layout)[1]
    texts = trimmed(unwrapped(cells))
    unclear = any(rejection.reason == NEEDS_LAYOUT and rejection.mask.any() for rejection in rejections)
    bad = sorted({text for rejection in rejections for text in texts.filter(rejection.mask).unique().to_pylist()})
    if isinstance(column, Category) and bad:
        # Once a column has codes, every number in it needs one.
        numbers = [code for code in map(as_code, texts.unique().drop_null().to_pylist()) if code.isdigit() and unclear]
        given = set(map(as_code, layout.codes.get(column.name, ())))
        if len(codes := sorted({*map(as_code, bad), *numbers} - given)) <= _MOST_CODES:
            why = f'replace each {TO_FILL} for {column.name} with {column.choices}, or with "" for missing'
            yield Advice("codes", {column.name: dict.fromkeys(codes, TO_FILL)}, why)
    elif isinstance(column, Date) and unclear:
        yield _about_dates(texts.unique().drop_null().to_pylist())
    elif isinstance(column, Number):
        if unclear:
            layout = layout.model_copy(update={"decimal": "," if layout.decimal == "." else "."})
            yield Advice("decimal", layout.decimal, "unless it marks thousands")
        values = type_numbers(cells, column.type, column.name, layout, column.name)[0]
        middle = np.nan if np.isnan(values).all() else np.nanmedian(values)
        if unit_of(column.name) == "um" and 0 < middle < 1:
            yield Advice("units", {column.name: "mm"}, "by the size of the values")
        elif unit_of(column.name) == "mm" and column.high < 1000 * column.low <= middle:
            yield Advice("units", {column.name: "um"}, "by the size of the values")
        elif 0 < len(codes := [text for text in bad if _GAP_CODE.fullmatch(as_code(text))]) <= _MOST_CODES:
            yield Advice("missing", {column.name: codes}, "if these stand for no value")
        if column.mostly_positive and middle < 0 and not (layout.preset and column.name in layout.preset.negate):
            yield Advice("negate", [column.name], "most values are negative")


def _about_dates(texts: list[str]) -> Advice:
    dates = [parts for parts in map(DAY_OR_MONTH_FIRST.fullmatch, texts) if parts]
    patterns = patterns_for(dates[0])
    possible = [
        each for each, month in zip(patterns, (3, 1), strict=True) if all(int(day[month]) <= 12 for day in dates)
    ]
    if len(possible) == 1:
        return Advice("date_format", possible[0], "the only order that fits every date")
    return Advice("date_format", TO_FILL, f"replace {TO_FILL} with {' or '.join(patterns)}")
