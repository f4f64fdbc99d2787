"""Shows one result's features beside the training controls'."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from octdx.schema.pages import Explanation, Gauge, Grid
from octdx.stats.disclosure import disclose
from octdx.stats.reference import Reference

_REACH_SD = 6  # to each side of a gauge's middle


def features_against_controls(reference: Reference, result: Mapping[str, Any]) -> Explanation:
    centred = reference.centred({name: _number(name, result[name]) for name in reference.covariates})
    rows = []
    for name, held in reference.measurements.items():
        if (value := result[name]) is None:
            continue
        expected = reference.expected(name, centred).item()
        _, fifth, median, top, _ = centiles = expected + np.array(held["centiles"])
        low, high, mark = (0.5 + (np.array([fifth, top, value]) - median) / held["sd"] / (2 * _REACH_SD)).clip(0, 1)
        words = ("below the 1st", "1st to 5th", "within", "within", "95th to 99th", "above the 99th")
        place = Gauge(words[np.searchsorted(centiles, value)], low, high, mark, "normal")
        rows.append(
            (name, f"{value:.4g}", place, f"{fifth:.4g} to {top:.4g}", f"{(value - expected) / held['sd']:+.1f}")
        )
    alike = f", at this person's {' and '.join(reference.covariates)}" * bool(reference.covariates)
    return Explanation(
        f"The model's features, against its {disclose(reference.people)} training controls{alike}. "
        "The green bar is their 5th to 95th centile.",
        [Grid(("feature", "value", "centile", "controls", "SDs from their mean"), rows)],
    )


def _number(name: str, value: Any) -> np.ndarray:
    return np.array(np.nan if value is None else value == "F" if name == "sex" else value, float)
