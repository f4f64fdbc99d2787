"""Puts a study's names and figures as a journal prints them."""

from collections.abc import Iterable

from octdx.operations.study.accuracy import COMPARED
from octdx.stats.statistics import Row

NONE = "–"
VARIANTS = {"raw": "Raw", "compensated": "Compensated", "model": "Model", COMPARED: "Compared model"}
MEASURES = {"auroc": "AUROC", "ppv": "PPV", "npv": "NPV"}
_UNITS = {"um": "µm", "mm": "mm", "mm2": "mm²", "deg": "degrees", "d": "D"}
_CAPITALS = {"rnfl", "gcipl", "t", "ts", "ns", "n", "ni", "ti", "s", "i"}
_WORDS = {"g": "global"}
_REASONS = {"held": "in a held file", "no_label": "no label", "in_training": "in training, with no out-of-fold score"}


def name_and_unit(column: str) -> tuple[str, str]:
    """Turn a column's name into words, such as ("Axial length", "mm")."""
    words = column.replace("disc_fovea", "disc–fovea").split("_")
    unit = "years" if column == "age" else _UNITS[words.pop()] if len(words) > 1 and words[-1] in _UNITS else ""
    text = " ".join(word.upper() if word in _CAPITALS else _WORDS.get(word, word) for word in words)
    return text[:1].upper() + text[1:], unit


def title_of(column: str) -> str:
    return ", ".join(filter(None, name_and_unit(column)))


def in_words(text: str, columns: Iterable[str]) -> str:
    """Replace the names of these columns in a sentence."""
    for column in sorted(columns, key=len, reverse=True):
        name = name_and_unit(column)[0]
        text = text.replace(column, name if name[:2].isupper() else name.lower())
    return text


def slope_title(covariate: str) -> str:
    name, unit = name_and_unit(covariate)
    return "Women against men" if covariate == "sex" else f"{name}, per {unit.removesuffix('s') or 'unit'}"


def reason_text(reason: str) -> str:
    return _REASONS.get(reason, reason.replace("_", " "))


def number(value: float | None, style: str = ",.0f") -> str:
    """Write a figure with a true minus sign. A percentage has no mark, since its heading says so."""
    return NONE if value is None else f"{value:z{style}}".replace("-", "−").removesuffix("%")


def with_interval(row: Row, name: str, style: str) -> str:
    value, low, high = (number(row[name + end], style) for end in ("", "_low", "_high"))
    return value if low == NONE else f"{value} ({low} to {high})"


def p_text(p_value: float | None) -> str:
    return "" if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
