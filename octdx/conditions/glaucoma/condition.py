"""Glaucoma as the pipeline sees it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import Condition, FitOptions
from octdx.conditions.glaucoma import columns, covariates, geometry
from octdx.conditions.glaucoma.pictures import mean_profiles, name_length
from octdx.conditions.glaucoma.protocol import OTHER_DIAMETER, Protocol
from octdx.conditions.glaucoma.readings import read_thickness
from octdx.conditions.glaucoma.scorer import CONTEXT, GlaucomaScorer
from octdx.conditions.scorer import Fit, Scorer
from octdx.errors import ConfigurationError
from octdx.schema.pages import Section
from octdx.schema.scans import Scans
from octdx.stats.strata import Label, LoadColumn


class Glaucoma(Condition):
    name = "glaucoma"
    per_eye = True
    methods = ("pattern", "paper")
    own_columns = columns.COLUMNS
    own_fields = columns.FIELDS
    own_stratifiers = columns.STRATIFIERS
    series = columns.PROFILE_SERIES
    finds_controls = True
    min_quality = 15
    variants = {"model": ("score", "flagged"), "raw": ("raw_score", "raw_flagged")}
    headlines = {
        **{("axial_length_top", f"top{share}"): f"longest {share}%" for share in (10, 20, 30)},
        ("all", "all"): "all eyes",
    }
    explained = ("axial_length_mm",)
    roc_stratifier = columns.AXIAL_LENGTH_BANDS
    routine_reasons = (OTHER_DIAMETER,)
    shapes = tuple(geometry.FORMS)

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        if not (forms := geometry.forms_in(available)):
            raise ConfigurationError(
                "The file has no whole set of RNFL columns. It needs a profile (rnfl_000, rnfl_001, ... or rnfl_um), "
                f"six sectors ({', '.join(geometry.SECTORS.columns)}), quadrants "
                f"({', '.join(geometry.QUADRANTS.columns)}) or clock hours (rnfl_clock_1_um to rnfl_clock_12_um). "
                "The layout's `columns` can give their names in the file."
            )
        thickness = {name for form in forms for name in form.columns}
        if geometry.SECTORS in forms:
            thickness.add("rnfl_g_um")
        return {*thickness, *CONTEXT, *covariates.NAMES} & available

    def name_group(self, label: Label) -> str:
        return name_length(label)

    def report(self, load: LoadColumn) -> Iterator[Section]:
        return mean_profiles(load)

    def screen(self, batches: Sequence[Scans]) -> None:
        protocol = Protocol.of(batches)
        for scans in batches:
            read_thickness(scans, protocol)

    # Fitting and simulating load optimisers and filters that a scoring worker has no use for.

    def fit(self, batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Fit:
        from octdx.conditions.glaucoma.fitting.fit import fit_scorer

        return Fit(fit_scorer(batches, order, options))

    def restore(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Scorer:
        return GlaucomaScorer(settings, arrays)

    def simulate(self, people: int, seed: int, shape: str) -> Iterator[pa.Table]:
        from octdx.conditions.glaucoma.exports import simulate_exports

        return simulate_exports(people, seed, geometry.FORMS[shape])
