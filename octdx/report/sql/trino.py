"""Trino: external tables of its Hive connector, in the session's catalog."""

from collections.abc import Iterator

from octdx.report.sql.engine import CONTROL, Engine, listed, quoted, text
from octdx.schema.fields import Table
from octdx.storage import Location


class Trino(Engine):
    bad_in_column = rf"{CONTROL}|,|^ | $"
    bad_in_path = rf"{CONTROL}|[?#]"

    def _create_table(self, table: Table, folder: Location) -> Iterator[str]:
        name = self.named(table.name)
        columns = (f"{quoted(each.name)} {self.types[each.type]} COMMENT {text(each.meaning)}" for each in table.fields)
        url = text(f"{folder.protocol}://{folder.path}")
        yield f"DROP TABLE IF EXISTS {name}"  # an external table's files stay
        yield (
            f"CREATE TABLE {name} (\n{listed(columns)}\n)\nCOMMENT {text(table.meaning)}\n"
            f"WITH (format = 'PARQUET', external_location = {url})"
        )
