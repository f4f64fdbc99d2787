"""Gives cells their column's type. A cell that will not take it rejects its own row and no other."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import OctdxError
from octdx.inputs.layout import Layout
from octdx.schema.columns import Category, Column, Date, Number
from octdx.schema.scans import IMPLAUSIBLE_VALUE, NEEDS_LAYOUT, UNREADABLE_VALUE

_MISSING = ("na", "n/a", "#n/a", "nan", "-nan", "nat", "null", "none", "<na>", ".", ",", "-")
_LIKE_TEXT = {pa.null(), pa.bool_(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()}
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?:[T ].*)?")
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)( .*)?")
_TIME_OF_DAY = re.compile(r"(T|,? +)\d\d?:\d\d.*")
_SPREADSHEET_EXPONENT = r"^\d([.,]\d+)?[eE]\+\d+$"


class Fault(NamedTuple):
    cells: np.ndarray  # a mask
    reason: str
    detail: str


Typed = tuple[pa.Array, list[Fault]]


@dataclass
class _BadCellError(Exception):
    reason: str
    detail: str


def type_cells(cells: pa.Array, column: Column, layout: Layout) -> Typed:
    cells = _unwrapped(cells)
    match column:
        case Number():
            return _bounded_numbers(cells, column, layout)
        case Category():
            codes = {_code(code): meaning for code, meaning in layout.codes.get(column.name, {}).items()}
            return _parse_distinct(cells, column, lambda text: _category(_code(text), column, codes))
        case Date():
            return _dates(cells, column, layout)
    return _texts(cells, column)


def type_numbers(cells: pa.Array, type_: pa.DataType, name: str, decimal: str) -> Typed:
    cells = _unwrapped(cells)
    if (cells.type == pa.float32() and type_ != pa.float32()) or pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())  # so that 23.45 is the 23.45 of a CSV file, and not 23.450001
    elif decimal == "," and cells.type == pa.string():
        # Swap the marks: a point is then for thousands or a mistake, and must not parse.
        for old, new in ((".", "\0"), (",", "."), ("\0", ",")):
            cells = pc.replace_substring(cells, old, new)
    try:
        return cells.cast(type_, safe=False), []
    except pa.ArrowInvalid:
        texts = pc.replace_substring(_trimmed(cells), "\N{MINUS SIGN}", "-")
    readable = pc.match_substring_regex(texts, _NUMBER)
    unreadable = ~_mask(readable) & ~_is_missing(texts)
    other_mark = unreadable & _mask(pc.match_substring_regex(texts, r"^[+-]?\d*,\d+$"))
    mark, word = (",", "comma") if decimal == "." else (".", "point")
    return pc.if_else(readable, texts, None).cast(type_), [
        Fault(
            other_mark,
            NEEDS_LAYOUT,
            f'{name} has a {word}. If it marks decimals, set in the layout: decimal = "{mark}"',
        ),
        Fault(unreadable, UNREADABLE_VALUE, f"{name} is not a number"),
    ]


@contextmanager
def refusing_other_types(name: str, wanted: object) -> Iterator[None]:
    """Arrow's own message would quote a cell."""
    try:
        yield
    except pa.ArrowException:
        raise OctdxError(f"{name} is stored as a type that cannot be read. Save it as {wanted}.") from None


def _unwrapped(cells: pa.Array) -> pa.Array:
    """Numbers and dates stay as they are. Whatever else a CSV file would hold as text becomes plain text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    return cells.cast(pa.string()) if cells.type in _LIKE_TEXT else cells


def _bounded_numbers(cells: pa.Array, column: Number, layout: Layout) -> Typed:
    numbers, faults = type_numbers(cells, column.type, column.name, layout.decimal)
    values = numbers.to_numpy(zero_copy_only=False)
    outside = (values < column.low) | (values > column.high)
    detail = f"{column.name} is outside {column.low:g} to {column.high:g}. Check its unit and missing-value codes"
    return pa.array(values, mask=np.isnan(values) | outside), [
        *faults,
        Fault(outside, IMPLAUSIBLE_VALUE, detail),
    ]


def _dates(cells: pa.Array, column: Date, layout: Layout) -> Typed:
    faults: list[Fault] = []
    if not pa.types.is_temporal(cells.type):
        cells, faults = _parse_distinct(cells, column, lambda text: _date(text, column.name, layout.date_format))
    days = cells.cast(column.type, safe=False)  # a timestamp's day in its own zone
    outside = _mask(pc.or_(pc.less(days, date(1881, 1, 1)), pc.greater(days, date(2099, 12, 31))))
    fault = Fault(outside, IMPLAUSIBLE_VALUE, f"{column.name} is before 1881 or after 2099")
    return pc.if_else(outside, None, days), [*faults, fault]


def _texts(cells: pa.Array, column: Column) -> Typed:
    texts = _float_texts(cells) if pa.types.is_floating(cells.type) else _composed(_trimmed(cells))
    if not column.required:
        return texts, []
    # Such ids have lost their last digits, so different people would be taken for one.
    rounded = _mask(pc.match_substring_regex(texts, _SPREADSHEET_EXPONENT))
    detail = f"{column.name} was rounded to a number like 1.23E+11. Export the column as text"
    # So would everyone whose id is NA.
    return pc.if_else(_is_missing(texts), None, texts), [Fault(rounded, UNREADABLE_VALUE, detail)]


def _composed(texts: pa.Array) -> pa.Array:
    """An accent can be stored in two ways that look alike, which would make two sites or people of one."""
    return pc.utf8_normalize(texts, "NFC")


def _float_texts(cells: pa.Array) -> pa.Array:
    """pandas holds whole numbers as floats when some are missing. Those too large to be exact get an exponent."""
    values = cells.to_numpy(zero_copy_only=False)
    inexact = np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)
    whole = (values == np.floor(values)) & ~inexact
    digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
    texts = pc.if_else(whole, digits, pa.array(values, from_pandas=True).cast(pa.string()))
    return pc.replace_with_mask(texts, inexact, pa.array(np.char.mod("%.16e", values[inexact]), pa.string()))


def _parse_distinct(cells: pa.Array, column: Column, parse: Callable[[str], Any]) -> Typed:
    """Parse each distinct cell once, in Python: such columns hold few of them."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    distinct, of_cell = encoded.dictionary, encoded.indices.to_numpy()
    values: list[Any] = [None] * len(distinct)
    bad: dict[tuple[str, str], list[int]] = {}
    for place, text in enumerate(_trimmed(distinct).to_pylist()):
        if text is not None:
            try:
                values[place] = parse(text)
            except _BadCellError as error:
                bad.setdefault((error.reason, error.detail), []).append(place)
    faults = [Fault(np.isin(of_cell, places), *cause) for cause, places in bad.items()]
    return pa.array(values, column.type).take(of_cell), faults


def _code(text: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0*$", r"\1", text.casefold())  # pandas writes 1.0 in a column that has gaps


def _category(text: str, column: Category, codes: dict[str, str]) -> Any:
    if text in codes:
        return column.value_of(codes[text])
    if text in _MISSING:
        return None
    is_code = text.lstrip("-").isdigit()
    # Once the layout gives codes, a number that it leaves out has no default meaning.
    if (value := column.value_of(text)) is not None and not (codes and is_code):
        return value
    first, second, *_ = column.spellings
    line = f'codes = {{ {column.name} = {{ 1 = "{first}", 2 = "{second}" }} }}'
    if is_code:
        raise _BadCellError(
            NEEDS_LAYOUT, f"{column.name} is a numeric code. Say what each means in the layout, like: {line}"
        )
    raise _BadCellError(
        UNREADABLE_VALUE, f"{column.name} is not {column.choices}. The layout's `codes` can add spellings"
    )


@lru_cache(maxsize=1 << 16)  # every batch holds much the same dates
def _date(text: str, name: str, pattern: str | None) -> date | None:
    if text.casefold() in _MISSING:
        return None
    for candidate in (text, _TIME_OF_DAY.sub("", text)) if pattern else ():
        with suppress(ValueError):
            parsed = datetime.strptime(candidate, str(pattern))
            # strptime would take 1022024, which has lost its leading zero, for the 10th.
            if not candidate.isdigit() or parsed.strftime(str(pattern)) == candidate:
                return parsed.date()
    if parts := _YEAR_FIRST.fullmatch(text):
        with suppress(ValueError):
            return date(*(int(part) for part in parts.groups() if part))
    if not pattern and (parts := _DAY_OR_MONTH_FIRST.fullmatch(text)):
        year = "%Y" if len(parts[2]) == 4 else "%y"
        day_first, month_first = (parts[1].join([*start, year]) for start in (("%d", "%m"), ("%m", "%d")))
        raise _BadCellError(
            NEEDS_LAYOUT,
            f'{name} may have the day or the month first. Add to the layout: date_format = "{day_first}" '
            f'or date_format = "{month_first}"',
        )
    raise _BadCellError(
        UNREADABLE_VALUE,
        f'{name} is not a date like 2026-01-31. The layout can give another form, like: date_format = "%d %b %Y"',
    )


def _trimmed(cells: pa.Array) -> pa.Array:
    """Text without padding, and null where that leaves nothing."""
    texts = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _is_missing(texts: pa.Array) -> np.ndarray:
    return _mask(pc.is_in(pc.utf8_lower(texts), pa.array([*_MISSING, None])))


def _mask(flags: pa.Array) -> np.ndarray:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))
