"""An output's tables and views as SQL, for the engines that BI tools connect to."""

from collections.abc import Iterable

from octdx.errors import ConfigurationError, suggest
from octdx.report.sql.athena import Athena
from octdx.report.sql.duck import DuckDB
from octdx.report.sql.engine import Engine
from octdx.report.sql.trino import Trino
from octdx.report.sql.views import View
from octdx.schema.fields import Table
from octdx.storage import Location

ENGINES: dict[str, type[Engine]] = {"duckdb": DuckDB, "athena": Athena, "trino": Trino}


def find_engine(name: str, schema: str | None = None) -> Engine:
    if name not in ENGINES:
        raise ConfigurationError(f"There is no engine {name!r}. {suggest(name, ENGINES)}")
    return ENGINES[name](schema)


def script(engine: Engine, output: Location, tables: Iterable[Table], views: Iterable[View]) -> str:
    """Write the SQL script. Only statements end in a semicolon and a line break, so it can be split there."""
    parts = [
        engine.create_schema(),
        *(engine.create_table(table, output / "tables" / table.name) for table in tables),
        map(engine.create_view, views),
    ]
    return "\n".join(filter(None, ("".join(f"{statement};\n" for statement in part) for part in parts)))
