"""Glaucoma as the pipeline sees it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import Condition, FitOptions
from octdx.conditions.glaucoma import columns, covariates, diameters, migration, plausibility
from octdx.conditions.glaucoma.choosing import refuse_incomplete_forms
from octdx.conditions.glaucoma.forms import FORMS, GCIPL_ALONE, GLOBAL, QUADRANTS, SECTORS, Form
from octdx.conditions.glaucoma.pictures import mean_profiles, name_length, sample_circles
from octdx.conditions.glaucoma.scorer import CONTEXT, GlaucomaScorer
from octdx.conditions.scorer import Circles, Fit, Scorer, TrainingPlan
from octdx.errors import ConfigurationError, suggest
from octdx.learning.arrays import Arrays
from octdx.schema.pages import Section
from octdx.schema.scans import Scans
from octdx.stats.strata import Label, LoadColumn
lazy from octdx.conditions.glaucoma.exports import simulate_exports
lazy from octdx.conditions.glaucoma.fitting.fit import plan_fit
lazy from octdx.conditions.glaucoma.fitting.training import protocol_of, reject_unusable


class Glaucoma(Condition):
    name = "glaucoma"
    per_eye = True
    methods = ("pattern", "paper")
    own_columns = columns.COLUMNS
    own_fields = columns.FIELDS
    own_stratifiers = columns.STRATIFIERS
    series = columns.PROFILE_SERIES
    covariate_names = covariates.NAMES
    finds_controls = True
    learns_from_sample = True
    min_quality = 15
    variants = columns.VARIANTS
    headlines = {
        **{("axial_length_top", f"top{share}"): f"longest {share}%" for share in (10, 20, 30)},
        ("all", "all"): "all eyes",
    }
    explained = ("axial_length_mm",)
    roc_stratifier = columns.AXIAL_LENGTH_BANDS
    routine_reasons = (diameters.OTHER_DIAMETER,)
    shapes = tuple(FORMS)

    def __init__(self, form: Form | None = None) -> None:
        self.form = form  # to fit on; by default the finest that every file gives

    def in_form(self, form: str) -> Self:
        if form not in FORMS:
            raise ConfigurationError(f"There is no form {form!r}. {suggest(form, FORMS)}")
        return type(self)(FORMS[form])

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        context = {*CONTEXT, *diameters.COLUMNS, *covariates.NAMES} & available
        if self.form:
            if not (source := self.form.source_in(available)):
                raise ConfigurationError(
                    f"The form {self.form.name} needs {', '.join(self.form.columns)}, or a finer form, and the file "
                    "has neither. Name the columns in the layout's `columns`, or leave out --form."
                )
            return {*source.columns, *context, *(available & {"rnfl_g_um"} if source == SECTORS else ())}
        if not (forms := [form for form in FORMS.values() if available.issuperset(form.columns)]):
            raise ConfigurationError(
                "The file has no whole set of RNFL columns. It needs a profile (rnfl_000, rnfl_001, ... or rnfl_um), "
                f"six sectors ({', '.join(SECTORS.columns)}), quadrants ({', '.join(QUADRANTS.columns)}), clock "
                "hours (rnfl_clock_1_um to rnfl_clock_12_um), or one mean (rnfl_g_um or gcipl_um). "
                "The layout's `columns` can give their names in the file."
            )
        if forms[0] in (GLOBAL, GCIPL_ALONE):
            refuse_incomplete_forms(FORMS.values(), available)
        return context | {name for form in forms for name in form.columns}

    def mark(self, scans: Scans, as_measured: Collection[str], may_lack: Collection[str]) -> dict[str, np.ndarray]:
        return plausibility.mark_scans(scans, as_measured, may_lack)

    def find_implausible(self, marks: Counter[str], usable: int, is_suspect: bool) -> str | None:
        return plausibility.find_implausible(marks, usable, is_suspect)

    def name_group(self, label: Label) -> str:
        return name_length(label)

    def report(self, load: LoadColumn) -> Iterator[Section]:
        return mean_profiles(load)

    def sample_circles(self, load: LoadColumn) -> Circles | None:
        return sample_circles(load)

    # Fitting and simulating load optimisers and filters that a scoring worker has no use for.

    def screen(self, batches: Sequence[Scans]) -> None:
        reject_unusable(batches, protocol_of(batches, self.form))

    def fit(self, batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Fit:
        return self.plan_fit(batches, options).learn(batches, order, None)

    def plan_fit(self, outlines: Sequence[Scans], options: FitOptions) -> TrainingPlan:
        return plan_fit(outlines, options, self.form)

    def restore(self, settings: Any, arrays: Arrays) -> Scorer:
        return GlaucomaScorer(settings, arrays)

    def migrate(self, settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
        return migration.migrate(settings, arrays)

    def simulate(self, people: int, seed: int, shape: str) -> Iterator[pa.Table]:
        return simulate_exports(people, seed, FORMS[shape])

    def simulate_series(self, people: int, seed: int, shape: str, visits: int) -> Iterator[pa.Table]:
        return simulate_exports(people, seed, FORMS[shape], visits)
