"""Rejects the training scans whose maps are unlike the others, and refuses groups that were saved differently."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from octdx.conditions.ms.maps.forms import commonest_form, maps_of
from octdx.conditions.ms.maps.template import MOST_HOLES, Template
from octdx.errors import ConfigurationError
from octdx.learning.covariates import values_in
from octdx.schema.scans import Scans

FEWEST_TO_COMPARE = 5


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
    _compare(form[0], joined[is_right], joined[~is_right], "Beside the right eyes', the left eyes' differ")
    _compare(form[0], joined[label == 0], joined[label == 1], "Beside the controls', those of people with MS differ")
    template = Template.of(form[0], joined)
    for scans, own in zip(batches, maps, strict=True):
        template.reject_misfits(scans, own)


def _compare(layers: tuple[str, ...], first: np.ndarray, second: np.ndarray, words: str) -> None:
    """Half of the scans can be wrong without any being unusual, and a network would learn the mistake."""
    if min(len(first), len(second)) < FEWEST_TO_COMPARE:
        return
    template, other = Template.of(layers, first), Template.of(layers, second)
    if max(template.holes(other.median[None]), other.holes(template.median[None])) > MOST_HOLES:
        raise ConfigurationError(f"{words}: the maps cover another area, or mostly have holes. Export them alike.")
    for detail, (differs,) in template.misfits(other.median[None]):
        if differs:
            raise ConfigurationError(f"{words}: {detail}.")
