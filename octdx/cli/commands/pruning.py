"""`octdx prune`."""

from typing import Annotated

import typer
from typer import Option

from octdx.cli import summaries
from octdx.cli.commands.options import ProgrammeFile
from octdx.cli.terminal import show, show_error, show_warnings
from octdx.errors import OctdxError
lazy from octdx.operations import prune as operation
lazy from octdx.programme import load_programme


def prune(
    programme: ProgrammeFile,
    keep_runs: Annotated[int, Option(min=1, help="Each cohort's latest runs to keep, with the current one.")] = 1,
    yes: Annotated[bool, Option("--yes", help="Delete without asking.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the list.")] = False,
) -> None:
    """Delete old runs, unused pieces, cohorts that left the programme, and all that holds a withdrawn person."""
    loaded = load_programme(programme)
    pruning = operation.plan_pruning(loaded, keep_runs)
    summaries.show_removals(pruning.removals, loaded.output)
    show_warnings(pruning.warnings)
    if pruning.removals and not dry_run:
        if not yes and not _confirmed():
            raise OctdxError("Nothing was deleted. Answer y, or pass --yes.")
        pruning = operation.prune(loaded, pruning, keep_runs)
        show(f"Deleted {summaries.amount(pruning.removals)}.")
    for name, why in pruning.left.items():
        show_error(OctdxError(why), f"Cohort {name} is not pruned")
    raise typer.Exit(1 if pruning.left else 0)


def _confirmed() -> bool:
    try:
        return typer.confirm("Delete these for good?")
    except typer.Abort:  # nobody is there to answer
        return False
