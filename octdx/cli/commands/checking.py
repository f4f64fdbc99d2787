"""`octdx check`."""

from functools import partial
from typing import Annotated

import typer
from typer import Option

from octdx.cli.commands.options import Condition, Exclude, Features, Inputs, LayoutFile
from octdx.cli.inspections import show_inspection
from octdx.cli.terminal import ProgressBars
from octdx.errors import ConfigurationError
lazy from octdx.conditions import find_condition
lazy from octdx.inputs.layout import Layout
lazy from octdx.inputs.reader import Reader
lazy from octdx.models import load_bundle
lazy from octdx.operations.check import Inspector
lazy from octdx.scoring.measuring import reader_for
lazy from octdx.storage import Location


def check(
    condition: Condition,
    inputs: Inputs,
    layout: LayoutFile = None,
    exclude: Exclude = None,
    feature: Features = None,
    model: Annotated[str | None, Option(metavar="URL", help="Read the input as this model would.")] = None,
) -> None:
    """Show how the files will be read, and draft a layout for what is unclear. Writes nothing."""
    named = find_condition(condition).offering(feature or ())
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
    raise typer.Exit(max((problem.exit_status for problem in inspection.problems), default=0))
