"""Makes one result of a visit's eyes, whichever kind of MS model gives the score."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions.following import Panel, panels_of
from octdx.conditions.ms.columns import (
    DIRECTIONS,
    HISTORY,
    LONGEST_EYE_MM,
    REPORTED,
    RULE_LIMITS_UM,
    THINNED_LAYERS,
    difference_column,
)
from octdx.conditions.ms.pairs import Pairs
from octdx.conditions.ms.settings import ONE_EYE, MapSettings, MSSettings, main_detector
from octdx.conditions.scorer import Decision, Scorer
from octdx.learning.features import directions_by_name
from octdx.learning.settings import ScoreScale
from octdx.schema.scans import Scans, join_notes


class VisitScorer[VisitSettings: MSSettings | MapSettings](Scorer[VisitSettings]):
    also_read = (*REPORTED, *HISTORY, "axial_length_mm")
    # The measurements whose mean and whose difference between the eyes a result has, besides the published ones.
    _means: Sequence[str] = ()
    _differences: Sequence[str] = ()

    @property
    def threshold(self) -> float | None:
        detectors: Mapping[str, ScoreScale] = self.settings["detectors"]
        return main_detector(detectors)["threshold"]

    @abstractmethod
    def _score(self, pairs: Pairs) -> tuple[np.ndarray, Mapping[str, np.ndarray]]:
        """Return each visit's score, and a mask for each note."""

    def shift(self, threshold: float | None) -> float:
        """Return what to add to a detector's scores, so that one threshold serves all."""
        return 0 if self.threshold is None or threshold is None else self.threshold - threshold

    def panels(self, device: str | None) -> list[Panel]:
        """Follow the model's thicknesses, with the GCIPL and the RNFL where a cohort has them."""
        directions = directions_by_name(self._means, f"{THINNED_LAYERS}|retina.*_map_mean") | DIRECTIONS
        own = [name for name in self._means if name in directions and name != "low_contrast_letters"]
        own.sort(key=lambda name: not name.startswith("gc"))  # the ganglion cells' is the measure to publish
        rnfl, gcipl = RULE_LIMITS_UM
        return panels_of([[gcipl, *own, rnfl], [gcipl, *own], [*own, rnfl], own], directions)

    def decide(self, measured: pa.Table) -> Decision:
        pairs = Pairs(measured)
        scores, found = self._score(pairs)
        labels, conflicts = pairs.labels()
        notes = [*pairs.notes(), *found.items(), (ONE_EYE, ~pairs.has_both), ("label_conflict", conflicts)]
        means = {name: pairs.mean(name) for name in {*REPORTED, *self._means, "axial_length_mm"}}
        differences = {difference_column(name): pairs.difference(name) for name in {*REPORTED, *self._differences}}
        results = {name: pa.array(each, from_pandas=True) for name, each in sorted((means | differences).items())}
        results |= {name: pairs.of_visit(name) for name in measured.column_names if name not in results} | {
            "score": scores,
            "flagged": pc.greater(scores, pa.scalar(self.threshold, pa.float64())),
            "label": pa.array(labels, from_pandas=True).cast(pa.int32()),
            "notes": join_notes(len(scores), notes),
            "quality": pa.array(np.fmin(*pairs.eyes("quality")), from_pandas=True),
            "n_scans": 1 + pairs.has_both,
            "eyes": pc.if_else(pairs.has_both, "both", pairs.either("eye")),
            "inter_eye_rule": pairs.inter_eye_rule(),
        }
        return Decision(pa.table(results))


def shared_columns(scans: Scans, notes: Iterable[tuple[str, np.ndarray]] = ()) -> dict[str, Any]:
    columns = {name: scans.table[name] for name in (*REPORTED, "axial_length_mm")}
    return columns | {"notes": join_notes(len(scans), [*exclusions(scans.table), *notes])}


def exclusions(scans: pa.Table) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a note and a mask for each kind of eye that the paper left out."""
    yield "long_eye", scans["axial_length_mm"].to_numpy() > LONGEST_EYE_MM
    for name in HISTORY:
        yield name, scans[name].fill_null(False).to_numpy()
