"""Gathers the labelled scans that networks learn from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from octdx.conditions.ms.fit import LABELS, NO_LABELS, enough_pairs, require_both_groups
from octdx.conditions.ms.maps.columns import SLO, THINNER_IN_MS
from octdx.conditions.ms.maps.forms import commonest_form, maps_of, slo_images
from octdx.conditions.ms.maps.template import Template
from octdx.conditions.ms.maps.thinning import Thinning
from octdx.conditions.ms.pairs import Pairs
from octdx.errors import ConfigurationError
from octdx.learning.controls import check_label_direction
from octdx.learning.covariates import values_in
from octdx.learning.examples import Examples
from octdx.schema.scans import Scans

ROW, EYE, FELLOW = "row", "eye", "fellow"  # what examples carry into their folds


@dataclass(frozen=True, repr=False)
class TrainingMaps:
    template: Template
    size: tuple[int, ...]
    maps: np.ndarray
    slo: np.ndarray | None
    eyes: Examples  # one for each of `maps`. Their features are the whole-map means
    places: np.ndarray  # of each of `maps` in the training order
    failed: np.ndarray  # the places of the controls that are left out for severe thinning
    not_used: dict[str, int]
    warnings: list[str]

    @classmethod
    def of(cls, batches: Sequence[Scans], order: np.ndarray, with_slo: bool, specificity: float = 0.95) -> TrainingMaps:
        if not (form := commonest_form(batches)):
            raise ConfigurationError("No scan is usable. `octdx check` says why.")
        slo = _slo_images(batches)[order] if with_slo else None
        complete = np.ones(len(order), bool) if slo is None else ~np.isnan(slo[:, 0, 0, 0])
        scans = pa.concat_tables(each.table for each in batches).take(order[complete])
        pairs = Pairs(scans)
        labels, conflicts = pairs.labels()
        if not (used := ~np.isnan(label := labels[pairs.visit_of_scan])).any():
            raise ConfigurationError(NO_LABELS)
        places, label = np.flatnonzero(complete)[used], label[used].astype(int)
        maps = np.concatenate([maps_of(each, form) for each in batches])[order[places]]
        template = Template.of(form[0], maps)
        maps = template.filled(maps)
        everyone = _examples(form[0], maps, label, pairs, np.flatnonzero(used))
        require_both_groups(everyone)
        warnings = check_label_direction(everyone, LABELS)
        # A failed scan would widen the SDs in which every cell is measured.
        kept = (label == 1) | (Thinning.of(form[0], maps[label == 0], specificity).severe(maps) == 0)
        eyes = _examples(form[0], maps[kept], label[kept], pairs, np.flatnonzero(used)[kept])
        require_both_groups(eyes)
        not_used = {
            "visits without a label": int((np.isnan(labels) & ~conflicts).sum()),
            "visits whose eyes' labels conflict": int(conflicts.sum()),
            "scans without an IR-SLO image of the usual size": int((~complete).sum()),
        }
        slo = None if slo is None else slo[places[kept]]
        return cls(template, form[1], maps[kept], slo, eyes, places[kept], places[~kept], not_used, warnings)

    @property
    def visits(self) -> Examples | None:
        """Return the right eyes of the visits that have both, if those are enough to learn from."""
        both = self.eyes[self.eyes.carried[FELLOW] >= 0]
        return both if enough_pairs(both, self.eyes) else None


def _examples(layers: tuple[str, ...], maps: np.ndarray, label: np.ndarray, pairs: Pairs, rows: np.ndarray) -> Examples:
    """Make an example of each of these rows of the paired scans, with its whole-map means as features."""
    visit, scans, row = pairs.visit_of_scan[rows], pairs.scans.take(rows), np.arange(len(rows))
    carried = {
        ROW: row,
        EYE: 2 * pairs.person[visit] + (scans["eye"].to_numpy() == "OS"),
        FELLOW: np.where(np.diff(visit, append=-1) == 0, row + 1, -1),  # of a right eye that has one
    }
    return Examples(
        layers,
        maps.mean(axis=(2, 3), dtype=float),
        label,
        pairs.person[visit],
        covariates=values_in(scans, ["age"]),
        carried=carried,
        directions=dict.fromkeys(THINNER_IN_MS, -1),
    )


def _slo_images(batches: Sequence[Scans]) -> np.ndarray:
    sizes = Counter(file[""].shape for scans in batches for file in scans.images.get(SLO.name, ()) if file)
    if not sizes:
        raise ConfigurationError("The bimodal network needs each scan's IR-SLO image too, named in a column `slo`.")
    return np.concatenate([slo_images(scans, max(sorted(sizes), key=sizes.__getitem__)) for scans in batches])
