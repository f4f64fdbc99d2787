"""What Prefect may be told of a run: rounded counts, and nothing that points to a person."""

import hashlib
import re
from collections.abc import Iterable

from octdx.operations.fit import Fitted
from octdx.pipeline.outcome import Outcome, RunSummary
from octdx.report.caveats import SIMULATED
from octdx.stats.disclosure import FEWEST, WHY_TOO_FEW, disclose, disclose_rate
from octdx.stats.totals import RejectCount, count_rejects

ROUNDING = f"Counts of 1 to 4 are hidden, and the others rounded to 5. Rates come from those. {WHY_TOO_FEW}"


def describe_run(summary: RunSummary, is_new: bool) -> str:
    used, rejected = disclose(summary.facts["rows_used"]), disclose(summary.facts["rows_rejected"])
    counts = f"about {used} scans used and {rejected} rejected, in run {summary.run_id}"
    return counts if is_new else f"nothing new; still {counts}"


def describe_fit(fitted: Fitted) -> str:
    return f"about {disclose(fitted.rows_read)} scans read and {disclose(fitted.rejects.num_rows)} rejected"


def describe_failure(outcome: Outcome) -> str:
    where = " The `status` table names the file." if outcome.failed_file else ""
    return f"Cohort {outcome.cohort} failed: {outcome.detail}{where}"


def describe_attention(outcome: Outcome) -> str:
    return " ".join([f"Cohort {outcome.cohort} needs attention:", *(f.message for f in outcome.needing_attention)])


def run_markdown(outcome: Outcome) -> str:
    cohort, summary = as_code(outcome.cohort), outcome.summary
    if not summary:
        return _page(f"{cohort} failed", as_code(describe_failure(outcome)))
    everyone = _counts(summary.strata[0])
    title = f"{cohort} {'was published' if outcome.is_new_run else 'is unchanged'}"
    return _page(
        f"{title}, and needs attention" if outcome.needing_attention else title,
        f"Run {as_code(summary.run_id)}, in {as_code(summary.tables.url)}.",
        _table({"scans used": disclose(summary.facts["rows_used"]), **_rejected(summary.rejects), **everyone}),
        *map(as_code, outcome.warnings),
        *[SIMULATED] * summary.facts["simulated"],
        ROUNDING,
    )


def fit_markdown(fitted: Fitted, model: str) -> str:
    bundle = fitted.bundle
    return _page(
        f"Model {as_code(bundle.model_id)}",
        f"For {bundle.condition.name}, by method {bundle.method}. It is saved with its card in {as_code(model)}.",
        _table({"scans read": disclose(fitted.rows_read), **_rejected(count_rejects(fitted.rejects))}),
        *map(as_code, fitted.warnings),
        *[SIMULATED] * bundle.simulated,
        ROUNDING,
    )


def strata_rows(summary: RunSummary) -> list[dict[str, str]]:
    """List the strata whose names are safe to show. A kept column can hold anything, and a tiny site points to people.

    Edges are left out too: the outer ones are one person's measurements.
    """
    return [
        {"stratifier": row["stratifier"], "stratum": row["stratum"], **_counts(row)}
        for row in summary.strata
        if row["stratifier"] in summary.usual_strata and row["n_people"] >= FEWEST
    ]


def tenths_done(done: int, total: int) -> int:
    """Give progress in whole tenths, which look the same for any total. Thirds would give the total away."""
    return 10 * done // total if total >= 10 else 10 * (done == total)


def artifact_key(kind: str, cohort: str) -> str:
    """Make a key of the a-z, 0-9 and dashes that Prefect allows. A digest keeps apart names that differ otherwise."""
    digest = hashlib.sha256(cohort.encode()).hexdigest()[:8]
    return "-".join([kind, *re.findall("[a-z0-9]+", cohort.lower()), digest])


def as_code(text: str) -> str:
    """Put text in a code span, where Markdown reads no link, image or HTML."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.split())} {fence}"


def _counts(stratum: dict) -> dict[str, str]:
    results, flagged = stratum["n"], stratum.get("n_flagged")
    return {
        "results": disclose(results),
        "people": disclose(stratum["n_people"]),
        "flagged": "-" if flagged is None else disclose(flagged),
        "flagged rate": "-" if flagged is None else disclose_rate(flagged, results),
    }


def _rejected(counts: Iterable[RejectCount]) -> dict[str, str]:
    # By name: the order of size would rank the hidden counts.
    return {f"scans rejected as {as_code(each.reason)}": disclose(each.rows) for each in sorted(counts)}


def _table(figures: dict[str, str]) -> str:
    return "\n".join(["| | |", "|---|---:|", *(f"| {name} | {figure} |" for name, figure in figures.items())])


def _page(title: str, *paragraphs: str) -> str:
    return "\n\n".join([f"## {title}", *paragraphs])
