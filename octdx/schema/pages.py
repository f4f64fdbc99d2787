"""What a page can show. Conditions and tables say what; `octdx.report` draws it. All text is shown as text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np


class Gauge(NamedTuple):
    """A table cell with a bar, and perhaps a mark on it. Places run from 0 to 1."""

    text: str
    low: float
    high: float
    mark: float | None = None
    tone: str = "plain"  # or "muted", "normal", "borderline", "abnormal", "high"


class Axis(NamedTuple):
    title: str
    ticks: Mapping[float, str] | None = None  # by default, round numbers that span the data


class Line(NamedTuple):
    name: str
    x: np.ndarray
    y: np.ndarray  # NaN breaks it
    tone: str | None = None  # by default, the next colour
    dotted: bool = False  # with a dot on each point


class Band(NamedTuple):
    name: str
    x: np.ndarray
    low: np.ndarray
    high: np.ndarray
    tone: str


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line]
    bands: Sequence[Band] = ()


class Grid(NamedTuple):
    heads: Sequence[str]
    rows: Sequence[Sequence[str | Gauge]]
    title: str = ""


class Explanation(NamedTuple):
    text: str
    parts: Sequence[Chart | Grid] = ()


class Section(NamedTuple):
    title: str
    text: str
    parts: Sequence[Chart | Grid] = ()
