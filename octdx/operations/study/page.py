"""Puts a study's tables and figures on one page, which needs no other file."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import polars as pl
lazy from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from octdx.conditions import Condition
from octdx.operations.study import grids
from octdx.operations.study.parts import StudyTable
from octdx.operations.study.wording import name_and_unit
from octdx.schema.pages import Grid

# Each table's title, and the captions of its figures.
_SECTIONS = {
    "participants": ("Participants", {"participants": "The flow from the people read to the people analysed."}),
    "characteristics": ("Characteristics, as mean ± SD or n (%)", {}),
    "prevalence": (
        "Prevalence",
        {"prevalence": "Prevalence by stratum, not standardised. The line marks that of all."},
    ),
    "associations": (
        "Associations with the covariates",
        {
            "associations": "Each sector's slope, before and after compensation. G is global, T temporal, S superior, "
            "N nasal and I inferior.",
            "associations_circle": "The same slopes around the circle, with pointwise intervals. For scans that give "
            "only sectors, the lines join the sectors' centres.",
        },
    ),
    "accuracy": ("Accuracy", {"accuracy": "ROC curves of each variant."}),
    "comparisons": ("Paired comparisons", {}),
    "thresholds": ("Thresholds", {"thresholds": "The cases that are missed as more people are referred."}),
}
FIGURES = [name for _, captions in _SECTIONS.values() for name in captions]


def render_study(
    cohort: str,
    warnings: Sequence[str],
    methods: str,
    tables: Mapping[str, StudyTable],
    figures: Mapping[str, str],
    condition: Condition,
) -> str:
    units = {each.name: name_and_unit(each.column)[1] for each in condition.stratifiers}
    layouts: dict[str, Callable[[pl.DataFrame], Iterator[Grid]]] = {
        "participants": grids.participants_grids,
        "characteristics": grids.characteristics_grids,
        "prevalence": grids.prevalence_grids,
        "associations": grids.associations_grids,
        "accuracy": partial(grids.accuracy_grids, titles=condition.headlines, units=units),
        "comparisons": partial(grids.comparisons_grids, titles=condition.headlines),
        "thresholds": grids.thresholds_grids,
    }
    sections = [
        {
            "name": name,
            "title": title,
            "grids": [grid for grid in layouts[name](tables[name].rows) if grid.rows],
            "notes": tables[name].all_notes,
            "figures": [(each, _as_url(figures[each]), text) for each, text in captions.items() if each in figures],
        }
        for name, (title, captions) in _SECTIONS.items()
    ]
    loader = ChoiceLoader([PackageLoader(package, ".") for package in (__package__, "octdx.report")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    template = environment.get_template("page.html")
    return template.render(cohort=cohort, warnings=warnings, methods=methods, sections=sections, figures=list(figures))


def _as_url(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
