"""Gives cells their column's type. A cell that will not take it rejects its own row and no other."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import OctdxError
from octdx.inputs.cells.codes import meanings_of, type_categories, unknown_label
from octdx.inputs.cells.dates import type_dates
from octdx.inputs.cells.numbers import type_bounded
from octdx.inputs.cells.texts import Typed, as_texts, is_missing, looked_up, trimmed, unwrapped
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import SITE, Category, Column, Date, Image, Number
from octdx.schema.fields import KEPT
from octdx.schema.scans import NEEDS_LAYOUT, UNREADABLE_VALUE, Rejection, mask_of

_WHOLE_FLOAT = r"^(0|[1-9]\d*)[.,]0$"  # as pandas writes the ids of a column that has gaps
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
# What would make different people look like one, or name nobody.
_NO_ID = {
    r"\d([.,]\d+)?[eE]\+\d+": "was rounded to a number like 1.23E+11. Export it as text",
    rf"(\d+-\d\d-\d\d[ T]|\d+ days?,? )?\d\d?:\d\d:\d\d(\.\d+)?|\d\d?(-|\. ?){_MONTH}(-\d\d)?|{_MONTH}-\d\d": (
        "was turned into a date or a time, as a spreadsheet does to 1-2. Enter it again as text"
    ),
    r'(?s:.*".*)': "has a stray quote. Remove it",
    "(?i:total|mean|average|median)": "names a row of totals or means, and no person",
}


def type_cells(cells: pa.Array, column: Column, layout: TableLayout, labels: Mapping[str, str] = {}) -> Typed:
    """Return the cells in the column's type, and the rejections of those that are unreadable or implausible.

    `labels` are what the file itself says that the column's codes mean.
    """
    with refusing_other_types(column.name.removeprefix(KEPT), column.type):
        cells, meanings = unwrapped(cells), meanings_of(column, layout, labels)
        if isinstance(column, Category):
            return type_categories(cells, column, layout, meanings)
        if not meanings:
            return _type_plainly(cells, column, layout)
        meant = looked_up(texts := as_texts(cells), meanings)
        if isinstance(column, Number) and layout.decimal_for(column.name) == ",":  # which only the file's text has
            meant = pc.replace_substring(meant, ".", ",")
            texts = texts if cells.type == pa.string() else pc.replace_substring(texts, ".", ",")
        values, rejections = _type_plainly(pc.coalesce(meant, texts), column, layout)
        if not isinstance(column, Number | Date):
            return values, rejections
        unreadable = (each.mask for each in rejections if each.reason == UNREADABLE_VALUE)
        detail = unknown_label(column)
        return values, [
            *(Rejection(mask & mask_of(meant.is_valid()), NEEDS_LAYOUT, detail) for mask in unreadable),
            *rejections,
        ]


@contextmanager
def refusing_other_types(name: str, wanted: object) -> Iterator[None]:
    """Explain a column whose stored type cannot be read. Arrow's own message would quote a cell."""
    try:
        yield
    except pa.ArrowException:
        raise OctdxError(f"{name} is stored as a type that cannot be read. Save it as {wanted}.") from None


def _type_plainly(cells: pa.Array, column: Column, layout: TableLayout) -> Typed:
    match column:
        case Number():
            return type_bounded(cells, column, layout)
        case Date():
            return type_dates(cells, column, layout)
        case Image():  # with its accents as they are: to a file system, others would make another name
            return pc.if_else(is_missing(paths := trimmed(cells), layout.missing_in(column.name)), None, paths), []
    if column.required and pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"))  # whose text cannot be mistaken for an id
    texts = as_texts(cells)
    if (column.required or column == SITE) and any(pc.any(pc.ends_with(texts, end)).as_py() for end in (".0", ",0")):
        texts = pc.replace_substring_regex(texts, _WHOLE_FLOAT, r"\1")
    if missing := layout.missing.get(column.name):
        texts = pc.if_else(pc.is_in(texts, pa.array(missing)), None, texts)
    return _type_ids(texts, column) if column.required else (texts, [])


def _type_ids(texts: pa.Array, column: Column) -> Typed:
    """Reject what is no id. Everyone whose id is NA would be taken for one person too."""
    is_no_id = mask_of(pc.match_substring_regex(texts, f"^({'|'.join(_NO_ID)})$"))
    rejections = [
        Rejection(mask_of(pc.match_substring_regex(texts, f"^({pattern})$")), UNREADABLE_VALUE, f"{column.name} {why}")
        for pattern, why in (_NO_ID.items() if is_no_id.any() else ())
    ]
    return pc.if_else(is_missing(texts) | is_no_id, None, texts), rejections
