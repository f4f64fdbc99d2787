"""The short summary at the end of a command."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich import box, filesize
from rich.table import Table

from octdx.cli.terminal import show, show_error, show_warnings
from octdx.errors import OctdxError
from octdx.report.caveats import SIMULATED
lazy from octdx.models import SET_ASIDE
lazy from octdx.operations.fit import Fitted
lazy from octdx.operations.prune import Removal
lazy from octdx.pipeline.findings import FindingKind
lazy from octdx.pipeline.outcome import Outcome, RunSummary
lazy from octdx.stats.totals import RejectCount, count_rejects

BLANKED_FILE = "a file that is named after someone who withdrew"
MOST_ROWS_SHOWN = 20  # of each file


def show_fit(fitted: Fitted, url: str) -> None:
    bundle = fitted.bundle
    show(f"Fitted {bundle.condition.name} model {bundle.model_id} with method {bundle.method}", "bold")
    show_facts(
        [
            ("scans", f"{fitted.rows_read:,} read, {fitted.rejects.num_rows:,} rejected"),
            *_rejects(count_rejects(fitted.rejects)),
            *bundle.scorer.describe().items(),
            *_set_aside(fitted, f"{url}/{SET_ASIDE}"),
            ("saved in", url),
            ("card", f"{url}/card.html"),
        ]
    )
    only_simulated = ["The data is simulated, so this model refuses real data."] if bundle.simulated else []
    _show_caveats(only_simulated)
    show_warnings(fitted.warnings)


def _set_aside(fitted: Fitted, listed_in: str) -> Iterator[tuple[str, str]]:
    """Name the rows that were set aside. Only the user's terminal shows the names of their files."""
    rows: dict[str, set[int]] = defaultdict(set)
    for scan in fitted.set_aside.to_pylist():
        rows[scan["source_file"]].add(scan["source_row"])
    for place, (file, numbers) in enumerate(sorted(rows.items())):
        first = ", ".join(map(str, sorted(numbers)[:MOST_ROWS_SHOWN]))
        yield "" if place else "rows set aside", f"{file}: {first}{', ...' * (len(numbers) > MOST_ROWS_SHOWN)}"
    if rows:
        yield "listed in", listed_in


def show_outcome(outcome: Outcome) -> None:
    summary, is_new = outcome.summary, outcome.is_new_run
    if not summary:
        _show_failure(outcome, "failed")
        return
    if is_new:
        show(f"Scored cohort {outcome.cohort} in run {summary.run_id}", "bold")
    else:
        show(f"Nothing is new in cohort {outcome.cohort}: run {summary.run_id} stays current", "bold")
    show_facts([*_facts_of_run(summary, is_new), *_changes(outcome)])
    _show_performance(summary.performance, summary.headlines)
    _show_caveats([*_performance_caveats(summary.performance), *([SIMULATED] if summary.facts["simulated"] else [])])
    _show_findings(outcome, "needs attention")


def show_dry_run(outcome: Outcome) -> None:
    if outcome.error:
        _show_failure(outcome, "would fail")
        return
    news = "would have a new run" if outcome.is_new_run else "has nothing new"
    show(f"Dry run, so nothing is published: cohort {outcome.cohort} {news}", "bold")
    show_facts([*(_changes(outcome) or [("referrals", "no change")]), ("files held", f"{len(outcome.held):,}")])
    _show_findings(outcome, "would need attention")


def _show_failure(outcome: Outcome, ending: str) -> None:
    show_error(OctdxError(outcome.detail, outcome.failed_file), f"Cohort {outcome.cohort} {ending}")
    _show_files((each.file, str(each)) for each in (outcome.error.others if outcome.error else ()))


def _changes(outcome: Outcome) -> list[tuple[str, str]]:
    counts = sorted(outcome.changes.items())
    lines = (f"{people:,} {change} ({cause})" for (change, cause), people in counts)
    return [("" if place else "referrals", line) for place, line in enumerate(lines)]


def _show_findings(outcome: Outcome, if_urgent: str) -> None:
    urgent = outcome.needing_attention
    show_warnings(finding.message for finding in outcome.findings if finding not in urgent)
    if urgent:
        # The held files' causes follow in full, with their names.
        told = (
            each.message.splitlines()[0] if each.kind == FindingKind.HELD_FILES else each.message for each in urgent
        )
        show_warnings([f"Cohort {outcome.cohort} {if_urgent}:", *told])
    _show_files(outcome.held)


def _show_files(files: Iterable[tuple[str | None, str]]) -> None:
    """Name refused files under their causes."""
    by_cause = defaultdict(list)
    for file, cause in files:
        by_cause[cause].append(f"  in {file or BLANKED_FILE}")
    show_warnings(line for cause, own in by_cause.items() for line in (cause, *own))


def _facts_of_run(summary: RunSummary, is_new: bool) -> Iterator[tuple[str, str]]:
    facts, everyone = summary.facts, summary.strata[0]
    yield "scans", f"{facts['rows_read']:,} read, {facts['rows_used']:,} used, {facts['rows_rejected']:,} rejected"
    yield from _rejects(summary.rejects)
    results = f"{everyone['n']:,} for {everyone['n_people']:,} people"
    if "flagged_rate" in everyone:
        results += f", {everyone['n_flagged']:,} flagged ({everyone['flagged_rate']:.1%})"
    yield "results", results
    if everyone.get("n_progressing"):
        yield "progressing", f"{everyone['n_progressing']:,} people who are not flagged, but are getting worse"
    if everyone["n_ungradable"]:
        yield "to recall", f"{everyone['n_ungradable']:,} people with an ungradable scan"
    for place, (code, rows) in enumerate(summary.notes.most_common()):
        yield "" if place else "notes", f"{rows:,} {code}"
    if is_new:
        yield "pieces", f"{facts['pieces_scored']:,} scored, {facts['pieces_reused']:,} reused"
    yield "tables in", summary.tables.url
    yield "report", summary.report.url


def show_removals(removals: Sequence[Removal], output: str) -> None:
    show(f"To delete from {output}: {amount(removals)}" if removals else f"Nothing to delete from {output}", "bold")
    if removals:
        show_facts([(each.cohort or "", f"{each.what} ({amount([each])}): {each.why}") for each in removals])


def amount(removals: Iterable[Removal]) -> str:
    sizes = [file.size for each in removals for file in each.files]
    return f"{len(sizes):,} file{'s' * (len(sizes) != 1)}, {filesize.decimal(sum(sizes))}"


def _rejects(counts: Iterable[RejectCount]) -> list[tuple[str, str]]:
    return [("", f"{count.rows:,} {count.reason}, such as: {count.detail}") for count in counts]


def show_facts(facts: Sequence[tuple[str, str]]) -> None:
    width = max(len(name) for name, _ in facts)
    for name, value in facts:
        show(f"  {name:<{width}}  {value}")


def _show_caveats(caveats: Iterable[str]) -> None:
    """Print on standard output, unlike warnings, so that they stay with the figures that they are about."""
    for caveat in caveats:
        show(caveat, "yellow")


def _performance_caveats(rows: Sequence[Mapping[str, Any]]) -> Iterable[str]:
    overall = rows[0] if rows else {}
    if overall.get("n_out_of_fold"):
        yield f"`performance` uses the out-of-fold scores of {overall['n_out_of_fold']:,} training results."
    if overall.get("n_training"):
        yield f"`performance` leaves out {overall['n_training']:,} results of training people, not scored out of fold."
    if "caveat" in overall:
        flagged, others = overall["labelled_share_flagged"], overall["labelled_share_unflagged"]
        yield f"{flagged:.0%} of the flagged have a label and {others:.0%} of the rest, so biased figures are null."


def _show_performance(rows: Sequence[Mapping[str, Any]], headlines: Mapping[tuple[str, str], str]) -> None:
    table = Table(
        "",
        "variant",
        "cases",
        "AUROC (95% interval)",
        "sensitivity",
        "specificity",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    for stratum, title in headlines.items():
        variants = [row for row in rows if (row["stratifier"], row["stratum"]) == stratum and "auroc" in row]
        for place, row in enumerate(reversed(variants)):
            auroc, low, high, sensitivity, specificity = (
                f"{row[name]:.3f}" if name in row else "-"
                for name in ("auroc", "auroc_low", "auroc_high", "sensitivity", "specificity")
            )
            cases = f"{row['n_cases']:,}"
            table.add_row(
                "" if place else title,
                row["variant"],
                cases,
                f"{auroc} ({low} to {high})",
                sensitivity,
                specificity,
            )
    if table.row_count:
        show(table)
