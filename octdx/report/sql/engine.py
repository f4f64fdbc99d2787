"""What the engines share: standard SQL's quoting, and views."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.report.sql.views import View
from octdx.schema.fields import BOOL, DATE, FLOAT, INT32, INT64, TEXT, TIMESTAMP, Table
from octdx.storage import Location

TYPES = {
    BOOL: "BOOLEAN",
    INT32: "INTEGER",
    INT64: "BIGINT",
    FLOAT: "DOUBLE",
    TEXT: "VARCHAR",
    DATE: "DATE",
    TIMESTAMP: "TIMESTAMP",
}
CONTROL = r"[\x00-\x1f\x7f]"  # terminals and text files change these
ELSEWHERE = "Copy its tables/ folder elsewhere, and name that place with --location."


class Engine(ABC):
    types: ClassVar[Mapping[pa.DataType, str]] = TYPES
    # Tables are dropped to be renewed, so they keep away from the user's own.
    default_schema: ClassVar[str | None] = "octdx"
    # Patterns for what the engine cannot take.
    bad_in_column: ClassVar[str] = CONTROL
    bad_in_path: ClassVar[str] = CONTROL

    def __init__(self, schema: str | None = None) -> None:
        if schema is not None and not re.fullmatch(r"[a-z][a-z0-9_]{0,99}", schema):
            raise ConfigurationError("A schema's name has up to 100 of a-z, 0-9 and _, and starts with a letter.")
        self.schema = schema or self.default_schema

    def create_schema(self) -> Iterator[str]:
        if self.schema:
            yield f"CREATE SCHEMA IF NOT EXISTS {quoted(self.schema)}"

    def create_table(self, table: Table, folder: Location) -> Iterable[str]:
        engine = type(self).__name__
        if bad := re.search(self.bad_in_path, folder.path):
            raise ConfigurationError(f"{engine} cannot take the {bad[0]!r} in the output's path. {ELSEWHERE}")
        for name in table.schema.names:
            if bad := re.search(self.bad_in_column, name):
                raise ConfigurationError(
                    f"{engine} cannot take the {bad[0]!r} in the column name {name!r}. "
                    "Spell it otherwise in `keep`, or leave it out with --omit."
                )
        return self._create_table(table, folder)

    @abstractmethod
    def _create_table(self, table: Table, folder: Location) -> Iterable[str]:
        """Write statements that replace any earlier definition. A column that a file lacks reads as null."""

    def create_view(self, view: View) -> str:
        if re.search(CONTROL, view.stratifier):
            raise ConfigurationError(f"The stratifier {view.stratifier!r} has a control character. Rename it.")
        tests = [f'"stratifier" = {text(view.stratifier)}']
        if view.variant:
            tests.append(f'"variant" = {text(view.variant)}')
        if view.only:
            tests.append(f'"stratum" = {text(view.only)}')
        if view.without:
            tests.append(f'"stratum" NOT IN ({", ".join(map(text, view.without))})')
        rows = f"SELECT * FROM {self.named(view.table)} WHERE {' AND '.join(tests)}"
        return f"CREATE OR REPLACE VIEW {self.named(view.name)} AS\n  {rows}"

    def named(self, name: str) -> str:
        return ".".join(map(quoted, filter(None, (self.schema, name))))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def listed(items: Iterable[str]) -> str:
    return ",\n".join(f"  {item}" for item in items)
