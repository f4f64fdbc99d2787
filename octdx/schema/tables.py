"""The published tables: their columns, types and meanings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

BOOL, INT32, INT64, FLOAT, TEXT, DATE = (
    pa.bool_(),
    pa.int32(),
    pa.int64(),
    pa.float64(),
    pa.string(),
    pa.date32(),
)
TIMESTAMP = pa.timestamp("ms", "UTC")


class Field(NamedTuple):
    name: str
    type: pa.DataType
    meaning: str


@dataclass(frozen=True)
class Table:
    name: str
    fields: tuple[Field, ...]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(field.name, field.type) for field in self.fields])

    def conform(self, rows: pa.Table, **constants: Any) -> pa.Table:
        """Exactly the declared columns and types, with null for NaN, which SQL would count as a number."""
        columns = []
        for name, type_, _ in self.fields:
            if name in constants:
                column = pa.repeat(pa.scalar(constants[name], type_), rows.num_rows)
            else:
                column = rows[name].cast(type_)
            if type_ == FLOAT and pc.any(nan := pc.is_nan(column)).as_py():
                column = pc.if_else(nan, None, column)
            columns.append(column)
        return pa.table(columns, self.schema)

    def from_records(self, records: Iterable[Mapping[str, Any]], **constants: Any) -> pa.Table:
        return self.conform(pa.Table.from_pylist(list(records), self.schema), **constants)

    def without_run(self) -> "Table":
        """The same table for results that are returned rather than published."""
        return Table(self.name, tuple(field for field in self.fields if field not in (*RUN, SOURCE_FILE)))


RUN = (Field("cohort", TEXT, "The cohort's name."), Field("run_id", TEXT, "The run that wrote the row."))
MODEL_ID = Field("model_id", TEXT, "The digest of the model.")
PERSON_ID = Field("person_id", TEXT, "As in the input.")
EYE = Field("eye", TEXT, "OD or OS.")
SOURCE_FILE = Field("source_file", TEXT, "The input file.")
SOURCE_ROW = Field("source_row", INT64, "The data record in that file, counted from 1.")
STRATUM = (
    Field("stratifier", TEXT, "How the cohort is divided. Filter on one before summing."),
    Field("stratum", TEXT, "The group; `missing` holds results without a value."),
    Field("stratum_order", INT32, "Sorts a stratifier's strata."),
)


def results_table(name: str, per_eye: bool, own: Iterable[Field], keep: Iterable[str]) -> Table:
    fields = (
        *RUN,
        MODEL_ID,
        PERSON_ID,
        *([EYE] if per_eye else []),
        Field("exam_date", DATE, "The visit's date."),
        Field("is_latest_exam", BOOL, "Whether this is the person's latest visit that has a result."),
        Field("age", FLOAT, "Years at the visit."),
        Field("age_band", TEXT, "The decade of age, such as 60-69."),
        Field("sex", TEXT, "F or M."),
        Field("site", TEXT, "As in the input."),
        Field("score", FLOAT, "Rises with disease."),
        Field("flagged", BOOL, "Whether the score is above the model's threshold; null if it has none."),
        Field("label", INT32, "The input's diagnosis, 0 for a control."),
        Field("notes", TEXT, "Sorted codes joined by `;`; null if there are none."),
        *own,
        *(Field(column, TEXT, "Carried from the input.") for column in keep),
        SOURCE_FILE,
        SOURCE_ROW,
    )
    return Table(name, fields)


STRATA = Table(
    "strata",
    (
        *RUN,
        *STRATUM,
        Field("lower", FLOAT, "The stratum's lower edge, where it is a range."),
        Field("upper", FLOAT, "Its upper edge."),
        Field("n", INT64, "Results: eyes and visits, or people and visits."),
        Field("n_people", INT64, "Distinct people. One person can be in several strata."),
        Field("n_flagged", INT64, "Flagged results."),
        Field("flagged_rate", FLOAT, "n_flagged / n."),
        Field("flagged_rate_low", FLOAT, "The lower end of its 95% interval."),
        Field("flagged_rate_high", FLOAT, "The upper end."),
        Field("mean_score", FLOAT, "The mean of score."),
    ),
)

PERFORMANCE = Table(
    "performance",
    (
        *RUN,
        *STRATUM,
        Field("variant", TEXT, "`model`, or `raw` for the uncompensated rule."),
        Field("n_cases", INT64, "Results labelled as diseased."),
        Field("n_controls", INT64, "Results labelled as healthy."),
        Field("auroc", FLOAT, "The area under the ROC curve of the score."),
        Field("auroc_low", FLOAT, "The lower end of its 95% interval."),
        Field("auroc_high", FLOAT, "The upper end."),
        Field("sensitivity", FLOAT, "The share of cases that are flagged."),
        Field("specificity", FLOAT, "The share of controls that are not."),
        Field("ppv", FLOAT, "The share of cases among the flagged, at the labelled results' prevalence."),
        Field("npv", FLOAT, "The share of controls among the rest."),
        Field("accuracy", FLOAT, "The share of flags that agree with the label."),
        Field("mcc", FLOAT, "Matthews' correlation of flag and label."),
    ),
)

REJECTS = Table(
    "rejects",
    (
        *RUN,
        SOURCE_FILE,
        SOURCE_ROW,
        PERSON_ID,
        EYE,
        Field("reason", TEXT, "A code for why the scan was not used."),
        Field("detail", TEXT, "The same in words, with the way out."),
    ),
)

# Stays in the run's folder, so that people can be taken out of a run whose results rest on several scans.
SCAN_COUNTS = Table("_scan_counts", (PERSON_ID, Field("n_scans", INT64, "The scans behind the result in this row.")))

RUNS = Table(
    "runs",
    (
        *RUN,
        MODEL_ID,
        Field("finished_at", TIMESTAMP, "When the run was published."),
        Field("rows_read", INT64, "Scans in the input: rows_used + rows_rejected."),
        Field("rows_used", INT64, "Scans behind the results."),
        Field("rows_rejected", INT64, "Rows of `rejects`."),
        Field("pieces_scored", INT64, "Pieces of input that this run scored."),
        Field("pieces_reused", INT64, "Pieces that an earlier run had scored."),
        Field("simulated", BOOL, "Whether any result comes from simulated data."),
    ),
)

STATUS = Table(
    "status",
    (
        RUN[0],
        Field("run_id", TEXT, "The current run; null until one is published."),
        Field("checked_at", TIMESTAMP, "When the last attempt ended."),
        Field("outcome", TEXT, "`published`, `unchanged` when nothing was new, or `failed`."),
        Field("latest_exam_date", DATE, "The latest exam in the current run."),
        Field("detail", TEXT, "Why the attempt failed, and the way out."),
        Field("source_file", TEXT, "The input file that made it fail, if one did."),
    ),
)
