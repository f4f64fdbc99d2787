"""Refuses input that is too bad to go on with, judging each file by its row counts.

A file can be wrong although each of its rows is usable: one empty cell is ordinary, and a column of them is a
mistake. So the reader marks such scans, and the marks are counted beside the rejections.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.conditions import Condition
from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.cells.codes import UNKNOWN_LABEL
from octdx.inputs.cells.dates import without_century
from octdx.inputs.cells.numbers import codes_within_limits, what_to_do_about
from octdx.inputs.layout import TableLayout
from octdx.learning.covariates import require_covariates
from octdx.schema.columns import BIRTH_DATE, EXAM_DATE, SCAN_DIAMETER, Column, Number
from octdx.schema.rows import MARKS, REJECTION
from octdx.schema.scans import LOW_QUALITY, NEEDS_LAYOUT, NOT_SCANNED, mask_of

FEWEST_ROWS_TO_JUDGE = 20

# The kinds of mark. A mark is a kind, and then what it is about.
EMPTY, NEGATIVE, UNMATCHED = "empty", "negative", "unmatched"
ABSENT, BLANK = "absent", "blank"
PILED = "piled"
UNCARRIED = "uncarried"  # the file has no such column, and no other scan gave a value
GAP_MARKS = (EMPTY, UNCARRIED)  # which a carried value takes away
_SMALLEST_PILE, _SMALLEST_PILE_SHARE = 10, 0.02  # in scans, and of a file's usable ones
_CHANCE_SDS = 5
# Placeholders that can also be real. Those that cannot are missing wherever they are.
_SUSPECT_BIRTH_DATES = (*(date(year, 1, 1) for year in range(1890, 2011, 10)), date(1911, 11, 11), date(1969, 12, 31))
# A cohort can do without these, but one file of it cannot.
_IF_LACKING = {
    EXAM_DATE.name: "its scans would count as everyone's earliest",
    SCAN_DIAMETER: "scans on other circles would pass for the model's",
}


RowsByCause = Counter[tuple[str | None, str | None]]  # by reason and detail, which are None for usable rows


class RowCount(NamedTuple):
    """The number of a file's rows that have one rejection and the same marks. `reason` is None for usable rows."""

    file: str | None
    reason: str | None
    detail: str | None
    rows: int
    marks: str | None = None  # the reader's, joined by `;`. None for rows that were not judged


def count_rows(*batches: pa.Table) -> list[RowCount]:
    """Count measured scans by file, rejection and marks."""
    if not batches:
        return []
    keys = ["source_file", *REJECTION.names, MARKS.name]
    rows = pa.concat_tables(batch.select(keys) for batch in batches).unify_dictionaries()  # each batch has its own
    return [
        RowCount(row["source_file"], row["reason"], row["detail"], row["count_all"], row[MARKS.name] or "")
        for row in rows.group_by(keys, use_threads=False).aggregate([([], "count_all")]).to_pylist()
    ]


def check_files(counts: Iterable[RowCount], condition: Condition) -> int:
    """Refuse input without rows, or a file that is mostly invalid or doubtful throughout. Return the rows read."""
    rejections: dict[str | None, RowsByCause] = defaultdict(Counter)
    marks: dict[str | None, Counter[str]] = defaultdict(Counter)
    judged: Counter[str | None] = Counter()
    for each in counts:
        rejections[each.file][each.reason, each.detail] += each.rows
        if each.marks is not None and not each.reason:
            judged[each.file] += each.rows
            marks[each.file].update(dict.fromkeys(each.marks.split(";"), each.rows))
    if not rejections:
        raise OctdxError("The input has no rows. Check that the export ran.")
    for file, own in rejections.items():
        refuse_invalid_file(file, own, condition.routine_reasons)
    for file, own_marks in marks.items():
        _refuse_uncarried(own_marks, judged[file], file)
    _refuse_by_marks(sum(marks.values(), Counter()), judged.total())
    for file, own_marks in marks.items():
        _refuse_by_marks(own_marks, judged[file], file)
    _refuse_lacking_file(marks, judged)
    return sum(own.total() for own in rejections.values())


def refuse_invalid_file(file: str | None, counts: RowsByCause, routine_reasons: Collection[str] = ()) -> None:
    """Refuse a file whose rejected rows show that it, or its layout, is wrong."""
    routine = {None, LOW_QUALITY, NOT_SCANNED, *routine_reasons}
    invalid = Counter({cause: rows for cause, rows in counts.items() if cause[0] not in routine})
    unclear = Counter({cause: rows for cause, rows in counts.items() if cause[0] == NEEDS_LAYOUT})
    # More than stray cells. Where labels are 1 and 2, the few 2s are the only sign that 1 is no case.
    if unclear.total() > min(counts.total() / 2, max(4, counts.total() / 100)):
        raise ConfigurationError(str(unclear.most_common(1)[0][0][1]), file)
    # A label is no slip of the hand, and the few rows that have it may be all of the cases.
    for _, detail in (cause for cause in unclear if UNKNOWN_LABEL in str(cause[1])):
        raise ConfigurationError(str(detail), file)
    if counts.total() >= FEWEST_ROWS_TO_JUDGE and invalid.total() > counts.total() / 2:
        reason, detail = invalid.most_common(1)[0][0]
        raise OctdxError(
            f"Over half of a file's rows are invalid, most often as {reason}: {detail}. "
            "Correct the file or the layout, or exclude the file.",
            file,
        )


def _refuse_uncarried(marks: Counter[str], usable: int, file: str | None) -> None:
    """Refuse a file without a column that the model needs, unless other visits gave half of its scans a value."""
    kinds = (mark.partition(" ") for mark, scans in sorted(marks.items()) if scans > usable / 2)
    require_covariates([name for kind, _, name in kinds if kind == UNCARRIED], frozenset(), file)


def _refuse_lacking_file(marks: Mapping[str | None, Counter[str]], usable: Counter[str | None]) -> None:
    """Refuse a file that lacks what the others have. Both counts are by file."""
    for name, harm in _IF_LACKING.items():
        absent, blank = f"{ABSENT} {name}", f"{BLANK} {name}"
        if sum(own[absent] + own[blank] for own in marks.values()) == usable.total():
            continue
        for file, own in marks.items():
            if own[absent] or own[blank] == usable[file] >= FEWEST_ROWS_TO_JUDGE:
                raise ConfigurationError(
                    f"A file has no {name}, though others have, so {harm}. If its column has another name, add to "
                    f'the layout: columns = {{ {name} = "its name" }}. If that is meant, add: '
                    f'may_be_empty = ["{name}"]',
                    file,
                )


def _refuse_by_marks(marks: Counter[str], usable: int, file: str | None = None) -> None:
    """Refuse a file by its usable scans' marks, or without `file` the whole input."""
    if usable < FEWEST_ROWS_TO_JUDGE:
        return
    where = "a file" if file else "the input"
    for mark, scans in sorted(marks.items(), reverse=True):  # a failed join before the gaps that it leaves
        kind, _, name = mark.partition(" ")
        if_meant = f'If that is meant, add to the layout: may_be_empty = ["{name}"]'
        if kind == UNMATCHED and scans == usable and not file:
            raise ConfigurationError(
                f"Side table {name} matches no scan. Check that both write ids alike (007 is not 7), and its eyes, "
                f"dates and `within_days`. {if_meant}"
            )
        if kind == EMPTY and scans == usable:
            raise OctdxError(
                f"The model needs {name}, which is empty throughout {where}, so it would be imputed for everyone "
                "there. Check the export, and any side table that should give it. A placeholder such as the birth "
                f"date 1900-01-01 counts as empty, like a code in the layout's `missing`. {if_meant}",
                file,
            )
        if kind == PILED and scans >= _SMALLEST_PILE_SHARE * usable:
            code, _, name = name.partition(" ")
            raise ConfigurationError(
                f"In {where}, {name} is {code} far more often than any value near it, so that looks like a code for "
                f"no value. {what_to_do_about(name, code)}. For a side table, put it in that table's section.",
                file,
            )
        if kind == NEGATIVE and scans > 0.75 * usable:
            raise ConfigurationError(
                f"{name} is positive in nearly all eyes, but negative in most of {where}. If its sign is the other "
                f'way round, add to the layout: negate = ["{name}"]. If the layout or its preset does so, undo that.',
                file,
            )


def mark_unusual(
    values: Mapping[str, pa.Array],
    columns: Iterable[Column],
    needed: Collection[str],
    matched: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """Mark the scans with an empty needed column, an unusual sign, or no match in a side table."""
    signed = [each.name for each in columns if isinstance(each, Number) and each.mostly_positive]
    gappy = [name for name in needed if name in values and values[name].null_count]
    return {
        **{f"{EMPTY} {name}": mask_of(values[name].is_null()) for name in gappy},
        **{f"{NEGATIVE} {name}": values[name].to_numpy(zero_copy_only=False) < 0 for name in signed},
        **{f"{UNMATCHED} {name}": ~scans for name, scans in matched.items()},
    }


def mark_uncarried(values: Mapping[str, pa.Array], awaited: Iterable[str]) -> dict[str, np.ndarray]:
    """Mark the scans that have no value yet in the needed columns that their file lacks."""
    return {f"{UNCARRIED} {name}": mask_of(values[name].is_null()) for name in awaited}


def mark_lacking(
    values: Mapping[str, pa.Array], present: Collection[str], allowed: Collection[str]
) -> dict[str, np.ndarray]:
    """Mark the scans that lack a date or a circle diameter."""
    return {
        f"{BLANK if name in present else ABSENT} {name}": mask_of(values[name].is_null())
        for name in _IF_LACKING
        if name in values and name not in allowed and values[name].null_count
    }


def mark_piled_codes(
    values: Mapping[str, pa.Array], columns: Iterable[Column], files: pa.DictionaryArray, layout: TableLayout
) -> dict[str, np.ndarray]:
    """Mark the scans that hold a possible code, such as 99, far more often than their file holds 98 and 100 together.

    Those two are rounded as the code is, so real values would be about as common there.
    """
    file, piles = files.indices.fill_null(0).to_numpy(), {}  # a frame has no file
    for column in columns:
        if not isinstance(column, Number) or column.name in layout.constants:
            continue
        if len(values[column.name]) - values[column.name].null_count < _SMALLEST_PILE:
            continue
        numbers, step = values[column.name].to_numpy(zero_copy_only=False), abs(layout.factor_for(column.name))
        for code, value in codes_within_limits(column, column.suspect_codes, layout).items():
            if np.count_nonzero(has_code := numbers == value) < _SMALLEST_PILE:
                continue
            is_beside = (numbers == round(value - step, 10)) | (numbers == round(value + step, 10))
            found, beside = (np.bincount(file[rows], minlength=file.max() + 1) for rows in (has_code, is_beside))
            if (is_pile := found >= _SMALLEST_PILE + beside + _CHANCE_SDS * np.sqrt(beside)).any():
                piles[f"{PILED} {code:g} {column.name}"] = has_code & is_pile[file]
    return piles


def mark_piled_birth_dates(
    born: pa.Array, people: pa.Array, files: pa.DictionaryArray, layout: TableLayout
) -> dict[str, np.ndarray]:
    """Mark the scans whose birth date, such as 1970-01-01, far more people have than the years around it."""
    if len(born) - born.null_count < _SMALLEST_PILE or BIRTH_DATE.name in (*layout.as_measured, *layout.constants):
        return {}
    day, piles = pl.col("born"), {}
    scans = pl.DataFrame(pa.table({"born": born, "person": people, "file": files.indices}))
    written_as = {held: each for each in _SUSPECT_BIRTH_DATES for held in (each, without_century(each))}
    for suspect in scans.filter(day.is_in(list(written_as)))["born"].unique():
        is_near = (day != suspect) & ((day - suspect).dt.total_days().abs() <= 366)
        found, beside = (pl.col("person").filter(rows).n_unique().over("file") for rows in (day == suspect, is_near))
        is_pile = (day == suspect) & (found >= _SMALLEST_PILE + beside + _CHANCE_SDS * beside.sqrt())
        piles[f"{PILED} {written_as[suspect]} {BIRTH_DATE.name}"] = (
            scans.select(is_pile.fill_null(False)).to_series().to_numpy()
        )
    return piles
