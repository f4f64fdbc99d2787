"""`octdx status` and `octdx referrals`."""

from collections.abc import Iterator
from typing import Annotated

import typer
from typer import Option

from octdx.cli import summaries
from octdx.cli.commands.options import ProgrammeOrOutput
from octdx.cli.terminal import show, show_warnings
lazy from octdx.operations.clinic_list import write_clinic_list
lazy from octdx.operations.status import CohortStatus, exit_status_of, read_statuses, to_json
lazy from octdx.storage import Location


def status(
    programme: ProgrammeOrOutput,
    as_json: Annotated[bool, Option("--json", help="Print JSON, for another program.")] = False,
) -> None:
    """Show each cohort's last outcome, findings and held files, and each site's latest scan."""
    statuses = read_statuses(programme)
    if as_json:
        print(to_json(statuses))
    else:
        for each in statuses:
            when = f", at {each.checked_at:%Y-%m-%d %H:%M} UTC" if each.checked_at else ""
            show(f"Cohort {each.cohort}: {each.outcome.replace('_', ' ')}{when}", "bold")
            summaries.show_facts(list(_facts_of(each)))
    raise typer.Exit(exit_status_of(statuses))


def referrals(
    programme: ProgrammeOrOutput,
    to: Annotated[str, Option(metavar="FILE", help="A new file: .xlsx or .csv.")],
    cohort: Annotated[str | None, Option(metavar="NAME", help="By default, every cohort.")] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N people of each cohort.")] = None,
    since: Annotated[
        int | None, Option(min=0, metavar="SEQUENCE", help="Only people who were listed or updated after this change.")
    ] = None,
) -> None:
    """Write the referrals for a clinic's clerk, with a sentence on why each person is there."""
    file = Location.of(to)
    lists = write_clinic_list(programme, file, cohort, limit, since)
    show(f"Wrote {file}. It holds patient data.")
    for each in lists:
        show(f"Cohort {each.cohort}: {' '.join(each.about)}")
    show_warnings(dict.fromkeys(warning for each in lists for warning in each.warnings))


def _facts_of(status: CohortStatus) -> Iterator[tuple[str, str]]:
    published = status.published_at and f"{status.run_id}, published {status.published_at:%Y-%m-%d %H:%M} UTC"
    yield "current run", published or "none"
    if status.error:
        yield "error", status.error
    if status.failed_file:
        yield "in file", status.failed_file
    for finding in status.findings:
        # The held files' causes follow, with their names.
        yield "attention" if finding["needs_attention"] else "warning", finding["message"].partition("\n")[0]
    for file in status.held_files:
        yield "held", f"{file['source_file'] or summaries.BLANKED_FILE}: {file['detail']}"
    has_sources = len({site["source"] for site in status.sites}) > 1
    for site in status.sites:
        name = f"{site['site'] or 'no site'}{f' in source {site["source"]}' * has_sources}"
        yield "latest scan", f"{site['latest_exam_date'] or 'undated'} ({name})"
