"""The part of a model that scores one form of thickness: its norms, its thresholds and its centiles."""

from typing import NamedTuple

import numpy as np

from octdx.conditions.glaucoma.columns import THICKEST_UM
from octdx.conditions.glaucoma.norms import SEVERE_SHARE, Assessment, Norms
from octdx.conditions.glaucoma.settings import FormSettings
from octdx.learning.arrays import Arrays, prefixed, under

CENTILES = np.linspace(0, 100, 201)
_STEPS_PER_UM = 20
_SEVERE_SCORE_PER_SHARE = 10  # so that the thinner of two severe eyes ranks first


class Spread(NamedTuple):
    """How the compensated controls vary."""

    centiles: np.ndarray  # (reported arcs, CENTILES) in µm
    sd_curve: np.ndarray  # (points,)


class FormModel:
    def __init__(self, settings: FormSettings, norms: Norms, spread: Spread) -> None:
        self.settings, self.norms, self.spread, self.protocol = settings, norms, spread, norms.protocol
        # Looked up by thickness, since searching for each eye's sectors would take longer than its runs do.
        thickness = np.arange(THICKEST_UM * _STEPS_PER_UM) / _STEPS_PER_UM
        self._centile_at = [np.interp(thickness, each, CENTILES).round(1) for each in spread.centiles]

    @classmethod
    def restore(cls, settings: FormSettings, arrays: Arrays, name: str) -> FormModel:
        own = under(f"{name}.", arrays)
        return cls(settings, Norms.restore(settings, own), Spread(own["centiles"], own["sd_curve"]))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return prefixed(f"{self.protocol.name}.", self.norms.arrays | self.spread._asdict())

    def final_scores(self, found: Assessment) -> np.ndarray:
        """Return the scores, with that of any severe loss raised above the threshold."""
        threshold = self.settings["threshold"]
        if threshold is None or not self.settings["flags_severe_loss"]:
            return found.score
        return with_severe_loss_flagged(found.score, found.share_of_norm, threshold)

    def centiles(self, found: Assessment) -> dict[str, np.ndarray]:
        """Return each reported arc's centile among the controls."""
        means = np.nan_to_num(found.measures.means.T * _STEPS_PER_UM + 0.5, posinf=0, neginf=0)
        steps = means.clip(0, 1e6).astype(np.int32)
        tables = zip(self.protocol.reported_arcs, self._centile_at, steps, strict=True)
        return {arc: table.take(each, mode="clip") for arc, table, each in tables}


def with_severe_loss_flagged(scores: np.ndarray, share_of_norm: np.ndarray, threshold: float) -> np.ndarray:
    floor = threshold + _SEVERE_SCORE_PER_SHARE * (SEVERE_SHARE - share_of_norm) + 0.01
    return np.where(share_of_norm <= SEVERE_SHARE, np.maximum(scores, floor), scores)
