"""`octdx score` and `octdx run`."""

from typing import Annotated

import typer
from typer import Option

from octdx.cli import summaries
from octdx.cli.commands.options import Exclude, Inputs, LayoutFile, ProgrammeFile
from octdx.cli.terminal import ProgressBars, show_warnings
lazy from octdx.inputs.layout import Layout
lazy from octdx.models import load_bundle
lazy from octdx.pipeline.consent import refuse_output_with_list
lazy from octdx.pipeline.outcome import exit_status_of
lazy from octdx.pipeline.run import CANCELLED, Options, load_for_run, run_programme
lazy from octdx.programme import Programme, load_programme
lazy from octdx.storage import Location

AcceptLoss = Annotated[bool, Option("--accept-loss", help="Publish even if scans have gone.")]


def score(
    inputs: Inputs,
    model: Annotated[str, Option(metavar="URL", help="The folder that `fit` wrote.")],
    output: Annotated[str, Option(metavar="URL", help="The folder for the tables.")],
    cohort: Annotated[str | None, Option(metavar="NAME", help="By default, the condition's name.")] = None,
    layout: LayoutFile = None,
    exclude: Exclude = None,
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="An input column to publish. Repeatable.")] = None,
    accept_loss: AcceptLoss = False,
) -> None:
    """Score one cohort and publish its tables."""
    name = load_bundle(Location.of(model)).condition.name if cohort is None else cohort
    cohorts = {name: {"input": inputs, "exclude": exclude or [], "model": model, "layout": Layout.of(layout)}}
    programme = Programme.parse({"output": output, "keep": keep or [], "cohorts": cohorts}, "the command")
    refuse_output_with_list(Location.of(programme.output))
    _run(programme, None, Options(ProgressBars(), accept_loss))


def run(
    programme: ProgrammeFile,
    cohort: Annotated[str | None, Option(metavar="NAME", help="Only this cohort.")] = None,
    accept_loss: AcceptLoss = False,
    reinstate: Annotated[
        bool, Option("--reinstate", help="Bring back those who have left the withdrawn list.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Publish nothing, and say what would change.")] = False,
) -> None:
    """Score a programme's cohorts, as the nightly flow does, without a Prefect server."""
    loaded = load_programme(programme) if dry_run else load_for_run(programme, cohort)  # which records a mistake
    _run(loaded, cohort, Options(ProgressBars(), accept_loss, reinstate=reinstate, dry_run=dry_run))


def _run(programme: Programme, only: str | None, options: Options) -> None:
    outcomes, show = [], summaries.show_dry_run if options.dry_run else summaries.show_outcome
    try:
        for outcome in run_programme(programme, only, options):
            show(outcome)
            outcomes.append(outcome)
    except KeyboardInterrupt, SystemExit:
        show_warnings([CANCELLED])
        raise
    raise typer.Exit(exit_status_of(outcomes))
