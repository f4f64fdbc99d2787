"""Converts the units that a file may use to the one in a column's name."""

import math

_KINDS = (
    {"um": 1, "mm": 1e3, "cm": 1e4, "m": 1e6},
    {"um2": 1, "mm2": 1e6},
    {"mm3": 1, "cm3": 1e3, "ml": 1e3},
    {"deg": 1, "rad": 180 / math.pi},
    {"days": 1, "months": 365.25 / 12, "years": 365.25},
)


def unit_of(name: str) -> str:
    """Return the unit in a column's name, or an empty string if it has none."""
    last = "years" if name == "age" else name.rpartition("_")[2]
    return last if any(last in kind for kind in _KINDS) else ""


def factors_for(name: str) -> dict[str, float]:
    """Map each unit that a column may come in to what to multiply by."""
    own = unit_of(name)
    return {unit: size / kind[own] for kind in _KINDS if own in kind for unit, size in kind.items()}
