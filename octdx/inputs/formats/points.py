"""Parses the points of profiles in well-formed delimited text, straight into one row for each scan.

They are nearly all of such a file, and plain decimals. A general parser takes three times as long over them, and then
gives hundreds of columns that still have to be turned into rows.
"""

from collections.abc import Collection, Sequence

import numpy as np

from octdx.compiling import compiled
from octdx.inputs.cells.texts import as_code
from octdx.inputs.formats.parser import Points

_LINE_FEED, _QUOTE, _MINUS, _ZERO = b'\n"-0'
_MOST_DIGITS = 18  # that 64 bits hold
_POWERS = 10.0 ** np.arange(_MOST_DIGITS + 1)


def parse_points(
    text: bytes, shape: tuple[int, int], positions: Sequence[int], marks: str, missing: Collection[str], type_: type
) -> tuple[Points, bytes] | None:
    """Parse the cells at `positions`, and return them with the text of the other cells.

    The result is None if a point is neither a plain decimal nor missing.
    `shape` is the text's records and cells in each, and `marks` are its delimiter and decimal mark.
    """
    point_of_cell = np.full(shape[1], -1)
    point_of_cell[positions] = np.arange(len(positions))
    values: np.ndarray = np.empty((shape[0], len(positions)), type_)
    odd = np.empty((values.size, 2), np.uint32)
    rest = np.empty(len(text), np.uint8)
    count, length = _parse(np.frombuffer(text, np.uint8), *marks.encode(), point_of_cell, values, odd, rest)
    words = {text[start:end] for start, end in odd[:count].tolist()}
    are_missing = all(as_code(word.decode().strip('" ')) in missing for word in words)
    return (Points(tuple(positions), values), rest[:length].tobytes()) if are_missing else None


@compiled(error_model="numpy")
def _parse(
    text: np.ndarray,
    delimiter: int,
    decimal: int,
    point_of_cell: np.ndarray,
    values: np.ndarray,
    odd: np.ndarray,
    rest: np.ndarray,
) -> tuple[int, int]:
    """Fill `values`, and copy the other cells to `rest`. An odd point is NaN, and its bounds go into `odd`.

    Return how much of `odd` and of `rest` is filled.
    """
    one, at = np.uint64(1), np.uint64(0)  # unsigned indices are not checked for being negative
    count = length = 0
    for record in range(len(values)):
        for point in point_of_cell:
            start = at
            if point >= 0:
                is_quoted = text[at] == _QUOTE
                if is_quoted:
                    at += one
                sign = 1.0
                if text[at] == _MINUS:
                    sign, at = -1.0, at + one
                first, number, decimals = at, 0, 0
                while 0 <= text[at] - _ZERO <= 9:
                    number, at = 10 * number + text[at] - _ZERO, at + one
                digits = np.int64(at - first)
                if text[at] == decimal and (is_quoted or decimal != delimiter):
                    at += one
                    while 0 <= text[at] - _ZERO <= 9:
                        number, decimals, at = 10 * number + text[at] - _ZERO, decimals + 1, at + one
                if is_quoted and text[at] == _QUOTE:
                    is_quoted, at = False, at + one
                is_whole_cell = not is_quoted and (text[at] == delimiter or text[at] == _LINE_FEED)
                if is_whole_cell and 0 < digits + decimals <= _MOST_DIGITS:
                    values[record, np.uint64(point)] = sign * number / _POWERS[np.uint64(decimals)]
                    at += one
                    continue
            at, is_inside = start, False
            while is_inside or (text[at] != delimiter and text[at] != _LINE_FEED):
                is_inside, at = is_inside != (text[at] == _QUOTE), at + one
            if point >= 0:
                values[record, point] = np.nan
                if at > start:
                    odd[count, 0], odd[count, 1] = start, at
                    count += 1
            else:
                for byte in text[start:at]:
                    rest[length], length = byte, length + 1
                rest[length], length = delimiter, length + 1
            at += one
        rest[length - 1] = _LINE_FEED
    return count, length
