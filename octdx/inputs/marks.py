"""Marks what is ordinary in one scan, but a mistake throughout a file.

One empty cell is ordinary, and a column of them is not. So the reader marks such scans, and the file checks count the
marks beside the rejections.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.inputs.cells.dates import without_century
from octdx.inputs.cells.numbers import codes_within_limits
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import BIRTH_DATE, EXAM_DATE, EYE, PERSON_ID, SCAN_DIAMETER, Column, Number
from octdx.schema.scans import mask_of

# The kinds of mark. A mark is a kind, and then what it is about.
EMPTY, NEGATIVE, UNMATCHED = "empty", "negative", "unmatched"
ABSENT, BLANK = "absent", "blank"
PILED = "piled"
UNCARRIED = "uncarried"  # the file has no such column, and no other scan gave a value
GAP_MARKS = (EMPTY, UNCARRIED)  # which a carried value takes away
UNREAD, REPEATED = "unread", "repeated"
LOWER_SCALE, HIGHER_SCALE, UNRATED = "lower_scale", "higher_scale", "unrated"
FAIR_ON_LOWER_SCALE = "fair_on_lower_scale"

# A cohort can do without these, but one file of it cannot.
IF_LACKING = {
    EXAM_DATE.name: "its scans would count as everyone's earliest",
    SCAN_DIAMETER: "scans on other circles would pass for the model's",
}
_SMALLEST_PILE, _CHANCE_SDS = 10, 5
# Placeholders that can also be real. Those that cannot are missing wherever they are.
_SUSPECT_BIRTH_DATES = (*(date(year, 1, 1) for year in range(1890, 2011, 10)), date(1911, 11, 11), date(1969, 12, 31))
_TOP_DB = 45
_SCALE_TOPS = (1, 10, _TOP_DB)  # of the scales of quality that end below 100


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
        for name in IF_LACKING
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
            found, beside = (_count_eyes(values, file, rows) for rows in (has_code, is_beside))
            if (is_pile := found >= _SMALLEST_PILE + beside + _CHANCE_SDS * np.sqrt(beside)).any():
                piles[f"{PILED} {code:g} {column.name}"] = has_code & is_pile[file]
    return piles


def _count_eyes(values: Mapping[str, pa.Array], file: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Count each file's eyes among some rows. One eye may well have the same value at ten visits."""
    eyes = {name: values[name].filter(rows) for name in (PERSON_ID.name, EYE.name) if name in values}
    distinct = pl.DataFrame(pa.table({"file": file[rows], **eyes})).unique()
    return np.bincount(distinct["file"], minlength=file.max() + 1)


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


def mark_quality_scale(
    quality: pa.Array, cut: float | None, usual_cut: float | None, layout: TableLayout
) -> dict[str, np.ndarray]:
    """Mark the scans whose quality fits another scale than the cut's. The condition's `usual_cut` is in dB."""
    if cut is None or quality.null_count == len(quality) or "quality" in layout.as_measured:
        return {}
    values = quality.to_numpy(zero_copy_only=False)
    lower_top = max((top for top in _SCALE_TOPS if top <= cut), default=-1)
    is_fair = ((values >= 0.5) & (values < 1)) | (values >= max(lower_top / 2, 5))
    is_in_db = cut == usual_cut and layout.max_quality is None
    return {
        LOWER_SCALE: (values < cut) & (values <= lower_top),
        FAIR_ON_LOWER_SCALE: (values < cut) & is_fair,
        HIGHER_SCALE: (values > _TOP_DB) & is_in_db,
        UNRATED: np.isnan(values),
    }
