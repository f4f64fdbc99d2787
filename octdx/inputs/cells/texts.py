"""Handles cells as text, which is what typing numbers, dates and categories starts from."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.schema.columns import Column
from octdx.schema.scans import Rejection, mask_of, without_dictionary

MISSING = ("na", "n/a", "n.a.", "#n/a", "nan", "-nan", "nat", "null", "#null!", "\\n", "none", "<na>", ".", ",", "-")
_LIKE_TEXT = {pa.null(), pa.bool_(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()}

Typed = tuple[pa.Array, list[Rejection]]


@dataclass
class BadCellError(Exception):
    """A cell cannot be parsed, so its row is rejected."""

    reason: str
    detail: str


def unwrapped(cells: pa.Array) -> pa.Array:
    """Make plain text of whatever a CSV file would hold as text. Numbers and dates stay as they are."""
    cells = without_dictionary(cells)
    return cells.cast(pa.string()) if cells.type in _LIKE_TEXT else cells


def trimmed(cells: pa.Array) -> pa.Array:
    """Return text without padding, and null where that leaves nothing."""
    texts = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.equal(texts, ""), None, texts)


def is_missing(texts: pa.Array, codes: tuple[str, ...] = ()) -> np.ndarray:
    """Mark the cells that are empty, a usual word for missing, or one of `codes`."""
    return mask_of(pc.is_in(pc.utf8_lower(texts), pa.array([*MISSING, *map(str.lower, codes), None])))


def as_code(text: str) -> str:
    """Write a code so that its spellings compare equal."""
    return re.sub(r"^(-?\d+)[.,]0*$", r"\1", text.casefold())  # pandas writes 1.0 in a column that has gaps


def parse_distinct(cells: pa.Array, column: Column, parse: Callable[[str], Any]) -> Typed:
    """Parse each distinct cell once, in Python: such columns hold few of them."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    distinct, of_cell = encoded.dictionary, encoded.indices.to_numpy()
    values: list[Any] = [None] * len(distinct)
    bad: dict[tuple[str, str], list[int]] = {}
    for place, text in enumerate(trimmed(distinct).to_pylist()):
        if text is not None:
            try:
                values[place] = parse(text)
            except BadCellError as error:
                bad.setdefault((error.reason, error.detail), []).append(place)
    rejections = [Rejection(np.isin(of_cell, places), *cause) for cause, places in bad.items()]
    return pa.array(values, column.type).take(of_cell), rejections
