"""A study: a paper's tables and figures, made on demand from a cohort's current run. Each table has its own module."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl
lazy from matplotlib import rc_context

from octdx.errors import ConfigurationError, OctdxError
from octdx.models import load_bundle
from octdx.operations.opening import open_output
from octdx.operations.study import figures
from octdx.operations.study.accuracy import EyeGroup, accuracy, comparisons, eye_groups
from octdx.operations.study.associations import associations
from octdx.operations.study.characteristics import characteristics
from octdx.operations.study.cohort import StudyCohort
from octdx.operations.study.methods import methods
from octdx.operations.study.other_model import with_other_model
from octdx.operations.study.page import FIGURES, render_study
from octdx.operations.study.participants import participants
from octdx.operations.study.parts import StudyTable
from octdx.operations.study.prevalence import prevalence
from octdx.operations.study.sampling import Design
from octdx.operations.study.thresholds import thresholds
from octdx.report.caveats import SIMULATED
from octdx.report.spreadsheets import to_csv, to_workbook
from octdx.scoring.analysis import ModelSummary
from octdx.storage import Location, explaining_store_errors, list_all

PAGE, WORKBOOK = "study.html", "study.xlsx"
PATIENT_DATA = (
    "This study holds patient data. Its counts are exact, and a small one can point to a person, so keep it as you "
    "keep the scans."
)


@dataclass(frozen=True, repr=False)
class StudyContents:
    warnings: Sequence[str]
    methods: str
    tables: Mapping[str, StudyTable]
    figures: Mapping[str, str]  # as SVG
    page: str

    @explaining_store_errors()
    def save(self, folder: Location) -> None:
        """Write every file. An earlier study in the folder is replaced, and no other file is."""
        about = [*(("warning", each) for each in self.warnings), ("methods", self.methods)]
        about += [(name, note) for name, table in self.tables.items() for note in table.all_notes]
        sheets = {"about": pl.DataFrame(about, ["subject", "text"], orient="row")}
        files = {
            PAGE: self.page.encode(),  # first, since it marks the folder as a study's
            WORKBOOK: to_workbook(sheets | {name: table.rows for name, table in self.tables.items()}),
            **{f"{name}.csv": to_csv(table.rows) for name, table in self.tables.items()},
            **{f"{name}.svg": svg.encode() for name, svg in self.figures.items()},
        }
        names = {*files, *(f"{name}.svg" for name in FIGURES)}
        present = {file.location.name for file in list_all(folder) if file.location.parent == folder} & names
        if present and PAGE not in present:
            raise ConfigurationError(f"{folder} holds a {min(present)} that is not a study's. Name another folder.")
        for name, content in files.items():
            (folder / name).write(content)
        for name in present - files.keys():
            (folder / name).remove()


@explaining_store_errors()
def make_study(
    where: str | os.PathLike[str], name: str | None, design: Design, compare: str | os.PathLike[str] | None
) -> StudyContents:
    """Make the study of the cohort with this name, in a programme or an output folder."""
    run = open_output(where).current_run(name)
    if not run.manifest.totals.rows_used:
        raise OctdxError(f"Cohort {run.manifest.cohort} has no results to study. Its `rejects` say why.")
    cohort, other = StudyCohort.of(run), load_bundle(Location.of(compare)) if compare else None
    warnings = [PATIENT_DATA, *[SIMULATED] * run.manifest.totals.simulated]
    warnings += [finding.message for finding in (*run.manifest.input.findings, *run.manifest.findings)]
    if other:
        cohort, refusals = with_other_model(cohort, other)
        warnings += refusals
    groups = list(eye_groups(cohort))
    tables = {
        "participants": participants(cohort),
        "characteristics": characteristics(cohort),
        "prevalence": prevalence(cohort, design),
        "associations": associations(cohort),
        "accuracy": accuracy(groups, cohort.condition),
        "comparisons": comparisons(groups),
        "thresholds": thresholds(cohort),
    }
    text = methods(cohort, design, tables, ModelSummary.of(other) if other else None)
    shown = {name: table.with_model_titles(cohort.model_titles) for name, table in tables.items()}
    drawn = dict(_draw(shown, groups, cohort.model_titles))
    page = render_study(run.manifest.cohort, warnings, text, shown, drawn, cohort.condition)
    return StudyContents(warnings, text, tables, drawn, page)


def _draw(
    tables: Mapping[str, StudyTable], groups: Sequence[EyeGroup], model_titles: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """Draw the figures that the data can give."""
    with rc_context(figures.STYLE):
        drawn = {
            "participants": figures.draw_flow(tables["participants"].rows),
            "prevalence": figures.draw_prevalence(tables["prevalence"].rows),
            "associations": figures.draw_sector_slopes(tables["associations"].rows),
            "associations_circle": figures.draw_circle_slopes(tables["associations"].rows),
            "accuracy": figures.draw_roc(groups, model_titles),
            "thresholds": figures.draw_thresholds(tables["thresholds"].rows),
        }
        yield from ((name, figures.to_svg(figure)) for name, figure in drawn.items() if figure)
