"""A run's report, from its tables. It may leave the store, so it holds no id, and its counts are rounded."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import pyarrow as pa

from octdx.report.accuracy import accuracy_sections
from octdx.report.caveats import SIMULATED
from octdx.report.drift import drift_section
from octdx.report.page import render_page
from octdx.schema.pages import Gauge, Grid, Section
from octdx.stats.disclosure import FEWEST, disclose, disclose_rate, disclosed_share
from octdx.stats.statistics import Row, Statistics
from octdx.stats.totals import Totals

MOST_ROWS = 40


def run_report(
    cohort: str,
    about: Mapping[str, str],
    totals: Totals,
    statistics: Statistics,
    drift: pa.Table,
    own_sections: Sequence[Section],
    warnings: Sequence[str],
) -> str:
    """Draw the report. `about` names the condition, run, model and method. `own_sections` are the condition's."""
    everyone = statistics.strata[0]
    facts = {
        "people": disclose(everyone["n_people"]),
        "flagged at any visit": disclose(everyone["n_people_flagged"]) if "n_people_flagged" in everyone else "-",
        **({"progressing": disclose(everyone["n_progressing"])} if everyone["n_progressing"] else {}),
        "ungradable": disclose(everyone["n_ungradable"]),
        **about,
    }
    sections = [
        _scans(totals),
        _flag_rates(statistics.strata),
        *accuracy_sections(statistics, about.get("method")),
        *own_sections,
        drift_section(drift),
    ]
    return render_page(f"Cohort {cohort}", facts, sections, [*warnings, *([SIMULATED] if totals.simulated else [])])


def _scans(totals: Totals) -> Section:
    used, rejected = totals.rows_used, totals.rows_rejected
    rejects = [(reason, disclose(rows), detail) for reason, detail, rows in totals.rejects]
    notes = [(code, disclose(rows)) for code, rows in sorted(totals.notes.items())]
    parts = [Grid(("reason", "scans", "most often"), rejects, "Rejected"), Grid(("note", "results"), notes, "Noted")]
    text = f"{disclose(used + rejected)} read: {disclose(used)} used, and {disclose(rejected)} rejected."
    return Section("Scans", text, parts)


def _flag_rates(strata: Sequence[Row]) -> Section:
    title = "Flag rate by stratum"
    if "flagged_rate" not in strata[0]:
        return Section(title, "There are no results." if not strata[0]["n"] else "The model has no threshold.")
    others = {name: f"n_{name}_flagged" for name in ("raw", "compensated") if f"n_{name}_flagged" in strata[0]}
    counts = others | {"model" if others else "flagged": "n_flagged"}
    # The name of a stratum of a few people could be a person's.
    shown = [row for row in strata if row["n_people"] >= FEWEST]
    widest = max((disclosed_share(row[count], row["n"]) or 0 for row in shown for count in counts.values()), default=0)

    def cells(row: Row) -> Iterator[str | Gauge]:
        yield from (row["stratum"], disclose(row["n"]))
        for name, count in counts.items():
            length = (disclosed_share(row[count], row["n"]) or 0) / (widest or 1)
            yield Gauge(disclose_rate(row[count], row["n"]), 0, length, tone="muted" if name in others else "plain")

    grids = []
    for name, group in groupby(shown, lambda row: row["stratifier"]):
        rows = list(group)
        if [row["stratum"] for row in rows] != ["missing"]:
            heading = name if len(rows) <= MOST_ROWS else f"{name}: the last {MOST_ROWS}"
            grids.append(Grid(("", "results", *counts), [list(cells(row)) for row in rows[-MOST_ROWS:]], heading))
    text = f"Strata of under {FEWEST} people are left out. The strata table has them all, with intervals."
    return Section(title, text, grids)
