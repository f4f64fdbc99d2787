"""Reads coded cells: by the layout's `codes`, the file's own value labels, and a category's usual spellings."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.cells.texts import BadCellError, Typed, as_code, missing_words, parse_distinct, trimmed
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import Category, Column, Date, Number
from octdx.schema.scans import NEEDS_LAYOUT, UNREADABLE_VALUE

UNKNOWN_LABEL = "has a value label that octdx does not know"


def uses_labels(column: Column, layout: TableLayout, labels: Mapping[str, str]) -> bool:
    """Return whether a column's value labels count. They do unless the layout's `codes` replace them, or are empty."""
    if column.name not in layout.codes:
        return True
    codes = set(map(as_code, layout.codes[column.name]))
    return bool(codes) and codes.isdisjoint(labels)


def meanings_of(column: Column, layout: TableLayout, labels: Mapping[str, str]) -> dict[str, str]:
    """Map each of a column's codes to the text that it stands for, which is empty for no value."""
    codes = {as_code(code): meaning for code, meaning in layout.codes.get(column.name, {}).items()}
    if not labels or not uses_labels(column, layout, labels):
        return codes
    is_text = not isinstance(column, Category | Number | Date)
    listed = layout.missing.get(column.name, ()) if is_text else layout.missing_in(column.name)
    gaps = set(map(as_code, listed))
    if isinstance(column, Category):
        gaps |= {*missing_words(), *column.neither} - {"none"}  # as a label, that is an answer: no disease

    def meaning(code: str, label: str) -> str:
        is_gap = as_code(label) in gaps or code in map(as_code, listed)
        return codes.get(as_code(label), "" if is_gap else label)

    return codes | {code: meaning(code, label) for code, label in labels.items()}


def type_categories(cells: pa.Array, column: Category, layout: TableLayout, meanings: Mapping[str, str]) -> Typed:
    """Type a column of a few values. The code "" gives blank cells a meaning."""
    missing = missing_words([*layout.missing_in(column.name), *column.neither])
    values, rejections = parse_distinct(cells, column, lambda text: _category(as_code(text), column, meanings, missing))
    if blank := meanings.get(""):
        values = pc.if_else(trimmed(cells).is_null(), column.value_of(blank), values)
    return values, rejections


def unknown_label(column: Column) -> str:
    """Ask for the meaning of a column's value labels."""
    way_out = f"Say what each code means in the layout, like: {_example(column)}. `octdx check` lists them"
    return f"{column.name} {UNKNOWN_LABEL}. {way_out}"


def _category(code: str, column: Category, meanings: Mapping[str, str], missing: set[str]) -> Any:
    if code in meanings:
        value = column.value_of(as_code(meanings[code]))
        if value is None and meanings[code]:
            raise BadCellError(NEEDS_LAYOUT, unknown_label(column))
        return value
    if code in missing:
        return None
    is_number = code.lstrip("-").isdigit()
    # Once a column has codes or labels, a number that they leave out has no default meaning.
    if (value := column.value_of(code)) is not None and not (meanings.keys() - {""} and is_number):
        return value
    if is_number:
        raise BadCellError(
            NEEDS_LAYOUT,
            f"{column.name} is a numeric code. Say what each means in the layout, like: {_example(column)}",
        )
    raise BadCellError(
        UNREADABLE_VALUE, f"{column.name} is not {column.choices}. The layout's `codes` can add spellings"
    )


def _example(column: Column) -> str:
    first, second, *_ = column.spellings if isinstance(column, Category) else ("its value", "its value")
    return f'codes = {{ {column.name} = {{ 1 = "{first}", 2 = "{second}" }} }}'
