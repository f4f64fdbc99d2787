"""Presents multiple sclerosis to the pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import FitOptions, ImageFile
from octdx.conditions.ms import columns, simulator
from octdx.conditions.ms.maps import columns as maps
from octdx.conditions.ms.maps.scorer import MapScorer
from octdx.conditions.ms.maps.template import screen_maps
from octdx.conditions.ms.maps.thinning import migrate_thinning
from octdx.conditions.ms.scorer import MSScorer
from octdx.conditions.ms.settings import MapSettings, MSSettings
from octdx.conditions.scorer import Fit, Scorer
from octdx.conditions.simulating import NO_IMPERFECTIONS, Imperfections, simulate_both_eyes
from octdx.conditions.tabular import TabularCondition
from octdx.errors import ConfigurationError
from octdx.learning.arrays import Arrays
from octdx.learning.severity import NO_LIMITS
from octdx.learning.weights import require_network_libraries
from octdx.schema.scans import Scans
from octdx.schema.stratifiers import Categories
lazy from octdx.conditions.ms.fit import fit_scorer  # scikit-learn, which a scoring worker has no use for
lazy from octdx.conditions.ms.maps.fit import fit_scorer as fit_map_scorer
lazy from octdx.conditions.ms.maps.simulator import simulate_maps


class MultipleSclerosis(TabularCondition):
    name = "ms"
    courses = simulator.COURSES
    per_eye = False
    methods = ("adjusted", "paper", "kenney", *maps.METHODS)
    own_columns = (*columns.COLUMNS, *maps.COLUMNS)
    features = columns.FEATURES
    usual_features = (*columns.REPORTED, "low_contrast_letters")
    own_fields = columns.FIELDS
    min_quality = 15
    prevalence = 0.0027  # in UK Biobank
    headlines = {("all", "all"): "all people"}
    explained = ("eyes", "inter_eye_rule")
    roc_stratifier = Categories("sex", "sex")
    shapes = ("table", "paper", "maps")
    method = methods[0]

    def using(self, method: str) -> Self:
        if method in maps.METHODS and self.own_features:
            raise ConfigurationError(f"The method {method} learns from maps alone. Leave out --feature.")
        chosen = copy(self)
        chosen.method = method
        return chosen

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        """Read maps only if the method asks for them, or if the file has nothing else to learn from."""
        thicknesses, has_maps = {each.name for each in self.features}, available & maps.MAP_COLUMNS
        if self.method not in maps.METHODS and (self.own_features or available & thicknesses or not has_maps):
            return super().choose_columns(available) - {each.name for each in maps.COLUMNS}
        if not has_maps:
            raise ConfigurationError(f"The method {self.method} learns from maps. Name their files in a column `maps`.")
        return set(available) - thicknesses - (set() if self.method in maps.BACKBONES else {maps.SLO.name})

    def screen(self, batches: Sequence[Scans]) -> None:
        (super().screen if self.offered(batches) else screen_maps)(batches)

    def fit(self, batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Fit:
        if not (offered := self.offered(batches)):
            return self._fit_on_maps(batches, order, options)
        return fit_scorer(batches, order, options, offered, self.own_feature_names)

    def _fit_on_maps(self, batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Fit:
        method = maps.LOPEZ_DORADO if options.method == self.methods[0] else options.method
        if method not in maps.METHODS:
            raise ConfigurationError(
                f"The method {method} needs columns of thicknesses. For maps, choose from: {', '.join(maps.METHODS)}."
            )
        require_network_libraries()
        return fit_map_scorer(batches, order, options._replace(method=method))

    def restore(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Scorer:
        if "network" in settings:
            return MapScorer(cast(MapSettings, settings), arrays)
        return MSScorer(cast(MSSettings, settings), arrays)

    def migrate(self, settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
        training = settings.get("training", {}) | {"set_aside": 0, "imputed": {}}
        if "network" in settings:
            return settings | {"training": training}, migrate_thinning(arrays)
        severe, severe_arrays = NO_LIMITS.store()
        return settings | {"training": training, "severe": severe}, {**arrays, **severe_arrays}

    def simulate(
        self, people: int, seed: int, shape: str, imperfections: Imperfections = NO_IMPERFECTIONS
    ) -> Iterator[pa.Table | ImageFile]:
        if shape == "maps":
            return simulate_maps(people, seed, imperfections)
        tables = simulate_both_eyes(people, seed, partial(simulator.examine, as_in_paper=shape == "paper"))
        thicknesses = [each.name for each in self.features if each.name.endswith("_um")]
        return (imperfections.plant(table, thicknesses, seed) for table in tables)
