"""Reads dates, and ages from them. Each cell is judged alone, so it reads the same in any file or batch."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import ConfigurationError
from octdx.inputs.cells.texts import BadCellError, Typed, as_code, missing_words, parse_distinct
from octdx.inputs.layout import DAY_ZERO, TableLayout
from octdx.schema.columns import AGE, BIRTH_DATE, Date
from octdx.schema.scans import IMPLAUSIBLE_VALUE, NEEDS_LAYOUT, UNREADABLE_VALUE, Rejection, mask_of

DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?:,?[T ].*)?")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)[.日]?|(\d\d)(\d\d))(?:,?[T ].*)?")
_TIME_OF_DAY = re.compile(r"(T|:|,? +)\d\d?:\d\d.*")
_ZEROS = re.compile(r"[0/.: -]+")  # how some devices write no date
DAY_NUMBER = re.compile(r"(-?\d{1,5})(?:[.,]\d*)?")
_DATE_CELL = r"^\d{4}-(?P<month>\d\d)-(?P<day>\d\d)[ T]00:00:00$"  # as a workbook's or a frame's is written
_PART_OVER_12 = r"^\s*((1[3-9]|[23]\d)[-/.]\d\d?|\d\d?[-/.](1[3-9]|[23]\d))[-/.](\d{4}|\d\d)\b"
_WORDS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([^\W\d_]+)")
_WITH_MONTH_NAMES = [
    f"{weekday}{order.replace('%b', month)}"
    for order in ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
    for month in ("%b", "%B")
    for weekday in ("", "%a ", "%A ")
]

# What databases and spreadsheets store for "no date": their earliest day, or their day 0 or 1.
_PLACEHOLDERS = (
    *(date(year, 1, 1) for year in (1, 1753, 1800, 1900, 1901, 1904)),
    *(date(1582, 10, 14), date(1899, 12, 30), date(1899, 12, 31)),
)
_TOO_LATE = date(2100, 1, 1)  # stands for every date from then on
# A birth date whose year has two digits waits in the 25th century, whose leap years are the 21st's, for its exam.
_UNKNOWN_CENTURY = date(2400, 1, 1)
_CENTURY_DAYS = 36525
_SWAPPED_SHARE = 0.75  # of the date cells with a day of 12 or less. In real dates it is 0.4
_YOUNGEST_SURE = 6  # years: anyone who seems younger may be a hundred years older


def type_dates(cells: pa.Array, column: Date, layout: TableLayout) -> Typed:
    """Type a column of dates, and reject those outside 1881 to 2099."""
    rejections: list[Rejection] = []
    missing = layout.missing_in(column.name)
    if pa.types.is_temporal(cells.type):
        # A timestamp's day in its own zone.
        days = pc.min_element_wise(cells.cast(column.type, safe=False), _TOO_LATE, skip_nulls=False)
    else:
        days, rejections = parse_distinct(
            cells, column, lambda text: _date(text, column.name, layout.date_format, missing)
        )
    listed = [date.fromisoformat(code) for code in missing if _is_iso_date(code)]
    gaps = [*_PLACEHOLDERS, *listed, *map(without_century, listed)]
    days = pc.if_else(pc.is_in(days, pa.array(gaps, column.type)), None, days)
    outside = mask_of(pc.or_(pc.less(days, date(1881, 1, 1)), pc.equal(days, _TOO_LATE)))
    rejection = Rejection(outside, IMPLAUSIBLE_VALUE, f"{column.name} is before 1881 or after 2099")
    return pc.if_else(outside, None, days), [*rejections, rejection]


def without_century(day: date) -> date:
    """Return a birth date as it is held when its year was written with two digits."""
    return day.replace(year=_UNKNOWN_CENTURY.year + day.year % 100)


def refuse_swapped_dates(cells: pa.Array, column: Date, layout: TableLayout) -> None:
    """Refuse a column in which a spreadsheet has converted the dates that it could read in its own order.

    Day and month are then swapped in the converted cells, and the others, which have a day over 12, are still text.
    """
    if (
        not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))
        or column.name in layout.as_measured
    ):
        return
    if not pc.any(pc.ends_with(cells, "00:00:00")).as_py():
        return
    month, day = pc.extract_regex(cells, _DATE_CELL).drop_null().flatten()
    may_be_swapped = (pc.mean(pc.less_equal(day, "12")).as_py() or 0) >= _SWAPPED_SHARE and pc.any(
        pc.not_equal(day, month)
    ).as_py()
    if may_be_swapped and pc.any(pc.match_substring_regex(cells, _PART_OVER_12)).as_py():
        raise ConfigurationError(
            f"{column.name} has date cells, most with a day of 12 or less, beside text with days over 12. So Excel "
            "has swapped day and month in the cells that it could convert. Import the original again with that "
            f'column as text. If the date cells are right, add to the layout: as_measured = ["{column.name}"]'
        )


def ages_at(born: pa.Array, exam: pa.Array) -> Typed:
    """Return ages to a tenth of a year. An exact age and the exam's date would give the birth date away."""
    days = pc.days_between(born, exam).to_numpy(zero_copy_only=False)
    short = mask_of(pc.greater_equal(born, _UNKNOWN_CENTURY))
    to_this_century = (_UNKNOWN_CENTURY - date(2000, 1, 1)).days
    age = np.where(short, (days + to_this_century) % _CENTURY_DAYS, days) / 365.25
    return pa.array(np.floor(age * 10 + 0.02) / 10, from_pandas=True), [
        Rejection(
            (age < AGE.low) | (age > AGE.high),
            IMPLAUSIBLE_VALUE,
            f"birth_date and exam_date give an age outside {AGE.low:g} to {AGE.high:g}",
        ),
        Rejection(
            short & (age < _YOUNGEST_SURE),
            UNREADABLE_VALUE,
            "birth_date has a two-digit year, and could be an infant's or a centenarian's. Write all four digits",
        ),
    ]


@lru_cache(maxsize=1 << 16)  # every batch holds much the same dates
def _date(text: str, name: str, pattern: str | None, missing: tuple[str, ...]) -> date | None:
    """Parse one cell: by the layout's pattern, or else in any form that has only one meaning."""
    if as_code(text) in missing_words(missing) or _ZEROS.fullmatch(text):
        return None
    is_birth, dateless = name == BIRTH_DATE.name, _TIME_OF_DAY.sub("", text)
    if pattern in DAY_ZERO:
        if days_since := DAY_NUMBER.fullmatch(text):
            return min(DAY_ZERO[pattern] + timedelta(int(days_since[1])), _TOO_LATE)
        pattern = None
    if pattern:
        # Exports shorten birth years and not exam years.
        patterns = (pattern, pattern.replace("%y", "%Y"), *([pattern.replace("%Y", "%y")] if is_birth else []))
        if day := _first_fit(text, patterns, is_birth) or _first_fit(dateless, patterns, is_birth):
            return day
    if parts := _YEAR_FIRST.fullmatch(text):
        with suppress(ValueError):
            return min(date(*(int(part) for part in parts.groups() if part)), _TOO_LATE)
    if re.search("[A-Za-z]{3}", dateless):
        words = " ".join(number or word for number, word in _WORDS.findall(dateless))
        if day := _first_fit(re.sub(r"(?i)\bsept\b", "sep", words), tuple(_WITH_MONTH_NAMES), is_birth):
            return day
    if not pattern and (parts := DAY_OR_MONTH_FIRST.fullmatch(text)):
        patterns = patterns_for(parts)
        days = {_first_fit(dateless, (each,), is_birth) for each in patterns} - {None}
        if len(days) == 1 and len(parts[4]) == 4:
            return days.pop()
        if days or len(parts[4]) == 2:
            raise BadCellError(
                NEEDS_LAYOUT,
                f'{name} may have the day or the month first. Add to the layout: date_format = "{patterns[0]}" '
                f'or date_format = "{patterns[1]}"',
            )
    if DAY_NUMBER.fullmatch(text):
        systems = " or ".join(f'"{each}"' for each in DAY_ZERO)
        detail = f"{name} is a number. If it counts days, say whose in the layout: date_format = {systems}"
        raise BadCellError(UNREADABLE_VALUE, detail)
    raise BadCellError(
        UNREADABLE_VALUE,
        f'{name} is not a date like 2026-01-31. The layout can give another form, like: date_format = "%d%m%Y"',
    )


def patterns_for(parts: re.Match[str]) -> tuple[str, ...]:
    """Return the day-first and the month-first pattern for a match of DAY_OR_MONTH_FIRST."""
    year = "%Y" if len(parts[4]) == 4 else "%y"
    return tuple(parts[2].join([*start, year]) for start in (("%d", "%m"), ("%m", "%d")))


def _is_iso_date(text: str) -> bool:
    return _first_fit(text, ("%Y-%m-%d",), False) is not None and len(text) == 10


def _first_fit(text: str, patterns: tuple[str, ...], is_birth: bool) -> date | None:
    for pattern in patterns:
        with suppress(ValueError):
            parsed = datetime.strptime(text, pattern)
            # strptime would take 1022024, which has lost its leading zero, for the 10th.
            if not text.isdigit() or parsed.strftime(pattern) == text:
                if is_birth and "%y" in pattern:
                    return without_century(parsed.date())
                return min(parsed.date(), _TOO_LATE)
    return None
