"""`octdx simulate`."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from octdx.cli.commands.options import Condition
from octdx.cli.terminal import ProgressBars, show
lazy from octdx.operations.simulate import write_simulated
lazy from octdx.storage import Location


class FileFormat(StrEnum):
    PARQUET = "parquet"
    CSV = "csv"


def simulate(
    condition: Condition,
    folder: Annotated[str, Argument(metavar="FOLDER", help="Where to write; it must hold no data.")],
    people: Annotated[int, Option(min=1, help="How many people.")] = 2500,
    seed: Annotated[int, Option(min=0, help="Another seed gives other people.")] = 0,
    visits: Annotated[int, Option(min=1, max=20, help="How many visits each has, over five years.")] = 1,
    shape: Annotated[
        str | None,
        Option(
            help="Glaucoma: profile, sectors, quadrants, clock_hours, global or gcipl. MS: table, paper or maps. "
            "Dementia: table or images."
        ),
    ] = None,
    file_format: Annotated[FileFormat, Option("--format", help="The files' format.")] = FileFormat.PARQUET,
) -> None:
    """Write a simulated cohort."""
    target = Location.of(folder)
    rows = write_simulated(
        condition, target, people, seed, ProgressBars(), shape, file_format == FileFormat.CSV, visits
    )
    show(f"Wrote {rows:,} simulated scans of {people:,} people to {target}")
