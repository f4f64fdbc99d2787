"""What tables are declared with: the few types that every BI tool reads, a field, and a table of fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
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

KEPT = "keep:"  # a kept column has this prefix until it is published, so that it can have any name


class Field(NamedTuple):
    name: str
    type: pa.DataType
    meaning: str


# Only published rows have these.
RUN = (Field("cohort", TEXT, "The cohort's name."), Field("run_id", TEXT, "The run that wrote the row."))
SOURCE = Field("source", TEXT, "The source that the file belongs to. A cohort's own `input` has the cohort's name.")
SOURCE_FILE = Field("source_file", TEXT, "The input file.")
REFERRAL_ID = Field("referral_id", TEXT, "A random id that lasts while the person stays listed.")
FIRST_LISTED_AT = Field("first_listed_at", TIMESTAMP, "When the person was listed under this referral_id.")
_ONLY_PUBLISHED = (*RUN, SOURCE, SOURCE_FILE, REFERRAL_ID, FIRST_LISTED_AT)


@dataclass(frozen=True)
class Table:
    name: str
    fields: tuple[Field, ...]
    meaning: str = ""
    kept: tuple[str, ...] = ()  # the fields that the programme's `keep` added

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def column_of(self, name: str) -> str:
        """Give the name that a field has until it is published."""
        return KEPT + name if name in self.kept else name

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(field.name, field.type) for field in self.fields])

    def conform(self, rows: pa.Table, **constants: Any) -> pa.Table:
        """Give the rows exactly the declared columns and types. NaN becomes null: SQL would count it as a number."""
        columns = []
        for name, type_, _ in self.fields:
            if name in constants:
                column = pa.repeat(pa.scalar(constants[name], type_), rows.num_rows)
            else:
                column = rows[self.column_of(name)].cast(type_)
            if type_ == FLOAT and pc.any(nan := pc.is_nan(column)).as_py():
                column = pc.if_else(nan, None, column)
            columns.append(column)
        return pa.table(columns, self.schema)

    def from_records(self, records: Iterable[Mapping[str, Any]], **constants: Any) -> pa.Table:
        return self.conform(pa.Table.from_pylist(list(records), self.schema), **constants)

    def without_run(self) -> Table:
        """Declare the same table for results that are returned rather than published."""
        return replace(self, fields=tuple(field for field in self.fields if field not in _ONLY_PUBLISHED))
