"""Tells a line break inside a quoted cell from a stray quote, which would swallow the records after it."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

import numpy as np

from octdx.compiling import compiled
from octdx.inputs.formats.limits import LINES_IN_RECORD

_QUOTE, _SPACE = b'" '


@compiled()
def are_plain(text: np.ndarray, ends: np.ndarray, delimiter: np.uint8, width: int) -> bool:
    """Return whether every line is one record: not blank, `width` cells wide, and with quotes only around cells."""
    start = 0
    for end in ends:
        line, start = text[start:end], end + 1
        marks = quotes = np.int32(0)
        for at in range(len(line)):
            marks = np.int32(marks + (line[at] == delimiter))
            quotes = np.int32(quotes + (line[at] == _QUOTE))
        at, is_inside, is_blank = 0, False, True
        while at < len(line) and (quotes or is_blank):
            if line[at] == _QUOTE:
                outside = at + 1 if is_inside else at - 1
                if 0 <= outside < len(line) and line[outside] != delimiter and line[outside] != _QUOTE:
                    return False
                quotes, is_inside = np.int32(quotes - 1), not is_inside
            elif line[at] == delimiter:
                marks = np.int32(marks - is_inside)
            elif line[at] > _SPACE:
                is_blank = False
            at += 1
        if is_inside or is_blank or marks != width - 1:
            return False
    return True


def is_open(text: str, delimiter: str) -> bool:
    """Return whether the text ends inside a quoted cell."""
    last = text.rfind('"')
    if last < 0 or (last > 0 and text[last - 1] not in ('"', delimiter)):  # it neither opens a cell nor is doubled
        return False
    return not _closed(delimiter).fullmatch(text)


def gather_records(lines: list[str], more: Iterator[str], delimiter: str, width: int) -> list[str | None]:
    """Join lines into records, with None for each that a stray quote spoils. `more` may finish the last."""
    records: list[str | None] = []
    at = 0
    while at < len(lines):
        if not is_open(lines[at], delimiter):
            records.append(lines[at])
            at += 1
            continue
        if not (group := quoted_lines(islice(_from(at, lines, more), LINES_IN_RECORD), delimiter)):
            records.append(None)
            at += 1
            continue
        # Two stray quotes make a well-formed record too, but out of lines that are each as wide as one.
        as_wide = sum(line.count(delimiter) >= width - 1 for line in group)
        if as_wide < 2 and _count_cells("\n".join(group), delimiter) == width:
            records.append("\n".join(group))
        else:
            records += [None, *(None if is_open(line, delimiter) else line for line in group[1:-1]), None]
        at += len(group)
    return records


def quoted_lines(lines: Iterable[str], delimiter: str) -> list[str]:
    """Return a record's lines, from one that ends inside a quoted cell. It is empty if none ends it properly."""
    rest = iter(lines)
    group = [next(rest)]
    for line in rest:
        group.append(line)
        if '"' in line and not is_open(f'"{line}', delimiter):  # the line starts inside a quoted cell
            return group if _count_cells("\n".join(group), delimiter) else []
    return []


def _from(start: int, lines: list[str], more: Iterator[str]) -> Iterator[str]:
    """Yield the lines from `start`, and then those of `more`, which are added to `lines` as they are asked for."""
    yield from lines[start : start + LINES_IN_RECORD]
    for line in more:
        lines.append(line)
        yield line


def _count_cells(record: str, delimiter: str) -> int:
    """Count a record's cells, or return 0 unless every closing quote ends its cell."""
    try:
        return len(next(csv.reader([record], delimiter=delimiter, strict=True), ()))
    except csv.Error:
        return 0


@cache
def _closed(delimiter: str) -> re.Pattern[str]:
    """Return a pattern for a line with no quote open. As in `csv`, a quote counts only at the start of a cell."""
    mark = re.escape(delimiter)
    cell = rf'(?:"(?:[^"]++|"")*+"|(?!"))[^{mark}]*+'
    return re.compile(f"{cell}(?:{mark}{cell})*+")
