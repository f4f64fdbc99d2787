"""The rows that pass between the steps of a run.

They are held as Arrow tables, which also carry the model's own columns and the kept ones. A rule takes the few
columns that it needs as a Polars frame.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from octdx.schema.fields import BOOL, DATE, FLOAT, INT32, INT64, KEPT, RUN, SOURCE, SOURCE_FILE, TEXT, Field, Table
from octdx.schema.tables import (
    EYE,
    LOST_SCANS,
    MODEL_ID,
    NOTES,
    PERSON_ID,
    PROGRESSION,
    SOURCE_ROW,
    UNDATED_VISIT,
)

SCAN_HASH = "scan:hash"  # no column of the user's can have a name with this prefix
MEASUREMENT_HASH = "scan:measurement_hash"
N_COVARIATES = "scan:n_covariates"
FILE_RANK = "scan:file_rank"  # only where later files correct earlier ones
OTHER_ID = "scan:other_id"
AGE_UNDATED = "scan:age_undated"
COMPENSATED = "compensated:"  # a result may have a measurement again under this prefix, without its covariates

SCAN = Table(
    "scan",
    (
        SOURCE_FILE,
        SOURCE_ROW,
        PERSON_ID,
        Field(OTHER_ID, TEXT, "Of a labelled id: its code, or its label where the code is the person_id."),
        EYE,
        Field("exam_date", DATE, "Null for an undated scan."),
        *UNDATED_VISIT,
        Field("age", FLOAT, "Years at the visit."),
        Field(AGE_UNDATED, BOOL, "Whether the age is from a side table's row that may be of another time."),
        Field("sex", TEXT, "F or M."),
        Field("site", TEXT, "As in the input."),
        Field("quality", FLOAT, "On the device's scale."),
        Field("label", INT32, "The input's diagnosis, 0 for a control."),
        Field("simulated", BOOL, "Whether the scan is marked as simulated."),
        Field(SCAN_HASH, INT64, "A hash of the values that were read, without the kept ones. It breaks ties."),
        Field(MEASUREMENT_HASH, INT64, "A hash of the measurements alone. Copies of one scan have the same."),
        Field(N_COVARIATES, INT32, "The covariates that have a value. Of copies, the one with the most is used."),
    ),
    "What every measured scan has, besides its measurements and its rejection.",
)

REJECTION = Table(
    "rejection",
    (
        Field("reason", TEXT, "A code for why the scan is not used; null for a usable scan."),
        Field("detail", TEXT, "The same in words, with the way out."),
    ),
    "Why a scan is not used.",
)

# A measured scan has this until the file checks have counted it.
MARKS = Field("scan:marks", TEXT, "What is ordinary in one scan but a mistake throughout a file, joined by `;`.")

# A model may give a scan this.
PRECEDENCE = Field("precedence", INT32, "Of one eye and visit's scans, the lowest is used, whatever their quality.")

# A result has these besides the columns of its scan and the condition's published ones.
N_SCANS = Field("n_scans", INT64, "The scans behind the result: 2 where it rests on both eyes.")

# In a cohort with several models, results and referrals have this too.
DEVIATION = Field("scan:deviation", FLOAT, "How far the measurements lie from the model's controls, in their SDs.")

# A referral has these too: the latest date among the scans that call for action, and whether one of those has none.
LAST_DATE, HAS_UNDATED = "scan:last_date", "scan:has_undated"
# And, beside `last_score`, what it takes to compare that with another model's scores.
OF_LAST_FLAG = {"score": "last_score", MODEL_ID.name: "scan:last_model_id", DEVIATION.name: "scan:last_deviation"}

_OF_SCAN = {field.name: field for field in SCAN.fields}
_OTHER_ID = _OF_SCAN[OTHER_ID]

LISTED_SCAN = Table(
    "listed_scan",
    (
        *(SOURCE, SOURCE_FILE, SOURCE_ROW, MODEL_ID, PERSON_ID, _OTHER_ID, EYE, _OF_SCAN["exam_date"], *UNDATED_VISIT),
        *(_OF_SCAN[SCAN_HASH], _OF_SCAN[MEASUREMENT_HASH], REJECTION.fields[0], NOTES),
    ),
    "What the next run needs to know of a scan, used or not, to tell what has changed.",
)
LOST_SCAN = Table("lost_scan", (*LOST_SCANS.fields[len(RUN) :], _OTHER_ID))
LISTING = Table(
    "listing",
    (
        PERSON_ID,
        _OTHER_ID,
        Field("cause", TEXT, "Why the person's referral has changed since the run before, if it has."),
        Field("seen_date", DATE, "Their latest in the programme's `seen` list."),
        Field("undated_since", DATE, "When their newest undated scan arrived; null if it was in the first run."),
    ),
    "One row for each person who needs action, seen or not, was listed in the run before, or has an `undated_since`.",
)
OTHER_IDS = Table("other_ids", (PERSON_ID, _OTHER_ID), "Of everyone in `referral_changes` who has a labelled id.")


class Partition(NamedTuple):
    """All that a run has found about some of the cohort's people. Nobody is in two partitions.

    Each table has a `person_id`, and nobody's rows depend on anybody else's.
    """

    results: pa.Table  # sorted by person, visit and eye
    rejects: pa.Table
    referrals: pa.Table  # not yet ranked, and in a run without those who have been seen
    scans: pa.Table  # each as a LISTED_SCAN
    progression: pa.Table = PROGRESSION.without_run().schema.empty_table()
    # Since the run before.
    lost_scans: pa.Table = LOST_SCAN.schema.empty_table()
    listings: pa.Table = LISTING.schema.empty_table()


def kept_columns(names: Iterable[str]) -> list[str]:
    """Pick out the columns that the programme's `keep` asked for."""
    return [name for name in names if name.startswith(KEPT)]


def origin_columns(names: Iterable[str]) -> list[str]:
    """Pick out the columns that name a row's source and model. Only the rows of a run have them."""
    return [name for name in names if name in (SOURCE.name, MODEL_ID.name)]


def to_frame(rows: pa.Table, columns: Iterable[str]) -> pl.DataFrame:
    """Take some columns as a Polars frame. A column that the rows lack is all null."""

    def column(name: str) -> pl.Series:
        if name not in rows.schema.names:
            return pl.Series(name, pa.nulls(len(rows)))
        is_encoded = pa.types.is_dictionary(rows[name].type)
        return pl.Series(name, rows[name].cast(rows[name].type.value_type) if is_encoded else rows[name])

    return pl.DataFrame([column(name) for name in dict.fromkeys(columns)])


def take_frame(rows: pa.Table, positions: pl.Series, columns: Sequence[str]) -> pl.DataFrame:
    """Take some columns of a few rows as a Polars frame."""
    present = [name for name in dict.fromkeys(columns) if name in rows.column_names]
    return to_frame(rows.select(present).take(positions.to_numpy()), columns)


def with_columns(rows: pa.Table, columns: pl.DataFrame) -> pa.Table:
    """Add a frame's columns to the rows, in place of any that have the same names."""
    added = columns.to_arrow()
    names = [*rows.column_names, *added.column_names]
    return pa.table(dict(zip(names, [*rows.columns, *added.columns], strict=True)))
