"""Rejects the training scans whose maps are unlike the others, and refuses groups that were saved differently."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from octdx.conditions.ms.maps.forms import commonest_form, maps_of, said_mirrored
from octdx.conditions.ms.maps.scale import unlike_as_groups
from octdx.conditions.ms.maps.template import MOST_HOLES, Template
from octdx.errors import ConfigurationError
from octdx.learning.covariates import values_in
from octdx.schema.scans import Scans

FEWEST_TO_COMPARE = 5  # scans
FEWEST_FOR_LEVELS = 10  # people


def screen_maps(batches: Sequence[Scans]) -> None:
    if not (form := commonest_form(batches)):
        if any(scans.rejections.usable.any() for scans in batches):
            raise ConfigurationError("No usable scan names a map. Fill the column `maps` with their paths.")
        return
    maps = [maps_of(scans, form) for scans in batches]
    usable = np.concatenate([scans.rejections.usable for scans in batches])
    if not usable.any():
        return
    table, joined = pa.concat_tables(scans.table for scans in batches).filter(usable), np.concatenate(maps)[usable]
    is_right, label = table["eye"].to_numpy() == "OD", values_in(table, ["label"])["label"]
    said = np.concatenate(list(map(said_mirrored, batches)))[usable].any()
    for words, groups in (
        ("Beside the right eyes', the left eyes' differ", (is_right, ~is_right)),
        ("Beside the controls', those of people with MS differ", (label == 0, label == 1)),
    ):
        if min(rows.sum() for rows in groups) >= FEWEST_TO_COMPARE:
            first, second = (Template.of(form[0], joined[rows]) for rows in groups)
            people = min(len(table["person_id"].filter(rows).unique()) for rows in groups)
            if detail := _difference(first, second, people, said):
                raise ConfigurationError(f"{words}: {detail}.")
    template = Template.of(form[0], joined)
    for scans, own in zip(batches, maps, strict=True):
        template.reject_misfits(scans, own)


def _difference(template: Template, other: Template, people: int, said: np.bool) -> str:
    """Half of the scans can be wrong without any being unusual, and a network would learn the mistake."""
    if max(template.holes(other.median[None]), other.holes(template.median[None])) > MOST_HOLES:
        return "the maps cover another area, or mostly have holes. Export them alike"
    for detail, (differs,) in template.misfits(other.median[None], said):
        if differs:
            return detail
    if people >= FEWEST_FOR_LEVELS and (layers := unlike_as_groups(template.layers, other.usual, template.usual)):
        return f"{', '.join(layers)} by more than MS explains, as in another unit or device. Export them alike, in µm"
    return ""
