"""Athena: tables are declared in Hive's language, with backticks, and views in Trino's."""

from collections.abc import Iterator
from textwrap import shorten

from octdx.errors import ConfigurationError
from octdx.report.sql.engine import CONTROL, ELSEWHERE, TYPES, Engine, listed
from octdx.schema.fields import INT32, TEXT, Table
from octdx.storage import Location

GLUE_LIMIT = 255  # on a column's name and on its comment


class Athena(Engine):
    types = TYPES | {INT32: "INT", TEXT: "STRING"}
    bad_in_column = rf"[^A-Za-z0-9_]|(?<=.{{{GLUE_LIMIT}}}).+"
    bad_in_path = rf"{CONTROL}|[*?\[\]{{}}'\\#%;]|//"

    def create_schema(self) -> Iterator[str]:
        yield f"CREATE DATABASE IF NOT EXISTS `{self.schema}`"

    def _create_table(self, table: Table, folder: Location) -> Iterator[str]:
        if not folder.is_s3:
            raise ConfigurationError(f"Athena reads only s3://, and the output is not there. {ELSEWHERE}")
        name = f"`{self.schema}`.`{table.name}`"
        columns = (f"`{each.name}` {self.types[each.type]} COMMENT {_comment(each.meaning)}" for each in table.fields)
        yield f"DROP TABLE IF EXISTS {name}"  # an external table's files stay
        yield (
            f"CREATE EXTERNAL TABLE {name} (\n{listed(columns)}\n)\nCOMMENT {_comment(table.meaning)}\n"
            f"STORED AS PARQUET\nLOCATION 's3://{folder.path}/'"
        )


def _comment(meaning: str) -> str:
    """Write a comment that holds no quote, since Athena's two languages escape one differently."""
    return "'" + shorten(meaning, GLUE_LIMIT).replace("'", "’") + "'"
