"""What `octdx check` prints. It quotes the files' names and codes, so it is for the user's own terminal."""

from collections.abc import Iterable

from octdx.cli.terminal import show, show_error, show_warnings
lazy from octdx.operations.check import Inspection, RejectedRows
lazy from octdx.operations.check.survey import Survey

_UNREAD_NAMED = 40


def show_inspection(found: Inspection, use_of_draft: str = "Check it, save it, and give it as --layout FILE") -> None:
    for survey in found.surveys.values():
        _show_survey(survey)
    for name, survey in found.side_surveys.items():
        keys = [key for key in ("person_id", "eye", "exam_date", "visit", "follow_up_years") if key in survey.origins]
        show(f"Side table {name} is matched by {', '.join(keys) or 'nothing'}", "bold")
        _show_survey(survey)
    for join in found.joins:
        share = f" ({join.matched / found.scans:.1%})" if found.scans else ""
        show(f"Side table {join.name}: {join.rows:,} rows give {', '.join(join.columns)}", "bold")
        show(f"  matches {join.matched:,} of {found.scans:,} scans{share}")
        _show_rejected(join.rejected)
        show()
    if found.scans:
        rejected = sum(group.rows for group in found.rejected)
        show(f"{found.scans:,} scans read, {found.scans - rejected:,} usable, {rejected:,} would be rejected", "bold")
        _show_rejected(found.rejected)
    for code, scans in found.notes.most_common():
        show(f"  {scans:,} noted as {code}")
    show_warnings(found.warnings)
    if found.draft:
        show(f"\nA layout for these files. {use_of_draft}:\n", "bold")
        show(found.draft)
    for problem in found.problems:
        show_error(problem)


def _show_survey(survey: Survey) -> None:
    others = len(survey.files) - 1
    show(survey.files[0] + (f" and {others:,} more with the same header" if others else ""), "bold")
    rows = [("column", "from", "unit", "filled", "values")]
    for name, origin in survey.origins.items():
        filled = f"{survey.values[name].filled:,} of {survey.scans:,}" if name in survey.values else ""
        rows.append((name, _printable(origin), survey.units[name], filled, _printable(survey.describe_values(name))))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if survey.origins else ():
        show(f"  {'  '.join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))}".rstrip())
    if survey.unread:
        more = len(survey.unread) - _UNREAD_NAMED
        names = _printable(", ".join(survey.unread[:_UNREAD_NAMED]))
        show(f"  not read: {names}" + (f" and {more:,} more" if more > 0 else ""))
    show()


def _show_rejected(groups: Iterable[RejectedRows]) -> None:
    for group in groups:
        show(f"  {group.rows:,} {group.reason}: {group.detail}")
        show(f"    first in {group.file}, row {', '.join(map(str, group.first_rows))}")


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
