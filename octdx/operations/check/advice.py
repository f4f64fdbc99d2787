"""Looks at a file's names and first rows, and drafts the layout that it needs. A draft is never applied unasked."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition
from octdx.inputs.cells import type_cells
from octdx.inputs.cells.dates import DAY_NUMBER, DAY_OR_MONTH_FIRST, patterns_for
from octdx.inputs.cells.numbers import type_numbers
from octdx.inputs.cells.texts import as_code, trimmed, unwrapped
from octdx.inputs.columns.column_map import ColumnMap, map_columns
from octdx.inputs.columns.header import split_eye
from octdx.inputs.formats.parser import Parser, Records
from octdx.inputs.layout import DAY_ZERO, TableLayout
from octdx.inputs.layout.presets import keys_of, preset_names
from octdx.inputs.layout.units import unit_of
from octdx.operations.check.names import TO_FILL, guess_names
from octdx.schema.columns import (
    EXAM_DATE,
    UNDATED_TIMES,
    Category,
    Column,
    Date,
    Number,
    Series,
)
from octdx.schema.names import plain
from octdx.schema.scans import NEEDS_LAYOUT, Rejection

_MOST_CODES = 8
_GAP_CODE = re.compile(r"-\d+|(\d)\1+|\D+")


class Advice(NamedTuple):
    """A value for one of the layout's keys, and the reason for it."""

    key: str
    value: Any  # a dict or a list adds to the layout's own
    why: str


class Draft(NamedTuple):
    """The advice on one file, and how many of its columns would be read with it."""

    advice: list[Advice]
    columns_found: int


def advise(parser: Parser, condition: Condition, layout: TableLayout) -> Draft:
    """Suggest the layout's keys that a file seems to need."""
    advice = []
    if not layout.preset and (preset := _likely_preset(parser.header, condition)):
        advice.append(Advice("preset", preset, "its names are in the file"))
        layout = layout.model_copy(update={"preset": TableLayout.parse({"preset": preset}, preset).preset})
    if guesses := guess_names(parser.header, map_columns(parser, condition, layout, ())):
        advice.append(Advice("columns", guesses, "guessed from the names: check each"))
        known = {name: own for name, own in guesses.items() if own != TO_FILL}
        layout = layout.model_copy(update={"columns": layout.columns | known})
    column_map = map_columns(parser, condition, layout, ())
    as_text = {at: column for at, column in column_map.read_as.items() if not isinstance(column, Number | Series)}
    if column_map.positions and (records := next(parser.batches(column_map.positions, as_text), None)):
        for view in column_map.views:
            for column in column_map.columns:
                is_idle = column.name in UNDATED_TIMES and EXAM_DATE.name in view.positions
                if column.name in view.positions and not is_idle:
                    at = view.positions[column.name]
                    advice += _about_cells(records.columns[at], column, column_map.layout, parser.labels.get(at, {}))
            if column_map.series and view.points:
                cells = records.columns[view.points[0]]
                cells = cells.flatten() if pa.types.is_nested(cells.type) else cells
                advice += _about_cells(
                    cells, Number(column_map.series.name, 0, column_map.series.high), column_map.layout, {}
                )
        advice += _about_decimals(records, column_map)
    return Draft(_with_one_date_format(advice), len(column_map.positions))


def _with_one_date_format(advice: list[Advice]) -> list[Advice]:
    """Suggest no format if the date columns need different ones: one for all would swap some days and months."""
    if len({each.value for each in advice if each.key == "date_format"} - {TO_FILL}) < 2:
        return advice
    why = "the date columns have day and month in different orders. Export them in one, or as 2026-01-31"
    return [*(each for each in advice if each.key != "date_format"), Advice("date_format", TO_FILL, why)]


def _about_decimals(records: Records, column_map: ColumnMap) -> Iterator[Advice]:
    """Suggest a decimal mark for the file, or one for each column if they differ."""
    layout, marks = column_map.layout, {}
    for at, column in column_map.read_as.items():
        if isinstance(column, Number | Series) and column.name not in marks and records.columns[at].type == pa.string():
            points, commas = (
                pc.sum(
                    pc.match_substring_regex(records.columns[at], rf"^\s*[+-]?\d*[{mark}]\d+\s*$"), min_count=0
                ).as_py()
                for mark in ".,"
            )
            if points or commas:
                marks[column.name] = "," if commas > points else "."
    if any(mark != layout.decimal_for(name) for name, mark in marks.items()):
        usual = Counter(marks.values()).most_common(1)[0][0]
        others = {name: mark for name, mark in marks.items() if mark != usual}
        yield Advice("decimal", {"*": usual} | others if others else usual, "unless it marks thousands")


def _likely_preset(header: Sequence[str], condition: Condition) -> str | None:
    names, declared = {plain(split_eye(name)[1]) for name in header}, {column.name for column in condition.columns}
    for preset in preset_names():
        own = keys_of(preset)["preset"].get("names", {})
        if sum(plain(theirs) in names for ours, theirs in own.items() if ours in declared) >= 2:
            return preset
    return None


def _rejected_texts(texts: pa.Array, rejections: Iterable[Rejection]) -> list[str]:
    return sorted({text for rejection in rejections for text in texts.filter(rejection.mask).unique().to_pylist()})


def _about_cells(cells: pa.Array, column: Column, layout: TableLayout, labels: Mapping[str, str]) -> Iterator[Advice]:
    """Suggest codes, a date format, a unit or a sign, from one column's cells."""
    rejections = type_cells(cells, column, layout, labels)[1]
    texts = trimmed(unwrapped(cells))
    unclear = any(rejection.reason == NEEDS_LAYOUT and rejection.mask.any() for rejection in rejections)
    bad = _rejected_texts(texts, rejections)
    if labels and unclear:
        meanings = ", ".join(f"{code} is {label!r}" for code, label in islice(labels.items(), _MOST_CODES))
        why = (
            f'replace each {TO_FILL} for {column.name} with its value, or with "" for missing. In the file, {meanings}'
        )
        codes = [*labels, *(map(as_code, bad) if isinstance(column, Category) else ())]
        yield Advice("codes", {column.name: dict.fromkeys(codes, TO_FILL)}, why)
    elif column.name in UNDATED_TIMES:
        if 0 < len(bad) <= 4 * _MOST_CODES:
            yield Advice("codes", {column.name: dict.fromkeys(bad, TO_FILL)}, f"replace each {TO_FILL} with a number")
    elif isinstance(column, Category) and bad:
        # Once a column has codes, every number in it needs one.
        numbers = [code for code in map(as_code, texts.unique().drop_null().to_pylist()) if code.isdigit() and unclear]
        given = set(map(as_code, layout.codes.get(column.name, ())))
        if len(codes := sorted({*map(as_code, bad), *numbers} - given)) <= _MOST_CODES:
            why = f'replace each {TO_FILL} for {column.name} with {column.choices}, or with "" for missing'
            yield Advice("codes", {column.name: dict.fromkeys(codes, TO_FILL)}, why)
    elif isinstance(column, Date) and unclear:
        yield _about_dates(texts.unique().drop_null().to_pylist())
    elif isinstance(column, Date) and bad and all(map(DAY_NUMBER.fullmatch, bad)):
        yield Advice(
            "date_format", TO_FILL, f"if the numbers count days, replace {TO_FILL} with {' or '.join(DAY_ZERO)}"
        )
    elif isinstance(column, Number):
        if unclear:
            layout = layout.model_copy(update={"decimal": "," if layout.decimal_for(column.name) == "." else "."})
            bad = _rejected_texts(texts, type_cells(cells, column, layout, labels)[1])  # or 88,0 would look like a code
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
