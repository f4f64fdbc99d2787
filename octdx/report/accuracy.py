"""The part of a run's report that compares flags with labels."""

from collections.abc import Iterator, Sequence

import numpy as np

from octdx.learning import wording
from octdx.schema.pages import Axis, Chart, Grid, Line, Section
from octdx.stats.disclosure import disclose
from octdx.stats.performance import ROC_STEPS
from octdx.stats.statistics import Row, Statistics

TITLES = {"raw": "Raw", "compensated": "Compensated", "model": "Model"}
_PERCENT = {step / 4: f"{25 * step}%" for step in range(5)}


def accuracy_sections(statistics: Statistics, method: str | None) -> Iterator[Section]:
    overall = [row for row in reversed(statistics.performance) if row["stratifier"] == "all"]
    if not overall:
        yield Section("Against the labels", "No result has a label.")
        return
    model = overall[-1]
    text = " ".join(_explanations(overall, method))
    rows = [(TITLES[row["variant"]], *wording.performance_cells(row)) for row in overall]
    figures = Grid(("", *wording.PERFORMANCE_HEADS), rows)
    confusions = [_confusion(row) for row in overall if row.get("n_cases_flagged") is not None]
    yield Section("Against the labels", f"{text} {model.get('caveat') or ''}", [figures, *confusions])
    if charts := list(_roc_charts(statistics)):
        yield Section(
            "ROC curves", "For each group with enough cases and controls, drawn through rounded counts.", charts
        )


def _explanations(overall: Sequence[Row], method: str | None) -> Iterator[str]:
    model = overall[-1]
    if any(row["variant"] == "compensated" for row in overall):
        yield "Compensated is the paper's rule, and raw is that rule without compensation."
    if method:
        yield f"The model's method is {method}."
    if model["n_out_of_fold"]:
        yield f"{disclose(model['n_out_of_fold'])} results that the model was fitted on count as scored out of fold."
    if model["n_training"]:
        yield f"{disclose(model['n_training'])} results of training people lack an out-of-fold score, and are left out."
    if not model["n_out_of_fold"] + model["n_training"]:
        yield "The model was fitted on none of these scans."


def _confusion(row: Row) -> Grid:
    rows = [
        (label, disclose(row[f"{count}_flagged"]), disclose(row[count] - row[f"{count}_flagged"]))
        for label, count in (("cases", "n_cases"), ("controls", "n_controls"))
    ]
    return Grid(("", "flagged", "not flagged"), rows, f"{TITLES[row['variant']]}: confusion matrix")


def _roc_charts(statistics: Statistics) -> Iterator[Chart]:
    for variant, title in TITLES.items():
        curves = [curve for curve in statistics.curves if curve.variant == variant]
        lines = [
            Line(
                f"{curve.name} (AUROC {curve.auroc:.2f})",
                np.append(0, ROC_STEPS),
                np.append(0, curve.sensitivity),
                "measured" if curve.name == "all" else None,
            )
            for curve in curves
        ]
        if lines:
            chance = Line("", np.arange(2), np.arange(2), "muted")
            yield Chart(title, Axis("controls flagged", _PERCENT), Axis("cases flagged", _PERCENT), [chance, *lines])
