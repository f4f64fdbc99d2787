"""Arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Condition = Annotated[str, Argument(metavar="CONDITION", help="glaucoma, ms, keratoconus or dementia.")]
Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders, globs or URLs.")]
Exclude = Annotated[
    list[str] | None, Option(metavar="GLOB", help="A file, folder or glob to leave out of the input. Repeatable.")
]
LayoutFile = Annotated[str | None, Option(metavar="FILE", help="A TOML file that says how to read the input.")]
ProgrammeFile = Annotated[str, Argument(metavar="PROGRAMME.toml", help="The programme file's path or URL.")]
ProgrammeOrOutput = Annotated[str, Argument(metavar="PROGRAMME", help="A programme file, or an output folder.")]
Features = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Another numeric column to offer the model. Repeatable.")
]
