"""The units that a file may use in place of the one in a column's name."""

import math

_KINDS = (
    {"um": 1, "mm": 1e3, "cm": 1e4, "m": 1e6},
    {"um2": 1, "mm2": 1e6},
    {"mm3": 1, "cm3": 1e3, "ml": 1e3},
    {"deg": 1, "rad": 180 / math.pi},
    {"days": 1, "months": 365.25 / 12, "years": 365.25},
)


def unit_of(name: str) -> str:
    """Empty for a column whose name gives none."""
    last = "years" if name == "age" else name.rpartition("_")[2]
    return last if any(last in kind for kind in _KINDS) else ""


def factors_for(name: str) -> dict[str, float]:
    """For each unit that a column may come in, what to multiply by."""
    own = unit_of(name)
    return {unit: size / kind[own] for kind in _KINDS if own in kind for unit, size in kind.items()}
