"""Drift in words and in a picture."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.report.charts import COLOURS
from octdx.schema.pages import Axis, Band, Chart, Grid, Line, Section
from octdx.schema.rows import to_frame, with_columns
from octdx.stats.disclosure import disclose
from octdx.stats.drift import FEWEST_VISITS, LEAST_SHIFT_SD
from octdx.stats.reference import FLAG_RATE

MOST_SITES, MOST_QUANTITIES, MOST_ROWS = 10, 3, 30
RECENT = timedelta(31)


def drift_warnings(drift: pa.Table) -> list[str]:
    """Warn of each site whose latest month has drifted. A covariate that has long differed is left out."""
    if not pc.any(drift["drifted"]).as_py():
        return []
    months = drift.group_by(["source", "site"]).aggregate([("month", "max")]).to_pylist()
    latest = {(row["source"], row["site"]): row["month_max"] for row in months}
    by_site = defaultdict(list)
    for row in drift.filter(drift["drifted"]).to_pylist():
        is_news = row["kind"] != "covariate" or (row["since"] and row["since"] >= _start(row["month"]) - RECENT)
        if is_news and row["month"] == latest[row["source"], row["site"]]:
            by_site[row["source"], row["site"]].append(row)
    worst = sorted(by_site.values(), key=lambda rows: -max(abs(row["shift"]) for row in rows))
    warnings = [_warning(rows, _has_several_sources(drift)) for rows in worst[:MOST_SITES]]
    if len(worst) > MOST_SITES:
        warnings.append(f"More sites have drifted: {len(worst) - MOST_SITES:,}. See the drift table.")
    return warnings


def _start(month: str) -> date:
    return date.fromisoformat(f"{month}-01")


def _has_several_sources(drift: pa.Table) -> bool:
    return len(pc.unique(drift["source"])) > 1


def _warning(rows: list[dict[str, Any]], names_source: bool) -> str:
    site, since = rows[0]["site"], next((row["since"] for row in rows if row["since"]), None)
    changes = ", ".join(f"{row['quantity']} {_amount(row)}" for row in rows[:MOST_QUANTITIES])
    others = f" and {len(rows) - MOST_QUANTITIES} more" * (len(rows) > MOST_QUANTITIES)
    where = f" in source {rows[0]['source']}" * names_source + f" at site {site!r}" * bool(site)
    return (
        f"Drift{where} {f'since {since}' if since else 'from the training controls'}: "
        f"{changes}{others}. Check the device and who is scanned."
    )


def _amount(row: dict[str, Any]) -> str:
    amount = row["change"] if row["since"] else row["difference"]
    if row["quantity"] == FLAG_RATE:  # a figure would give the exact count away
        return "up" if amount > 0 else "down"
    return f"{float(f'{amount:.2g}'):+g}"


def drift_section(drift: pa.Table) -> Section:
    if _has_several_sources(drift):  # each then has its own line for a site
        places = pl.concat_str("source", "site", separator=": ", ignore_nulls=True)
        drift = with_columns(drift, to_frame(drift, ["source", "site"]).select(site=places))
    shown = drift.filter(pc.greater_equal(drift["n"], 2 * FEWEST_VISITS))
    drifted = drift.filter(drift["drifted"]).sort_by([("month", "descending"), ("site", "ascending")])
    latest: dict[tuple[str | None, str], dict[str, Any]] = {}
    for row in drifted.to_pylist():
        latest.setdefault((row["site"], row["quantity"]), row)
    rows = [
        (row["site"] or "-", row["quantity"], _amount(row), str(row["since"] or ""), row["month"] or "-")
        for row in list(latest.values())[:MOST_ROWS]
    ]
    if not drift.num_rows:
        return Section("Drift", "There is nothing to compare with the model's training controls.")
    found = f"The table has the latest {MOST_ROWS} at most of what has drifted." if rows else "Nothing has drifted."
    text = f"Each site against the training controls, at the same age and biometry, without known cases. {found}"
    return Section(
        "Drift", text, [*_charts(shown, drifted), Grid(("site", "quantity", "by", "since", "last seen"), rows)]
    )


def _charts(shown: pa.Table, drifted: pa.Table) -> Iterator[Chart]:
    """Chart the model's first measurement, and the first other quantity that has drifted."""
    shown = shown.filter(pc.field("month").is_valid() & (pc.field("kind") != FLAG_RATE))
    if len(months := np.array(pc.unique(shown["month"]).to_pylist(), "M8[M]").astype(int)) < 2:
        return
    x = np.arange(months.min(), months.max() + 1)
    ticks = {float(month): str(np.datetime64(int(month), "M")) for month in x[:: -(-len(x) // 4)]}
    steady = Band("too small to count", x, 0 * x - LEAST_SHIFT_SD, 0 * x + LEAST_SHIFT_SD, "steady")
    known, suspects = pc.unique(shown["quantity"]).to_pylist(), set(pc.unique(drifted["site"]).to_pylist())
    sizes = shown.filter(pc.field("quantity") == known[0]).group_by("site").aggregate([("n", "sum")]).to_pylist()
    sizes.sort(key=lambda row: (row["site"] not in suspects, -row["n_sum"], row["site"] or ""))
    wanted = dict.fromkeys([known[0], *(name for name in pc.unique(drifted["quantity"]).to_pylist() if name in known)])
    for quantity in list(wanted)[:2]:
        own, lines = shown.filter(pc.field("quantity") == quantity), []
        for size in sizes[: len(COLOURS)]:
            rows = own.filter(pc.is_in(own["site"], pa.array([size["site"]], pa.string())))
            shifts = np.full(len(x), np.nan)
            shifts[np.array(rows["month"].to_pylist(), "M8[M]").astype(int) - x[0]] = rows["shift"].to_numpy()
            lines.append(Line(f"{size['site'] or 'no site'} ({disclose(size['n_sum'])})", x, shifts, dotted=True))
        yield Chart(quantity, Axis("exam month", ticks), Axis("shift, in the controls' SDs"), lines, [steady])
