"""DuckDB: views over the Parquet files, so that each query sees the latest run."""

import glob
from collections.abc import Iterator

from octdx.report.sql.engine import CONTROL, TYPES, Engine, listed, quoted, text
from octdx.schema.fields import TIMESTAMP, Table
from octdx.storage import Location


class DuckDB(Engine):
    types = TYPES | {TIMESTAMP: "TIMESTAMPTZ"}
    default_schema = None  # one named like the database's file would be ambiguous
    bad_in_path = rf"{CONTROL}|\\"  # which its globs take for a slash

    def _create_table(self, table: Table, folder: Location) -> Iterator[str]:
        name = self.named(table.name)
        files = text(f"{glob.escape(folder.url)}/*.parquet")
        # The empty half gives the view the columns that no file has yet.
        declared = listed(f"NULL::{self.types[type_]} AS {quoted(column)}" for column, type_, _ in table.fields)
        # A folder such as site=north in the path would otherwise overwrite that column.
        stored = f"read_parquet({files}, union_by_name = true, hive_partitioning = false)"
        yield (
            f"CREATE OR REPLACE VIEW {name} AS\nSELECT {', '.join(map(quoted, table.schema.names))}\n"
            f"FROM (SELECT\n{declared}\nWHERE false UNION ALL BY NAME SELECT * FROM {stored})"
        )
        yield f"COMMENT ON VIEW {name} IS {text(table.meaning)}"
        for column, _, meaning in table.fields:
            yield f"COMMENT ON COLUMN {name}.{quoted(column)} IS {text(meaning)}"
