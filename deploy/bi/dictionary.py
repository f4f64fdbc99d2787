"""The data dictionary, as Markdown."""

from collections.abc import Iterable, Sequence

from octdx.schema.fields import BOOL, DATE, FLOAT, INT32, INT64, RUN, TEXT, TIMESTAMP, Field, Table

TYPES = {
    BOOL: "bool",
    INT32: "int32",
    INT64: "int64",
    FLOAT: "float64",
    TEXT: "string",
    DATE: "date32",
    TIMESTAMP: "timestamp",
}


def dictionary(results: Sequence[Table], others: Sequence[Table]) -> str:
    common = [each for each in results[0].fields if all(each in table.fields for table in results)]
    sections = [
        "# Data dictionary",
        "This page describes every column of the [output tables](tables.md), for whoever queries them.",
        _section("Every table", "", RUN),
        _section(
            "Every condition's results",
            "These tables and `referrals` also have the programme's `keep` columns, as strings.",
            (each for each in common if each not in RUN),
        ),
    ]
    for table in (*results, *others):
        said = common if table in results else RUN
        sections.append(_section(table.name, table.meaning, (each for each in table.fields if each not in said)))
    return "\n\n".join(sections) + "\n"


def _section(title: str, meaning: str, fields: Iterable[Field]) -> str:
    rows = (f"| `{name}` | {TYPES[type_]} | " + about.replace("|", r"\|") + " |" for name, type_, about in fields)
    table = "\n".join(["| column | type | meaning |", "|---|---|---|", *rows])
    return "\n\n".join(filter(None, (f"## {title}", meaning, table)))
