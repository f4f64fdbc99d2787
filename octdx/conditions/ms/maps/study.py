"""The labelled scans that networks learn from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from octdx.conditions.ms.fit import NO_LABELS, enough_pairs, require_both_groups
from octdx.conditions.ms.maps.columns import SLO, THINNER_IN_MS
from octdx.conditions.ms.maps.forms import commonest_form, maps_of, slo_images
from octdx.conditions.ms.maps.template import Template
from octdx.conditions.ms.pairs import Pairs
from octdx.errors import ConfigurationError
from octdx.learning.covariates import values_in
from octdx.learning.examples import Examples
from octdx.schema.scans import Scans

ROW, EYE, FELLOW = "row", "eye", "fellow"  # ride with the covariates, so that they follow examples into folds


@dataclass(frozen=True, repr=False)
class Study:
    template: Template
    size: tuple[int, ...]
    maps: np.ndarray
    slo: np.ndarray | None
    eyes: Examples  # one for each of `maps`. Their features are the whole-map means
    not_used: dict[str, int]

    @classmethod
    def of(cls, batches: Sequence[Scans], order: np.ndarray, with_slo: bool) -> "Study":
        if not (form := commonest_form(batches)):
            raise ConfigurationError("No scan is usable. `octdx check` says why.")
        slo = _slo_images(batches)[order] if with_slo else None
        complete = np.ones(len(order), bool) if slo is None else ~np.isnan(slo[:, 0, 0, 0])
        scans = pa.concat_tables(each.table for each in batches).take(order[complete])
        pairs = Pairs(scans)
        labels, conflicts = pairs.labels()
        visit = np.repeat(np.arange(len(labels)), 1 + pairs.has_both)
        if not (used := ~np.isnan(labels[visit])).any():
            raise ConfigurationError(NO_LABELS)
        maps = np.concatenate([maps_of(each, form) for each in batches])[order[complete][used]]
        template, visit, scans = Template.of(form[0], maps), visit[used], scans.filter(used)
        maps, row = template.filled(maps), np.arange(len(visit))
        riders = {
            ROW: row,
            EYE: 2 * pairs.person[visit] + (scans["eye"].to_numpy() == "OS"),
            FELLOW: np.where(np.diff(visit, append=-1) == 0, row + 1, -1),  # of a right eye that has one
            **values_in(scans, ["age", "sex"]),
        }
        eyes = Examples(
            form[0], maps.mean(axis=(2, 3), dtype=float), labels[visit].astype(int), pairs.person[visit], riders
        )
        require_both_groups(eyes, THINNER_IN_MS)
        not_used = {
            "visits without a label": int((np.isnan(labels) & ~conflicts).sum()),
            "visits whose eyes' labels conflict": int(conflicts.sum()),
            "scans without an IR-SLO image of the usual size": int((~complete).sum()),
        }
        return cls(template, form[1], maps, None if slo is None else slo[complete][used], eyes, not_used)

    @property
    def visits(self) -> Examples | None:
        """The right eyes of the visits that have both, if those are enough to learn from."""
        both = self.eyes[self.eyes.covariates[FELLOW] >= 0]
        return both if enough_pairs(both, self.eyes) else None


def _slo_images(batches: Sequence[Scans]) -> np.ndarray:
    sizes = Counter(file[""].shape for scans in batches for file in scans.images.get(SLO.name, ()) if file)
    if not sizes:
        raise ConfigurationError("The bimodal network needs each scan's IR-SLO image too, named in a column `slo`.")
    return np.concatenate([slo_images(scans, max(sorted(sizes), key=sizes.__getitem__)) for scans in batches])
