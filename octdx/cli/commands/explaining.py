"""`octdx explain`."""

from datetime import datetime
from typing import Annotated

from typer import Option

from octdx.cli.commands.options import Exclude, Inputs, LayoutFile
from octdx.cli.terminal import show, show_warnings
lazy from octdx.errors import ConfigurationError
lazy from octdx.inputs.layout import Layout
lazy from octdx.models import load_bundle
lazy from octdx.operations import explain as operation
lazy from octdx.pipeline.findings import warn_of_unread_files
lazy from octdx.storage import Location, explaining_store_errors


def explain(
    inputs: Inputs,
    model: Annotated[str, Option(metavar="URL", help="The folder that `fit` wrote.")],
    person: Annotated[str, Option(metavar="ID", help="As the results have it.")],
    output: Annotated[str, Option(metavar="URL", help="A new HTML file.")] = "explanation.html",
    eye: Annotated[str | None, Option(metavar="OD|OS", help="By default, both.")] = None,
    date: Annotated[datetime | None, Option(formats=["%Y-%m-%d"], help="By default, the latest visit.")] = None,
    visit: Annotated[
        float | None, Option(help="Without dates: the visit's number, or else its follow_up_years.")
    ] = None,
    layout: LayoutFile = None,
    exclude: Exclude = None,
) -> None:
    """Draw one person's scan over the normal range, or their features against the controls."""
    bundle, target = load_bundle(Location.of(model)), Location.of(output)
    with explaining_store_errors():
        if not target.name.lower().endswith((".html", ".htm")) or target.exists():
            raise ConfigurationError(f"{target} exists, or does not end in .html. Name a new file with --output.")
        given = Layout.of(layout)
        files = operation.find_files(bundle, inputs, given, exclude or ())
        show_warnings(warn_of_unread_files(files.unread_files))
        scans = operation.scans_in(bundle, files, given, person)
        page = operation.explain(bundle, scans, person, eye, date.date() if date else None, visit, given)
        target.write(page.encode())
    show(f"Wrote {target}")
