"""The commands. Each imports what it needs when it runs, so that `--help` loads no numerical library."""

from enum import StrEnum
from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from octdx.cli import summaries
from octdx.cli.terminal import ProgressBars, show, show_error
from octdx.errors import OctdxError

if TYPE_CHECKING:
    from octdx.programme import Programme

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Condition = Annotated[str, Argument(metavar="CONDITION", help="glaucoma")]
Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Parquet or CSV: files, folders, globs or URLs.")]
LayoutFile = Annotated[str | None, Option(metavar="FILE", help="A TOML file that says how to read the input.")]
AcceptLoss = Annotated[bool, Option("--accept-loss", help="Publish even if a tenth of the rows have gone.")]


class FileFormat(StrEnum):
    PARQUET = "parquet"
    CSV = "csv"


def _show_version(asked: bool) -> None:
    if asked:
        show(f"octdx {version('octdx')}")
        raise typer.Exit


@app.callback()
def octdx(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Score OCT cohorts and publish stratified Parquet tables. A research and screening aid, not a diagnosis."""


@app.command()
def simulate(
    condition: Condition,
    folder: Annotated[str, Argument(metavar="FOLDER", help="Where to write; it must hold no data.")],
    people: Annotated[int, Option(min=1, help="How many people.")] = 2500,
    seed: Annotated[int, Option(min=0, help="Another seed gives other people.")] = 0,
    shape: Annotated[str | None, Option(help="profile (the default), sectors, quadrants or clock_hours.")] = None,
    file_format: Annotated[FileFormat, Option("--format", help="The files' format.")] = FileFormat.PARQUET,
) -> None:
    """Write a simulated cohort."""
    from octdx.pipeline.simulate import write_simulated
    from octdx.storage import Location

    target = Location.of(folder)
    rows = write_simulated(condition, target, people, seed, ProgressBars(), shape, file_format == FileFormat.CSV)
    show(f"Wrote {rows:,} simulated scans of {people:,} people to {target}")


@app.command()
def fit(
    condition: Condition,
    inputs: Inputs,
    model: Annotated[str, Option(metavar="URL", help="A new folder for the model.")],
    method: Annotated[str | None, Option(metavar="NAME", help="pattern (the default) or paper.")] = None,
    specificity: Annotated[float, Option(help="The share of controls that are not flagged.")] = 0.95,
    assume_mostly_healthy: Annotated[
        bool, Option("--assume-mostly-healthy", help="Find controls among unlabelled scans of a general population.")
    ] = False,
    prevalence: Annotated[float, Option(help="The share of diseased eyes for which the card states PPV.")] = 0.03,
    layout: LayoutFile = None,
) -> None:
    """Fit a model on the controls in the input: the scans whose label is 0."""
    from octdx.inputs.layout import Layout
    from octdx.pipeline.fit import Trainer
    from octdx.storage import Location

    target = Location.of(model)
    trainer = Trainer.fitting(condition, Layout.of(layout), method, specificity, assume_mostly_healthy, prevalence)
    summaries.show_fit(trainer.fit_files(inputs, target, ProgressBars()), target.url)


@app.command()
def adapt(
    inputs: Inputs,
    original: Annotated[str, Option("--from", metavar="URL", help="The model to adapt. It stays as it is.")],
    model: Annotated[str, Option(metavar="URL", help="A new folder for the adapted model.")],
    layout: LayoutFile = None,
) -> None:
    """Adapt a model to another site or device, from about 100 of its controls."""
    from octdx.inputs.layout import Layout
    from octdx.models import load_bundle
    from octdx.pipeline.fit import Trainer
    from octdx.storage import Location

    target = Location.of(model)
    trainer = Trainer.adapting(load_bundle(Location.of(original)), Layout.of(layout))
    summaries.show_fit(trainer.fit_files(inputs, target, ProgressBars()), target.url)


@app.command()
def score(
    inputs: Inputs,
    model: Annotated[str, Option(metavar="URL", help="The folder that `fit` wrote.")],
    output: Annotated[str, Option(metavar="URL", help="The folder for the tables.")],
    cohort: Annotated[str | None, Option(metavar="NAME", help="By default, the condition's name.")] = None,
    layout: LayoutFile = None,
    accept_loss: AcceptLoss = False,
) -> None:
    """Score one cohort and publish its tables."""
    from octdx.inputs.layout import Layout
    from octdx.models import load_bundle
    from octdx.programme import Programme
    from octdx.storage import Location

    name = load_bundle(Location.of(model)).condition.name if cohort is None else cohort
    cohorts = {name: {"input": inputs, "model": model, "layout": Layout.of(layout)}}
    _run(Programme.parse({"output": output, "cohorts": cohorts}, "the command"), None, accept_loss)


@app.command()
def run(
    programme: Annotated[str, Argument(metavar="PROGRAMME.toml", help="The programme file's path or URL.")],
    cohort: Annotated[str | None, Option(metavar="NAME", help="Only this cohort.")] = None,
    accept_loss: AcceptLoss = False,
) -> None:
    """Score a programme's cohorts, as the nightly flow does, without a Prefect server."""
    from octdx.programme import load_programme

    _run(load_programme(programme), cohort, accept_loss)


def _run(programme: "Programme", only: str | None, accept_loss: bool) -> None:
    from octdx.pipeline.run import Options, run_programme

    status = 0
    for name, outcome in run_programme(programme, only, Options(ProgressBars(), accept_loss)):
        if isinstance(outcome, OctdxError):
            show_error(outcome, f"Cohort {name} failed")
            status = max(status, outcome.exit_status)
        else:
            summaries.show_run(outcome)
    raise typer.Exit(status)
