"""Finds what is ordinary in one scan but a mistake in many. The reader marks scans, and the marks are counted."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pyarrow as pa

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.cells.numbers import codes_within_limits, what_to_do_about
from octdx.inputs.fates import FEWEST_ROWS_TO_JUDGE
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import EXAM_DATE, SCAN_DIAMETER, Column, Number
from octdx.schema.scans import mask_of

EMPTY, NEGATIVE, UNMATCHED = "empty", "negative", "unmatched"
ABSENT, BLANK = "absent", "blank"
PILED = "piled"
_SMALLEST_PILE, _SMALLEST_PILE_SHARE = 10, 0.02  # in scans, and of a file's usable ones
_CHANCE_SDS = 5
# A cohort can do without these, but one file of it cannot.
_IF_LACKING = {
    EXAM_DATE.name: "its scans would count as everyone's earliest",
    SCAN_DIAMETER: "scans on other circles would pass for the model's",
}


def doubts_about(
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


def lacking_in(
    values: Mapping[str, pa.Array], present: Collection[str], allowed: Collection[str]
) -> dict[str, np.ndarray]:
    """Mark the scans that lack a date or a circle diameter."""
    return {
        f"{BLANK if name in present else ABSENT} {name}": mask_of(values[name].is_null())
        for name in _IF_LACKING
        if name in values and name not in allowed and values[name].null_count
    }


def piles_in(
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


def judge_lacking(doubts: Mapping[str | None, Counter[str]], usable: Counter[str | None]) -> None:
    """Fail a file that lacks what the others have. Both counts are by file."""
    for name, harm in _IF_LACKING.items():
        absent, blank = f"{ABSENT} {name}", f"{BLANK} {name}"
        if sum(own[absent] + own[blank] for own in doubts.values()) == usable.total():
            continue
        for file, own in doubts.items():
            if own[absent] or own[blank] == usable[file] >= FEWEST_ROWS_TO_JUDGE:
                raise ConfigurationError(
                    f"A file has no {name}, though others have, so {harm}. If its column has another name, add to "
                    f'the layout: columns = {{ {name} = "its name" }}. If that is meant, add: '
                    f'may_be_empty = ["{name}"]',
                    file,
                )


def judge_doubts(doubts: Counter[str], usable: int, file: str | None = None) -> None:
    """Fail on the marks of one file's usable scans, or without `file` on those of the whole input."""
    if usable < FEWEST_ROWS_TO_JUDGE:
        return
    where = "a file" if file else "the input"
    for doubt, scans in sorted(doubts.items(), reverse=True):  # a failed join before the gaps that it leaves
        kind, _, name = doubt.partition(" ")
        if_meant = f'If that is meant, add to the layout: may_be_empty = ["{name}"]'
        if kind == UNMATCHED and scans == usable and not file:
            raise ConfigurationError(
                f"Side table {name} matches no scan. Check that both write ids alike (007 is not 7), and its eyes, "
                f"dates and `within_days`. {if_meant}"
            )
        if kind == EMPTY and scans == usable:
            raise OctdxError(
                f"The model needs {name}, which is empty throughout {where}, so it would be imputed for everyone "
                f"there. Check the export, and any side table that should give it. {if_meant}",
                file,
            )
        if kind == PILED and scans >= _SMALLEST_PILE_SHARE * usable:
            code, _, name = name.partition(" ")
            raise ConfigurationError(
                f"In {where}, {name} is {code} far more often than any value near it, so that looks like a code for "
                f"no value. {what_to_do_about(name, float(code))}",
                file,
            )
        if kind == NEGATIVE and scans > 0.75 * usable:
            raise ConfigurationError(
                f"{name} is positive in nearly all eyes, but negative in most of {where}. If its sign is the other "
                f'way round, add to the layout: negate = ["{name}"]. If the layout or its preset does so, undo that.',
                file,
            )
