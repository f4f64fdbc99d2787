"""Loads what is known about each device's exports, from one TOML file each in this folder."""

import tomllib
from importlib.resources import files
from typing import Any

from octdx.errors import suggest
from octdx.inputs.layout.settings import Settings, Texts


class Preset(Settings):
    """A device's names and codes.

    Unlike a layout's keys, they apply only where the condition and the file have the column.
    """

    name: str
    names: dict[str, Texts] = {}  # octdx's name -> the device's
    negate: Texts = ()  # not in a column that has octdx's own name, and so its sign
    missing: Texts = ()
    quality_ok: dict[str, Texts] = {}


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in files(__name__).iterdir() if file.name.endswith(".toml"))


def keys_of(name: str) -> dict[str, Any]:
    """Return the layout's keys that a preset stands for."""
    if (name := name.casefold()) not in preset_names():
        raise ValueError(f"there is no such preset. {suggest(name, preset_names())}")
    keys = tomllib.loads((files(__name__) / f"{name}.toml").read_text("utf-8"))
    own = {key: keys.pop(key) for key in Preset.model_fields if key in keys}
    return keys | {"preset": own | {"name": name}}
