"""SQL definitions for an output as it is. Only `tables/` is read, which may be all that an analyst can see."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from octdx.conditions import REGISTRY, Condition, find_condition
from octdx.errors import ConfigurationError, OctdxError, suggest
from octdx.pipeline.failures import failing_safely
from octdx.report.sql import find_engine, script
from octdx.report.sql.views import views_of
from octdx.schema.fields import TEXT, Field, Table
from octdx.schema.names import plain
from octdx.schema.tables import SHARED_TABLES, STRATA, kept_fields
from octdx.scoring.keeping import replaceable_by_keep
from octdx.storage import Location
from octdx.storage.listing import list_all

Files = dict[str, Location]  # one table's, by cohort


def definitions(
    output: str, engine: str, schema: str | None = None, location: str | None = None, omit: Sequence[str] = ()
) -> str:
    """Write an output's SQL. `location` is where the engine finds it, and `omit` names kept columns to leave out."""
    dialect, root = find_engine(engine, schema), Location.of(output)
    with failing_safely():
        files = _files(root / "tables")
        conditions = [find_condition(name) for name in REGISTRY if name in files]
        declared = (*(_results_table(each, files[each.name]) for each in conditions), *SHARED_TABLES)
        kept = {table: _kept(table, files[table.name]) for table in declared if table.name in files}
        if not kept:
            raise ConfigurationError(f"{root} holds no tables. Name a run's output: the folder that has tables/ in it.")
        stratifiers = {each: _stratifiers(each, files) for each in conditions}
    _check_omitted(omit, dict.fromkeys(field.name for fields in kept.values() for field in fields))
    tables = [
        replace(table, fields=(*table.fields, *(field for field in fields if field.name not in omit)))
        for table, fields in kept.items()
    ]
    views = [view for view in views_of(stratifiers) if view.table in files]
    return script(dialect, Location.of(location or output), tables, views)


def _files(folder: Location) -> dict[str, Files]:
    tables: dict[str, Files] = {}
    for file in (each.location for each in list_all(folder)):
        if file.parent.parent == folder and file.name.endswith(".parquet") and not file.name.startswith("."):
            tables.setdefault(file.parent.name, {})[file.name.removesuffix(".parquet")] = file
    return tables


def _results_table(condition: Condition, files: Files) -> Table:
    """Declare the results without the numbers that `keep` has replaced by text. Every cohort has the same `keep`."""
    table, replaceable = condition.results_table(), replaceable_by_keep(condition)
    texts = {plain(column.name) for column in _schema(next(iter(files.values()))) if column.type == TEXT}
    replaced = [
        each for each in table.fields if each.name in replaceable and each.type != TEXT and plain(each.name) in texts
    ]
    return replace(table, fields=tuple(field for field in table.fields if field not in replaced))


def _schema(file: Location) -> pa.Schema:
    with file.open(read_ahead=False) as opened:
        return pq.read_schema(opened)


def _kept(table: Table, files: Files) -> list[Field]:
    """Find the files' columns beyond the declared ones. Engines match columns by name, whatever its case."""
    known = {field.name.lower(): field for field in table.fields}
    for cohort, file in files.items():
        for column in _schema(file):
            field = known.setdefault(column.name.lower(), *kept_fields([column.name]))
            if field not in table.fields and column.type != TEXT:
                raise OctdxError(f"Cohort {cohort} has a column {column.name!r} from a later octdx. Upgrade octdx.")
            if (field.name, field.type) != (column.name, column.type):
                raise OctdxError(
                    f"In the table {table.name}, cohort {cohort}'s column {column.name!r} clashes with another, "
                    f"{field.name!r}. Run all cohorts again, with the same `keep`."
                )
    return list(known.values())[len(table.fields) :]


def _stratifiers(condition: Condition, files: dict[str, Files]) -> set[str]:
    strata = (file for cohort, file in files.get(STRATA.name, {}).items() if cohort in files[condition.name])
    return {name for file in strata for name in file.read_table()["stratifier"].unique().to_pylist()}


def _check_omitted(omit: Sequence[str], kept: Collection[str]) -> None:
    for name in omit:
        if name not in kept:
            advice = suggest(name, kept) if kept else "It has none."
            raise ConfigurationError(f"The output has no kept column {name!r} to omit. {advice}")
