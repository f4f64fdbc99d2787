"""Lays a study's tables out as a paper has them. A row of one cell is a heading."""

import math
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from octdx.operations.study.accuracy import SHARES
from octdx.operations.study.associations import CIRCLE
from octdx.operations.study.characteristics import COMPARED_WITH
from octdx.operations.study.participants import STEPS
from octdx.operations.study.prevalence import BY_WAVE
from octdx.operations.study.wording import (
    MEASURES,
    NONE,
    VARIANTS,
    number,
    p_text,
    reason_text,
    slope_title,
    title_of,
    with_interval,
)
from octdx.schema.pages import Grid
from octdx.stats.statistics import Row

Titles = Mapping[tuple[str, str], str]  # of the groups of eyes, by stratifier and stratum
SHOWN_PLACES = [each * 10**power for power in range(1, 7) for each in (1, 2, 3, 5)]


def participants_grids(table: pl.DataFrame) -> Iterator[Grid]:
    rows = [
        (STEPS.get(step) or f"\N{EM SPACE}Excluded: {reason_text(reason)}", number(people), number(scans))
        for step, reason, people, scans in table.rows()
    ]
    yield Grid(("", "People", "Scans"), rows)


def characteristics_grids(table: pl.DataFrame) -> Iterator[Grid]:
    sizes = dict(table.filter(characteristic="people").select("group", "n").rows())
    for title, wanted in (
        ("By label", ("controls", "cases", "unlabelled")),
        ("Included and excluded" if sizes["excluded"] else "All, since nobody was excluded", ("included", "excluded")),
    ):
        groups = [name for name in wanted if sizes[name]]
        tested = [name for name in groups if COMPARED_WITH.get(name) in groups]
        rows = []
        for (name, level), own in _by(table.filter(pl.col("characteristic") != "people"), "characteristic", "level"):
            by_group = own.rows_by_key("group", named=True, unique=True)
            if "excluded" in groups and "excluded" not in by_group:
                continue
            cells = [_description(by_group[group]) if group in by_group else NONE for group in groups]
            for test in (by_group.get(group, {}) for group in tested):
                cells += [number(test.get("standardised_difference"), ".2f"), p_text(test.get("p_value"))]
            rows.append(
                (": ".join(filter(None, (title_of(name), level))) + ", n (%)" * bool(own["count"].count()), *cells)
            )
        heads = [f"{group.capitalize()} (n = {sizes[group]:,})" for group in groups]
        if groups != ["unlabelled"]:  # which would repeat the included
            yield Grid(("", *heads, *["SMD", "P"] * len(tested)), rows, title)


def _description(row: Row) -> str:
    if row["count"] is not None:
        text = f"{row['count']:,} ({number(row['share'], '.1%')})"
    else:
        style = f".{_decimals(row['sd'])}f"
        text = f"{number(row['mean'], style)} ± {number(row['sd'], style)}"
    return f"{text} [{row['missing']:,} missing]" if row["missing"] else text


def _decimals(spread: float | None) -> int:
    """Choose the decimals that show a spread to two digits or so, and at least one."""
    return min(6, max(1, 1 - math.floor(math.log10(spread / 2)))) if spread else 1


def prevalence_grids(table: pl.DataFrame) -> Iterator[Grid]:
    figures = {"prevalence": "Prevalence, % (95% CI)"}
    if table["standardised_prevalence"].count():
        figures["standardised_prevalence"] = "Standardised, % (95% CI)"
    rows: list[Sequence[str]] = []
    for (stratifier,), own in _by(table.filter(~pl.col("stratifier").str.ends_with(BY_WAVE)), "stratifier"):
        rows += [] if stratifier == "all" else [(title_of(stratifier),)]
        for row in own.iter_rows(named=True):
            counts = (number(row[name]) for name in ("n_people", "n_labelled", "n_cases"))
            shares = (with_interval(row, name, ".1%") for name in figures)
            rows.append(("All" if stratifier == "all" else row["stratum"], *counts, *shares, row["method"] or NONE))
    yield Grid(("", "People", "Labelled", "Cases", *figures.values(), "Estimator"), rows)


def associations_grids(table: pl.DataFrame) -> Iterator[Grid]:
    for (model,), of_model in _by(table.filter(pl.col("measurement") != CIRCLE), "model_id"):
        variants = of_model["variant"].unique(maintain_order=True).to_list()
        rows: list[Sequence[str]] = []
        for (covariate,), of_covariate in _by(of_model, "covariate"):
            rows.append((f"{slope_title(covariate)} ({of_covariate['n'][0]:,} results)",))
            for (measurement,), own in _by(of_covariate, "measurement"):
                cells, by_variant = [title_of(measurement)], own.rows_by_key("variant", named=True, unique=True)
                style = f".{max(2, _decimals(own['slope_high'][0] - own['slope_low'][0]) - 1)}f"
                for row in map(by_variant.get, variants):
                    cells += [with_interval(row, "slope", style), p_text(row["p_value"])] if row else [NONE, ""]
                rows.append(cells)
        heads = (head for variant in variants for head in (f"{VARIANTS[variant]} slope (95% CI)", "P"))
        yield Grid(("", *heads), rows, _model_title(model, table))


def accuracy_grids(table: pl.DataFrame, titles: Titles, units: Mapping[str, str]) -> Iterator[Grid]:
    for (model,), of_model in _by(table, "model_id"):
        rows: list[Sequence[str]] = []
        for group, own in _by(of_model, "stratifier", "stratum"):
            rows.append((_group_title(titles[group], units.get(group[0], ""), own),))
            for row in own.iter_rows(named=True):
                shares = (with_interval(row, name, ".1%") for name in SHARES)
                fewer = f" ({_counts(row)})" if _counts(row) != _counts(own.row(0, named=True)) else ""
                rows.append((VARIANTS[row["variant"]] + fewer, with_interval(row, "auroc", ".3f"), *shares))
        heads = (f"{MEASURES.get(name, name.capitalize())}, %" for name in SHARES)
        yield Grid(("Estimate (95% CI)", "AUROC", *heads), rows, _model_title(model, table))


def comparisons_grids(table: pl.DataFrame, titles: Titles) -> Iterator[Grid]:
    styles = {"auroc": ".3f", "sensitivity": ".1%", "specificity": ".1%"}
    for (model,), of_model in _by(table, "model_id"):
        rows: list[Sequence[str]] = []
        for group, of_group in _by(of_model, "stratifier", "stratum"):
            rows.append((titles[group].capitalize(),))
            for (variant, reference), own in _by(of_group, "variant", "reference"):
                cells = [f"{VARIANTS[variant]} − {VARIANTS[reference].lower()}"]
                by_measure = own.rows_by_key("measure", named=True, unique=True)
                for measure, style in styles.items():
                    row = by_measure.get(measure)
                    cells += [with_interval(row, "difference", style), p_text(row["p_value"])] if row else [NONE, ""]
                rows.append(cells)
        heads = ("Difference (95% CI)", "AUROC", "P", "Sensitivity, points", "P", "Specificity, points", "P")
        yield Grid(heads, rows, _model_title(model, table))


def thresholds_grids(table: pl.DataFrame) -> Iterator[Grid]:
    shown = table.filter(pl.col("places").is_in(SHOWN_PLACES).fill_null(True))
    for (model,), own in _by(shown, "model_id"):
        rows = [
            (
                "The model's threshold" if row["places"] is None else number(row["places"]),
                number(row["threshold"], ".2f"),
                f"{row['people_referred']:,} ({number(row['share_referred'], '.1%')})",
                *(number(row[name]) for name in ("cases_found", "cases_missed")),
                with_interval(row, "sensitivity", ".1%"),
                number(row["ppv"], ".1%"),
            )
            for row in own.iter_rows(named=True)
        ]
        referred = f"Referred of {own['n_people'][0]:,} (%)"
        heads = ("Places", "Threshold", referred, "Cases found", "Cases missed", "Sensitivity, % (95% CI)", "PPV, %")
        yield Grid(heads, rows, _model_title(model, table))


def _by(table: pl.DataFrame, *keys: str) -> Iterator[tuple[tuple, pl.DataFrame]]:
    return iter(table.group_by(keys, maintain_order=True))


def _model_title(model: str, table: pl.DataFrame) -> str:
    return model if table["model_id"].n_unique() > 1 else ""


def _group_title(title: str, unit: str, rows: pl.DataFrame) -> str:
    first = rows.row(0, named=True)
    edge = "" if first["lower"] is None else f" (above {first['lower']:.2f} {unit})"
    return f"{title.capitalize()}{edge}: {_counts(first)}, from {first['n_people']:,} people"


def _counts(row: Row) -> str:
    return f"{row['n_cases'] or 0:,} cases and {row['n_controls'] or 0:,} controls"
