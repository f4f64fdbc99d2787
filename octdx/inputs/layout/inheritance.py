"""Lays a source's layout over its cohort's, key by key."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from octdx.inputs.layout.presets import keys_of

_OF_THE_DEVICE = ("device", "preset", "min_quality", "max_quality", "quality_ok")


def inherit_layout(of_cohort: Mapping[str, Any], of_source: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two layouts as they were written. A table such as `columns` is merged by entry, and `{}` empties it."""
    devices = {_device(of_cohort), _device(of_source)} - {None}
    # A quality scale that names no device is not the one of the source's preset either.
    is_other_device = len(devices) > 1 or ("preset" in of_source and not _device(of_cohort))
    merged = {key: value for key, value in of_cohort.items() if not (is_other_device and key in _OF_THE_DEVICE)}
    for key, own in of_source.items():
        inherited = merged.get(key)
        are_tables = isinstance(own, Mapping) and isinstance(inherited, Mapping)
        merged[key] = {**merged[key], **own} if are_tables and own else own
    return merged


def _preset_keys(layout: Mapping[str, Any]) -> dict[str, Any]:
    with suppress(ValueError):  # an unknown preset is reported when the layout is validated
        if isinstance(preset := layout.get("preset"), str):
            return keys_of(preset)
    return {}


def _device(layout: Mapping[str, Any]) -> str | None:
    device = layout.get("device") or _preset_keys(layout).get("device")
    return str(device).casefold() if device else None
