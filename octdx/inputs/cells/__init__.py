"""Gives cells their column's type. A cell that will not take it rejects its own row and no other."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import OctdxError
from octdx.inputs.cells.dates import type_dates
from octdx.inputs.cells.numbers import type_bounded
from octdx.inputs.cells.texts import (
    MISSING,
    BadCellError,
    Typed,
    as_code,
    is_missing,
    parse_distinct,
    trimmed,
    unwrapped,
)
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import SITE, Category, Column, Date, Image, Number
from octdx.schema.fields import KEPT
from octdx.schema.scans import NEEDS_LAYOUT, UNREADABLE_VALUE, Rejection, mask_of

_SUMMARIES = ["total", "mean", "average", "median"]
_SPREADSHEET_EXPONENT = r"^\d([.,]\d+)?[eE]\+\d+$"
_WHOLE_FLOAT = r"^(0|[1-9]\d*)[.,]0$"  # as pandas writes the ids of a column that has gaps


def type_cells(cells: pa.Array, column: Column, layout: TableLayout) -> Typed:
    """Return the cells in the column's type, and the rejections of those that are unreadable or implausible."""
    with refusing_other_types(column.name.removeprefix(KEPT), column.type):
        cells = unwrapped(cells)
        match column:
            case Number():
                return type_bounded(cells, column, layout)
            case Category():
                codes = {as_code(code): meaning for code, meaning in layout.codes.get(column.name, {}).items()}
                missing, blank = {*MISSING, *map(as_code, layout.missing_in(column.name))}, codes.pop("", "")
                values, rejections = parse_distinct(
                    cells, column, lambda text: _category(as_code(text), column, codes, missing)
                )
                if blank:
                    values = pc.if_else(trimmed(cells).is_null(), column.value_of(blank), values)
                return values, rejections
            case Date():
                return type_dates(cells, column, layout)
            case Image():  # not composed, as other text is: to a file system that would be another name
                return pc.if_else(is_missing(paths := trimmed(cells), layout.missing_in(column.name)), None, paths), []
        return _texts(cells, column, layout.missing.get(column.name, ()))


@contextmanager
def refusing_other_types(name: str, wanted: object) -> Iterator[None]:
    """Explain a column whose stored type cannot be read. Arrow's own message would quote a cell."""
    try:
        yield
    except pa.ArrowException:
        raise OctdxError(f"{name} is stored as a type that cannot be read. Save it as {wanted}.") from None


def _texts(cells: pa.Array, column: Column, missing: tuple[str, ...]) -> Typed:
    """Type a column of text. For an id, reject what would make different people look like one."""
    texts = _float_texts(cells) if pa.types.is_floating(cells.type) else _composed(trimmed(cells))
    if (column.required or column == SITE) and any(pc.any(pc.ends_with(texts, end)).as_py() for end in (".0", ",0")):
        texts = pc.replace_substring_regex(texts, _WHOLE_FLOAT, r"\1")
    if missing:
        texts = pc.if_else(pc.is_in(texts, pa.array(missing)), None, texts)
    if not column.required:
        return texts, []
    # Such ids have lost their last digits, so different people would be taken for one.
    rounded = mask_of(pc.match_substring_regex(texts, _SPREADSHEET_EXPONENT))
    quoted = mask_of(pc.match_substring(texts, '"'))
    summary = mask_of(pc.is_in(pc.utf8_lower(texts), pa.array(_SUMMARIES)))
    # Everyone whose id is NA would be taken for one person too.
    return pc.if_else(is_missing(texts) | rounded | quoted | summary, None, texts), [
        Rejection(rounded, UNREADABLE_VALUE, f"{column.name} was rounded to a number like 1.23E+11. Export it as text"),
        Rejection(quoted, UNREADABLE_VALUE, f"{column.name} has a stray quote. Remove it"),
        Rejection(summary, UNREADABLE_VALUE, f"{column.name} names a row of totals or means, and no person"),
    ]


def _composed(texts: pa.Array) -> pa.Array:
    """Store each accent one way. Two ways that look alike would make two sites or people of one."""
    return pc.utf8_normalize(texts, "NFC")


def _float_texts(cells: pa.Array) -> pa.Array:
    """Write floats as ids, since pandas holds whole numbers as floats when some are missing.

    Those too large to be exact get an exponent.
    """
    values = cells.to_numpy(zero_copy_only=False)
    inexact = np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)
    whole = (values == np.floor(values)) & ~inexact
    digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
    texts = pc.if_else(whole, digits, pa.array(values, from_pandas=True).cast(pa.string()))
    return pc.replace_with_mask(texts, inexact, pa.array(np.char.mod("%.16e", values[inexact]), pa.string()))


def _category(text: str, column: Category, codes: dict[str, str], missing: set[str]) -> Any:
    """Return what a cell means: by the layout's codes, or else by the column's usual spellings."""
    if text in codes:
        return column.value_of(codes[text])
    if text in missing:
        return None
    is_code = text.lstrip("-").isdigit()
    # Once the layout gives codes, a number that it leaves out has no default meaning.
    if (value := column.value_of(text)) is not None and not (codes and is_code):
        return value
    first, second, *_ = column.spellings
    line = f'codes = {{ {column.name} = {{ 1 = "{first}", 2 = "{second}" }} }}'
    if is_code:
        raise BadCellError(
            NEEDS_LAYOUT, f"{column.name} is a numeric code. Say what each means in the layout, like: {line}"
        )
    raise BadCellError(
        UNREADABLE_VALUE, f"{column.name} is not {column.choices}. The layout's `codes` can add spellings"
    )
