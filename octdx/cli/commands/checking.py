"""`octdx check`."""

from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from octdx.cli.commands.options import Exclude, Features, LayoutFile
from octdx.cli.inspections import show_inspection
from octdx.cli.terminal import ProgressBars, show
from octdx.errors import ConfigurationError
lazy from octdx.conditions import REGISTRY, find_condition
lazy from octdx.inputs.layout import Layout
lazy from octdx.inputs.reader import Reader
lazy from octdx.models import load_bundle
lazy from octdx.operations.check import Inspector
lazy from octdx.operations.check.programme import inspect_programme
lazy from octdx.programme import load_programme
lazy from octdx.scoring.measuring import reader_for
lazy from octdx.storage import Location


def check(
    what: Annotated[
        str,
        Argument(metavar="CONDITION|PROGRAMME.toml", help="glaucoma, ms, keratoconus or dementia; or a programme."),
    ],
    inputs: Annotated[
        list[str] | None, Argument(metavar="[INPUT...]", help="After a condition: files, folders, globs or URLs.")
    ] = None,
    layout: LayoutFile = None,
    exclude: Exclude = None,
    feature: Features = None,
    model: Annotated[str | None, Option(metavar="URL", help="Read the input as this model would.")] = None,
    cohort: Annotated[str | None, Option(metavar="NAME", help="Only this cohort of the programme.")] = None,
) -> None:
    """Show how the files will be read, and draft a layout for what is unclear. Writes nothing."""
    if not inputs and what not in REGISTRY:
        if layout or exclude or feature or model:
            raise ConfigurationError(
                "A programme has its own layouts, models and files. Give it no option but --cohort."
            )
        raise typer.Exit(_check_programme(what, cohort))
    if not inputs or cohort:
        raise ConfigurationError(
            "Name a condition and its input, or a programme file. Only a programme has a --cohort."
        )
    named = find_condition(what).offering(feature or ())
    if model is None:
        inspector = Inspector(Reader(named, Layout.of(layout), named.choose_columns))
    else:
        bundle = load_bundle(Location.of(model))
        if bundle.condition.name != named.name:
            raise ConfigurationError(f"The model is for {bundle.condition.name}, and not for {named.name}.")
        if feature:
            raise ConfigurationError("A model knows its own features. Leave out --feature or --model.")
        inspector = Inspector(reader_for(bundle, Layout.of(layout), carrying=True), bundle)
    bars = ProgressBars()
    inspection = bars.step("read", partial(inspector.inspect, inputs, bars, exclude or ()))
    show_inspection(inspection)
    raise typer.Exit(inspection.exit_status)


def _check_programme(where: str, only: str | None) -> int:
    status = 0
    for cohort, source, found in inspect_programme(load_programme(where), only, ProgressBars()):
        show(f"Cohort {cohort}" + (f", source {source}" if source not in (None, cohort) else ""), "bold underline")
        show_inspection(found, "Check it, and put its keys in this `layout` of the programme")
        show()
        status = max(status, found.exit_status)
    return status
