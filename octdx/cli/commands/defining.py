"""`octdx definitions`."""

from typing import Annotated

import typer
from typer import Argument, Option

lazy from octdx.operations import definitions as operation


def definitions(
    output: Annotated[str, Argument(metavar="OUTPUT", help="The output folder's path or URL.")],
    engine: Annotated[str, Option(metavar="NAME", help="duckdb, athena or trino.")] = "duckdb",
    schema: Annotated[
        str | None, Option(metavar="NAME", help="Where to define the tables. For Athena and Trino, octdx by default.")
    ] = None,
    location: Annotated[
        str | None, Option(metavar="URL", help="Where the engine finds the output, if not at OUTPUT.")
    ] = None,
    omit: Annotated[list[str] | None, Option(metavar="COLUMN", help="A kept column to leave out. Repeatable.")] = None,
) -> None:
    """Print SQL that defines an output's tables for BI tools, with a view for each stratifier."""
    # As bytes, so that it is UTF-8 and unwrapped whatever the terminal.
    typer.echo(operation.definitions(output, engine, schema, location, omit or ()).encode(), nl=False)
