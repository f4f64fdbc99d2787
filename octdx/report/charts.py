"""Places a chart's lines, bands and ticks, in percent of its frame.

The page's SVG stretches to any width while its text keeps its size, and costs no second of importing and drawing.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from octdx.schema.pages import Axis, Chart

COLOURS = tuple(f"colour{number}" for number in range(8))  # in page.css


class Scale(NamedTuple):
    low: float
    high: float
    ticks: Mapping[float, str]

    @classmethod
    def of(cls, axis: Axis, data: Sequence[np.ndarray]) -> Scale:
        values = np.concatenate([*data, list(axis.ticks or ())])
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        if low == high:
            low, high = low - 1, high + 1
        if axis.ticks:
            return cls(low, high, axis.ticks)
        power = 10 ** math.floor(math.log10((high - low) / 5))
        step = next(power * each for each in (1, 2, 5, 10) if (high - low) / (power * each) <= 6)
        ticks = {step * at: f"{step * at:.6g}" for at in range(math.floor(low / step), math.ceil(high / step) + 1)}
        return cls(min(ticks), max(ticks), ticks)

    def place(self, values: Any) -> Any:
        return np.round(100 * (values - self.low) / (self.high - self.low), 2)


def lay_out(chart: Chart) -> dict[str, Any]:
    edges = [edge for band in chart.bands for edge in (band.low, band.high)]
    x = Scale.of(chart.x, [each.x for each in chart.lines] + [each.x for each in chart.bands])
    y = Scale.of(chart.y, [*(line.y for line in chart.lines), *edges])

    def runs(xs: np.ndarray, *ys: np.ndarray) -> list[list[list[str]]]:
        """Give each curve's points, in the stretches between its gaps."""
        known = np.flatnonzero(np.isfinite(ys).all(axis=0))
        return [
            [
                [f"{a},{b}" for a, b in zip(x.place(xs[run]), np.round(100 - y.place(each[run]), 2), strict=True)]
                for each in ys
            ]
            for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)
            if len(run)
        ]

    colours = cycle(COLOURS)
    bands = []
    for band in chart.bands:
        outlines = [[*low, *high[::-1]] for low, high in runs(band.x, band.low, band.high)]
        bands.append((band.name, band.tone, "".join(f"M{' '.join(outline)}Z" for outline in outlines)))
    lines = []
    for line in chart.lines:
        curves = [run for (run,) in runs(line.x, line.y)]
        dots = [f"M{point}h0" for run in curves for point in run] if line.dotted else []
        lines.append(
            (line.name, line.tone or next(colours), "".join(f"M{' '.join(run)}" for run in curves), "".join(dots))
        )
    return {
        "bands": bands,
        "lines": lines,
        "x_ticks": [(x.place(at), text) for at, text in x.ticks.items()],
        "y_ticks": [(round(100 - y.place(at), 2), text) for at, text in y.ticks.items()],
    }
