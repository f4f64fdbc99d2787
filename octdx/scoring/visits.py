"""Brings each person's scans together: one scan an eye and visit, from one person."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.schema.scans import IDENTITY_CONFLICT, IMPLAUSIBLE_VALUE, SUPERSEDED, UNDATED, Rejections, as_array, days_of

_SOURCE = ["source_file", "source_row"]  # which choose only between copies of one scan
COMPARED = ["person_id", "eye", "exam_date", "age", "sex", "site", "quality", "scan:hash", *_SOURCE]
_SAME_AGE = 0.1 + 1e-6  # years: allows for rounding


class Visits(NamedTuple):
    order: np.ndarray  # positions of the scans to use, sorted by person, visit and eye
    rejections: Rejections  # for the others


def resolve_visits(scans: pa.Table) -> Visits:
    """The outcome never depends on the order of the rows."""
    person, day, eye = _ranks(scans["person_id"]), days_of(scans["exam_date"]), _ranks(scans["eye"])
    visit = _numbered((person << 32) + day - UNDATED)
    exam = visit * 4 + eye
    age, sex, site = scans["age"].to_numpy(), _codes(scans["sex"]), _codes(scans["site"])

    rejections = Rejections(scans.num_rows)
    # Here, and not where cells are typed, since what a piece holds must not depend on the day that it was scored.
    tomorrow = datetime.now(UTC).timestamp() // 86400 + 1  # which has begun in some time zones
    rejections.add(day > tomorrow, IMPLAUSIBLE_VALUE, "exam_date is in the future, and would count as the latest")
    way_out = "Correct the record, or make person_id unique across sites"
    for name, values, allowed in (("sex", sex, 0), ("age", age, _SAME_AGE), ("site", site, 0)):
        detail = f"scans of this visit disagree on {name}. {way_out}"
        rejections.add(_spread(visit, values) > allowed, IDENTITY_CONFLICT, detail)
    # Two sites that both number from 1 seldom see their person 1 on the same day.
    if (moved := _spread(person, site) > 0).any():
        detail = f"this person_id has another sex or age at another site. {way_out}"
        rejections.add(moved & _unlike(person, day, age, sex), IDENTITY_CONFLICT, detail)

    order = np.argsort(exam)
    repeated = np.bincount(exam)[exam[order]] > 1
    rivals = order[repeated]
    order[repeated] = rivals[_best_first(scans.select(["quality", "scan:hash", *_SOURCE]).take(rivals), exam[rivals])]
    rivals_share = "eye and visit" if scans["eye"].null_count < scans.num_rows else "visit"
    beaten = np.zeros(len(order), bool)
    beaten[order[1:]] = np.diff(exam[order]) == 0
    rejections.add(beaten, SUPERSEDED, f"another scan of this {rivals_share} has a better or equal quality")
    return Visits(order[rejections.usable[order]], rejections)


def has_doubtful_identity(person: np.ndarray, results: pa.Table) -> np.ndarray:
    """Whether a row's id has visits that cannot all be one person's. `person` numbers the ids from 0."""
    return _unlike(person, days_of(results["exam_date"]), results["age"].to_numpy(), _codes(results["sex"]))


def is_latest_exam(person: np.ndarray, exam_dates: pa.ChunkedArray) -> np.ndarray:
    """`person` numbers the people from 0."""
    day = days_of(exam_dates)
    latest = np.full(len(person), UNDATED)
    np.maximum.at(latest, person, day)
    return np.asarray(day == latest[person])


def _best_first(rivals: pa.Table, exam: np.ndarray) -> np.ndarray:
    quality, file = rivals["quality"].fill_null(-np.inf).to_numpy(), _ranks(rivals["source_file"].cast(pa.string()))
    return np.lexsort((rivals["source_row"].to_numpy(), file, rivals["scan:hash"].to_numpy(), -quality, exam))


def _unlike(person: np.ndarray, day: np.ndarray, age: np.ndarray, sex: np.ndarray) -> np.ndarray:
    """Two sexes, or ages further apart than the dates are. An undated visit may have been at any age."""
    dated = day != UNDATED
    years = _spread(person, np.where(dated, day, np.nan)) / 365.25
    return np.asarray((_spread(person, sex) > 0) | (_spread(person, np.where(dated, age, np.nan)) > years + 1))


def _codes(texts: pa.ChunkedArray) -> np.ndarray:
    """A number for each distinct text, and NaN for null."""
    return np.asarray(as_array(texts).dictionary_encode().indices.to_numpy(zero_copy_only=False), float)


def _ranks(texts: pa.ChunkedArray) -> np.ndarray:
    """Each text's place among the distinct ones, in sorted order."""
    encoded = as_array(texts).dictionary_encode(null_encoding="encode")
    return np.asarray(pc.rank(encoded.dictionary).to_numpy().astype(np.int64)[encoded.indices.to_numpy()] - 1)


def _numbered(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]


def _spread(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the range of the known values in its group."""
    low, high = np.full((2, len(group)), np.nan)
    np.fmin.at(low, group, values)
    np.fmax.at(high, group, values)
    return np.asarray((high - low)[group])
