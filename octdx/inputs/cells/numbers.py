"""Reads numbers in the file's own notation, missing-value codes, unit and sign."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.cells.texts import Typed, is_missing, trimmed, unwrapped
from octdx.inputs.layout import TableLayout
from octdx.inputs.layout.units import unit_of
from octdx.schema.columns import AGE, Number
from octdx.schema.scans import IMPLAUSIBLE_VALUE, NEEDS_LAYOUT, UNREADABLE_VALUE, Rejection, mask_of

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
# De-identified data gives everyone over 89 one age. Lower ones, such as 65+, are groups too wide to stand for an age.
_TOP_CODED_AGES = {
    r"(?i)^(?:(?:>=|≥) ?(8[5-9]|9\d|100)|(8[5-9]|9\d|100) ?(?:\+|(?:and|or) (?:over|older|above|more)))$": r"\1\2",
    r"(?i)^(>|over) ?89$": "90",
    r"(?i)^(?:>|over) ?(9\d)$": r"\1",
}


def type_bounded(cells: pa.Array, column: Number, layout: TableLayout) -> Typed:
    """Type a column of numbers, and reject those outside its limits or that are codes for no value."""
    if column.name == AGE.name and cells.type == pa.string() and layout.factor_for(AGE.name) == 1:
        cells = trimmed(cells)
        for pattern, age in _TOP_CODED_AGES.items():
            cells = pc.replace_substring_regex(cells, pattern, age)
    values, rejections = type_numbers(cells, column.type, column.name, layout, column.name)
    outside = (values < column.low) | (values > column.high)
    problem = f"{column.name} is outside {column.low:g} to {column.high:g}"
    if unit_of(column.name) == "um" and outside.any():
        in_mm = outside & (values >= column.low / 1000) & (values <= column.high / 1000)
        way_out = 'If it is in mm, add to the layout: units = { "*_um" = "mm" }'
        rejections.append(Rejection(in_mm, IMPLAUSIBLE_VALUE, f"{problem}. {way_out}"))
    rejections.append(Rejection(outside, IMPLAUSIBLE_VALUE, f"{problem}. Check the layout's `units` and `missing`"))
    coded = np.zeros(len(values), bool)
    for code, value in codes_within_limits(column, column.codes, layout).items():
        if (cells_with_code := values == value).any():
            detail = f"{column.name} is a usual code for no value. {what_to_do_about(column.name, f'{code:g}')}"
            rejections.append(Rejection(cells_with_code, IMPLAUSIBLE_VALUE, detail))
            coded |= cells_with_code
    return pa.array(values, mask=np.isnan(values) | outside | coded), rejections


def codes_within_limits(column: Number, codes: Iterable[float], layout: TableLayout) -> dict[float, float]:
    """Map each code that the column's limits would let through to its value in octdx's unit."""
    if column.name in layout.as_measured:
        return {}
    factor = layout.factor_for(column.name)
    values = {code: round(code * factor, 10) for code in codes}
    return {code: value for code, value in values.items() if column.low <= value <= column.high}


def what_to_do_about(name: str, code: str) -> str:
    """Give the two layout lines that settle whether a value is a code."""
    code = code if re.match(_NUMBER, code) else f'"{code}"'
    return (
        f'If it means that, add to the layout: missing = {{ "{name}" = [{code}] }}. '
        f'If it was measured, add: as_measured = ["{name}"]'
    )


def type_numbers(
    cells: pa.Array, type_: pa.DataType, name: str, layout: TableLayout, called: str
) -> tuple[np.ndarray, list[Rejection]]:
    """Return numbers in octdx's unit and sign, with NaN where a cell is missing or unreadable.

    `name` finds the layout's settings, and `called` is for messages.
    """
    factor, missing = layout.factor_for(name), layout.missing_in(name)
    numbers, rejections = _parse(unwrapped(cells), type_ if factor == 1 else pa.float64(), name, layout, called)
    values = numbers.to_numpy(zero_copy_only=False)
    if codes := [float(code) for code in (each.replace(",", ".") for each in missing) if re.match(_NUMBER, code)]:
        values = np.where(np.isin(values, np.array(codes, values.dtype)), np.nan, values)
    if factor != 1:
        with np.errstate(over="ignore"):
            # Rounded, so that 0.0953 mm is the 95.3 µm of another file, and not 95.30000000000001.
            values = (values * factor).round(10).astype(type_.to_pandas_dtype())
    return values, rejections


def _parse(cells: pa.Array, type_: pa.DataType, name: str, layout: TableLayout, called: str) -> Typed:
    written, decimal = cells, layout.decimal_for(name)
    if (cells.type == pa.float32() and type_ != pa.float32()) or pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())  # so that 23.45 is the 23.45 of a CSV file, and not 23.450001
    elif decimal == "," and cells.type == pa.string():
        # Swap the marks: a point is then for thousands or a mistake, and must not parse.
        for old, new in ((".", "\0"), (",", "."), ("\0", ",")):
            cells = pc.replace_substring(cells, old, new)
    try:
        return cells.cast(type_, safe=False), []
    except pa.ArrowInvalid:
        texts = pc.replace_substring(trimmed(cells), "\N{MINUS SIGN}", "-")
    readable = pc.match_substring_regex(texts, _NUMBER)
    unreadable = ~mask_of(readable)
    unreadable[unreadable] = ~is_missing(trimmed(written.filter(unreadable)), layout.missing_in(name))
    other_mark = unreadable & mask_of(pc.match_substring_regex(texts, r"^[+-]?\d*,\d+$"))
    mark, word = (",", "comma") if decimal == "." else (".", "point")
    marks = ({"*": layout.decimal} if isinstance(layout.decimal, str) else layout.decimal) | {name: mark}
    by_column = ", ".join(f'"{glob}" = "{each}"' for glob, each in marks.items())
    way_out = (
        f'If it marks decimals, set in the layout: decimal = "{mark}", or if it does so only in this column: '
        f"decimal = {{ {by_column} }}"
    )
    not_a_number = f"{called} is not a number. The layout's `missing` can list codes for gaps"
    return pc.if_else(readable, texts, None).cast(type_), [
        Rejection(other_mark, NEEDS_LAYOUT, f"{called} has a {word}. {way_out}"),
        Rejection(unreadable, UNREADABLE_VALUE, not_a_number),
    ]
