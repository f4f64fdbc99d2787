"""`octdx study` and `octdx compensate`."""

from typing import Annotated

from typer import Option

from octdx.cli.commands.options import Exclude, Inputs, LayoutFile, ProgrammeOrOutput
from octdx.cli.terminal import show, show_warnings
lazy from octdx.inputs.layout import Layout
lazy from octdx.models import load_bundle
lazy from octdx.operations.compensate import compensate_files
lazy from octdx.operations.explain import find_files
lazy from octdx.operations.study import PAGE, make_study
lazy from octdx.operations.study.sampling import Design
lazy from octdx.pipeline.findings import warn_of_unread_files
lazy from octdx.storage import Location


def study(
    programme: ProgrammeOrOutput,
    to: Annotated[str, Option(metavar="FOLDER", help="Where to write. An earlier study there is replaced.")],
    cohort: Annotated[str | None, Option(metavar="NAME", help="Needed if there are several.")] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="A kept column of sampling weights.")] = None,
    cluster: Annotated[
        str | None, Option(metavar="COLUMN", help="The sampling cluster: a kept column, or site.")
    ] = None,
    compare: Annotated[str | None, Option(metavar="MODEL", help="Another model, to test against the cohort's.")] = None,
) -> None:
    """Write a paper's tables, figures and Methods from a cohort's current run."""
    contents, folder = make_study(programme, cohort, Design(weight, cluster), compare), Location.of(to)
    contents.save(folder)
    show(f"Wrote {folder / PAGE}, with {len(contents.tables)} tables and {len(contents.figures)} figures beside it")
    for warning in contents.warnings:
        show(warning, "yellow")


def compensate(
    inputs: Inputs,
    model: Annotated[str, Option(metavar="URL", help="The folder of a glaucoma model.")],
    to: Annotated[str, Option(metavar="FILE", help="A new file: .parquet, .csv or .xlsx.")],
    layout: LayoutFile = None,
    exclude: Exclude = None,
) -> None:
    """Write each scan's profile or sectors, with age and biometry taken out."""
    bundle, given, file = load_bundle(Location.of(model)), Layout.of(layout), Location.of(to)
    files = find_files(bundle, inputs, given, exclude or ())
    show_warnings(warn_of_unread_files(files.unread_files))
    rows = compensate_files(bundle, files, given, file)
    show(f"Wrote {len(rows):,} scans to {file}. It holds patient data.")
    if rejected := rows["reason"].count():
        show_warnings([f"{rejected:,} of them have no thickness. The column `reason` says why."])
