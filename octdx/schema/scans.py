"""A batch of scans on its way from the reader to a model, with what has been found about each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.schema.columns import Reduced

# Reasons that shared code gives or acts on. A condition may add its own.
LOW_QUALITY = "low_quality"
MISSING_VALUE = "missing_value"
UNREADABLE_VALUE = "unreadable_value"
IMPLAUSIBLE_VALUE = "implausible_value"
NEEDS_LAYOUT = "needs_layout"
MALFORMED_ROW = "malformed_row"
NOT_SCANNED = "not_scanned"
NOT_SIMULATED = "not_simulated"
MISSING_IMAGE = "missing_image"
BAD_IMAGE = "bad_image"
SUPERSEDED = "superseded"
IDENTITY_CONFLICT = "identity_conflict"

IN_THE_FUTURE = "exam_date is in the future, and would count as the latest"  # such a scan is rejected until its date


def as_array(column: pa.ChunkedArray) -> pa.Array:
    """Join a column's chunks. Arrow's own `combine_chunks` would copy even a single one."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def without_dictionary(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def mask_of(flags: pa.Array) -> np.ndarray:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


class Rejection(NamedTuple):
    """One reason not to use some of a batch's rows."""

    mask: np.ndarray
    reason: str
    detail: str

    def at(self, rows: np.ndarray | slice) -> Rejection:
        """Return the same rejection for a part of the batch."""
        return self._replace(mask=self.mask[rows])


class Rejections:
    """Why each row is not used. A row keeps the first reason that it is given."""

    def __init__(self, rows: int, rejections: Iterable[Rejection] = ()) -> None:
        self._causes: list[tuple[str | None, str | None]] = [(None, None)]
        self._cause_of_row = np.zeros(rows, np.int32)
        for rejection in rejections:
            self.add(*rejection)

    def add(self, rows: np.ndarray, reason: str, detail: str) -> None:
        """Reject the rows of a boolean mask. `detail` can reach logs, so it never quotes a value."""
        if rows.any():
            self._cause_of_row[rows & self.usable] = len(self._causes)
            self._causes.append((reason, detail))

    @property
    def usable(self) -> np.ndarray:
        return self._cause_of_row == 0

    def columns(self) -> dict[str, pa.Array]:
        reasons, details = (pa.array(texts, pa.string()) for texts in zip(*self._causes, strict=True))
        return {"reason": reasons.take(self._cause_of_row), "detail": details.take(self._cause_of_row)}


def join_notes(rows: int, notes: Iterable[tuple[str, np.ndarray]]) -> pa.Array:
    """Join each row's codes with `;`, in sorted order, from (code, mask) pairs. A row without any gets null."""
    return encode_notes(rows, notes).dictionary_decode()


def encode_notes(rows: int, notes: Iterable[tuple[str, np.ndarray]]) -> pa.DictionaryArray:
    """Join the codes as `join_notes` does, and hold each distinct text once."""
    masks = {code: mask for code, mask in notes if mask.any()}
    codes = sorted(masks)
    bits = np.zeros(rows, np.int64 if len(codes) < 64 else object)
    for place, code in enumerate(codes):
        bits |= masks[code].astype(bits.dtype) << place
    combinations = np.unique(bits[bits != 0])
    texts = [";".join(code for place, code in enumerate(codes) if held >> place & 1) for held in combinations]
    of_row = pa.array(combinations.searchsorted(bits).astype(np.int32), mask=bits == 0)
    return pa.DictionaryArray.from_arrays(of_row, pa.array(texts, pa.string()))


def add_note(notes: pa.Array | pa.ChunkedArray, rows: np.ndarray, code: str) -> pa.Array:
    texts = notes.cast(pa.string())
    texts = as_array(texts) if isinstance(texts, pa.ChunkedArray) else texts
    if not rows.any():
        return texts
    distinct = texts.filter(rows).fill_null("").dictionary_encode()
    longer = [";".join(sorted({*text.split(";"), code} - {""})) for text in distinct.dictionary.to_pylist()]
    return pc.replace_with_mask(texts, rows, pa.array(longer, pa.string()).take(distinct.indices))


@dataclass(eq=False)
class Scans:
    """Typed scans from one file. Rejected rows stay in place, so wide data is never copied to drop them."""

    table: pa.Table = field(repr=False)  # every declared column; null where the file lacks it
    series: np.ndarray | None = field(repr=False)  # float32 (scans, points); NaN where missing
    present: frozenset[str]  # the columns that were read
    rejections: Rejections
    notes: dict[str, np.ndarray] = field(default_factory=dict, repr=False)  # the reader's: a mask for each code
    # Masks of what is ordinary in one row, and a mistake throughout a file. See inputs/file_checks.py.
    marks: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    # How far each value may be carried from the person's other scans, where the layout limits that.
    within_days: Mapping[str, int] = field(default_factory=dict, kw_only=True)
    # For each Image column that was read; None for an empty cell or a rejected row. `table` has a digest, not the path.
    images: dict[str, list[Reduced | None]] = field(default_factory=dict, repr=False, kw_only=True)

    def __len__(self) -> int:
        return self.table.num_rows

    def numbers(self, name: str) -> np.ndarray:
        """Return a numeric column as float64, with NaN for null."""
        return np.asarray(self.table[name].to_numpy(), np.float64)

    def equals(self, name: str, value: object) -> np.ndarray:
        return pc.equal(self.table[name], value).fill_null(False).to_numpy()
