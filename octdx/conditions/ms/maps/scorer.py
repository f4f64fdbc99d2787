"""Scores MS from maps. An eye's network runs in `measure`, so that no map reaches a narrow row.

Only Ortiz's network for two eyes must wait for `decide`, and takes along 8 × 8 cells of the layers that it chose.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.conditions.ms.columns import SEVERE
from octdx.conditions.ms.maps import card
from octdx.conditions.ms.maps.columns import LAYER_MAPS, MAPS, MIRRORED, ORTIZ_CELLS, SLO, mean_column
from octdx.conditions.ms.maps.forms import maps_of, slo_images
from octdx.conditions.ms.maps.preparation import means_and_differences, restore_members
from octdx.conditions.ms.maps.template import Template
from octdx.conditions.ms.maps.thinning import DIFFUSE, THINNING, Thinning
from octdx.conditions.ms.pairs import Pairs
from octdx.conditions.ms.settings import BOTH_EYES, ONE_EYE, MapSettings, main_detector
from octdx.conditions.ms.visits import VisitScorer, shared_columns
from octdx.conditions.scorer import Decision
from octdx.learning.arrays import under
from octdx.learning.features import require_features
from octdx.learning.severity import floored
from octdx.learning.weights import WEIGHTS, require_network_libraries
from octdx.schema.pages import Explanation, Section
from octdx.schema.scans import BAD_IMAGE, Scans
lazy from octdx.conditions.ms.maps.learners import FOR_BOTH_EYES, Learner, NetworkInput, for_single_eyes

MEDIAN, BACKBONE = "median", f"{WEIGHTS}backbone."
_LOGIT, _CELLS, _SEVERE, _DIFFUSE = "scan:logit", "scan:cells", "scan:severe", "scan:diffuse"
_VISITS_AT_ONCE = 4096


class MapScorer(VisitScorer[MapSettings]):
    def __init__(self, settings: MapSettings, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(settings, arrays)
        self.method = self.settings["network"]
        self.template = Template(tuple(self.settings["layers"]), self.arrays[MEDIAN])
        self.thinning = Thinning(**under(THINNING, self.arrays))
        self.measurements = self._means = list(map(mean_column, self.template.layers))
        self._single, self._paired = (restore_members(name, self.arrays) for name in (ONE_EYE, BOTH_EYES))
        layers = len(self.template.layers)
        self._carried = sorted({at % layers for member in self._paired for at in member.preparation.channels})

    @cached_property
    def _learner(self) -> Learner:
        require_network_libraries()
        return for_single_eyes(self.settings["network"], under(BACKBONE, self.arrays), exact=True)

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        own = {LAYER_MAPS[layer].name for layer in self.template.layers if layer in LAYER_MAPS}
        needed = sorted(own) if own & available and MAPS.name not in available else [MAPS.name]
        needed += [SLO.name] if self.settings["slo_size"] else []
        require_features(needed, available)
        return {*needed, *own, MIRRORED.name, *self.also_read} & available

    def measure(self, scans: Scans) -> dict[str, Any]:
        maps, slo = maps_of(scans, (self.template.layers, tuple(self.settings["size"]))), None
        self.template.reject_misfits(scans, maps)
        if size := self.settings["slo_size"]:
            slo = slo_images(scans, size)
            scans.rejections.add(np.isnan(slo[:, 0, 0, 0]), BAD_IMAGE, "slo is empty, or not of the model's size")
        usable, logits, means = scans.rejections.usable, np.zeros(len(scans)), np.full(maps.shape[:2], np.nan)
        cells = np.zeros((len(scans), len(self._carried), ORTIZ_CELLS, ORTIZ_CELLS), np.float32)
        severe, diffuse = np.zeros((2, len(scans)))
        if usable.any():
            whole = self.template.filled(maps[usable])
            records = self._learner.records(whole, None if slo is None else slo[usable])
            logits[usable] = np.mean([self._learner.logits(member, records) for member in self._single], axis=0)
            means[usable] = whole.mean(axis=(2, 3), dtype=float)
            severe[usable], diffuse[usable] = self.thinning.severe(whole), self.thinning.diffuse(whole)
            if self._paired:
                cells[usable] = records.planes[:, self._carried]
        columns = shared_columns(scans, [("map_holes", self.template.holes(maps) > 0)])
        columns |= {_LOGIT: logits, _SEVERE: severe, _DIFFUSE: diffuse, **dict(zip(self._means, means.T, strict=True))}
        if self._paired:
            columns[_CELLS] = pa.FixedSizeListArray.from_arrays(cells.ravel(), len(self._carried) * ORTIZ_CELLS**2)
        return columns

    def decide(self, measured: pa.Table) -> Decision:
        results = super().decide(measured).results
        return Decision(results.drop_columns({_LOGIT, _CELLS, _SEVERE, _DIFFUSE} & set(results.column_names)))

    def _score(self, pairs: Pairs) -> tuple[np.ndarray, Mapping[str, np.ndarray]]:
        logits, detectors = pairs.mean(_LOGIT), self.settings["detectors"]
        if self._paired and pairs.has_both.any():
            logits[pairs.has_both] = self._of_both_eyes(pairs)
        both, one = (
            (logits - each["centre"]) / each["spread"] + self.shift(each["threshold"])
            for each in (main_detector(detectors), detectors[ONE_EYE])
        )
        severe, diffuse = (pairs.eyes(name).max(axis=0) for name in (_SEVERE, _DIFFUSE))
        scores = floored(np.where(pairs.has_both, both, one), np.maximum(severe, diffuse), self.threshold)
        return scores, {SEVERE: severe > 0, DIFFUSE: (diffuse > 0) & (severe == 0)}

    def _of_both_eyes(self, pairs: Pairs) -> np.ndarray:
        require_network_libraries()
        cells = pairs.scans[_CELLS].combine_chunks().flatten().to_numpy()
        cells = cells.reshape(-1, len(self._carried), ORTIZ_CELLS, ORTIZ_CELLS)
        eyes, logits = np.array([pairs.first, pairs.last])[:, pairs.has_both], []
        for some in np.array_split(eyes, 1 + eyes.shape[1] // _VISITS_AT_ONCE, axis=1):
            maps = np.zeros((*some.shape, len(self.template.layers), ORTIZ_CELLS, ORTIZ_CELLS))
            maps[:, :, self._carried] = cells[some]
            records = NetworkInput(means_and_differences(maps))
            logits.append(np.mean([FOR_BOTH_EYES.logits(member, records) for member in self._paired], axis=0))
        return np.concatenate(logits)

    def explain(self, result: Mapping[str, Any], scans: Scans, position: int) -> Explanation:
        text, parts = super().explain(result, scans, position)
        if SEVERE in (result["notes"] or ""):
            text = f"A layer is far thinner than in the controls, which alone gives a high score. {text}"
        if DIFFUSE in (result["notes"] or ""):
            text = f"The inner layers together are thinner than in the controls, which alone gives a high score. {text}"
        return Explanation(f"The network looks for local patterns, which whole-map means can miss. {text}", parts)

    def describe(self) -> dict[str, str]:
        return card.describe(self.settings)

    def card(self) -> Iterator[Section]:
        return card.sections(self.settings)
