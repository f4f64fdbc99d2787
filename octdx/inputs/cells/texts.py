"""Handles cells as text, which is what typing numbers, dates and categories starts from."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.schema.columns import MISSING_WORDS, Column
from octdx.schema.scans import Rejection, mask_of, without_dictionary

_FORMULA = r'^="(.*)"$'  # how exports stop a spreadsheet from dropping leading zeros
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
    if pc.any(pc.starts_with(texts, '="')).as_py():
        texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, _FORMULA, r"\1"))
    return pc.if_else(pc.equal(texts, ""), None, texts)


def as_texts(cells: pa.Array) -> pa.Array:
    """Return cells of any type as trimmed text, with each accent stored one way.

    Whole floats lose their point, since pandas holds whole numbers as floats when some are missing. Those too large
    to be exact get an exponent.
    """
    if not pa.types.is_floating(cells.type):
        return pc.utf8_normalize(trimmed(cells), "NFC")
    values = cells.to_numpy(zero_copy_only=False)
    inexact = np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)
    whole = (values == np.floor(values)) & ~inexact
    digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
    texts = pc.if_else(whole, digits, pa.array(values, from_pandas=True).cast(pa.string()))
    return pc.replace_with_mask(texts, inexact, pa.array(np.char.mod("%.16e", values[inexact]), pa.string()))


def missing_words(codes: Iterable[str] = ()) -> set[str]:
    """Return all that means no value in a column that has these codes for it, as `as_code` writes it."""
    return {*MISSING_WORDS, *map(as_code, codes)}


def is_missing(texts: pa.Array, codes: Iterable[str] = ()) -> np.ndarray:
    """Mark the cells that are empty, or one of the `missing_words`."""
    return mask_of(pc.is_in(pc.utf8_lower(texts), pa.array([*missing_words(codes), None])))


def looked_up(texts: pa.Array, meanings: Mapping[str, str]) -> pa.Array:
    """Return each text's meaning, or null where it has none. The keys are as `as_code` writes them."""
    return parse_distinct(texts, Column(""), lambda text: meanings.get(as_code(text)))[0]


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
