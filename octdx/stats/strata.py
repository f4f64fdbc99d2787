"""Divides results into strata."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import ConfigurationError
from octdx.schema import stratifiers as by
from octdx.schema.stratifiers import Stratifier
from octdx.stats.ranks import count_below, rows_by_code

MISSING, NOT_A_NUMBER, CROSS = "missing", "not a number", " × "
MOST_STRATA = 10_000
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"

LoadColumn = Callable[[str], pa.ChunkedArray]


class Label(NamedTuple):
    name: str
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True)
class Stratum:
    label: Label
    order: int
    rows: np.ndarray  # ascending positions


def divide(stratifier: Stratifier, load: LoadColumn, results: int) -> Iterator[Stratum]:
    """The strata that hold any row, in order. `all` is there even when it is empty.

    Only the first `results` rows set percentiles. Any others are just placed among them.
    """
    match stratifier:
        case by.Everyone():
            yield Stratum(Label("all"), 1, np.arange(len(load(stratifier.column))))
        case by.TopDeciles():
            edges = decile_edges((values := load(stratifier.column).to_numpy())[:results])
            for tenths in (1, 2, 3):
                if len(rows := np.flatnonzero(values > edges[10 - tenths])):
                    yield Stratum(Label(f"top{10 * tenths}", edges[10 - tenths], edges[10]), tenths, rows)
        case _:
            codes, labels = _classify(stratifier, load, results)
            for order, (label, rows) in enumerate(zip(labels, rows_by_code(codes, len(labels)), strict=True), start=1):
                if len(rows):
                    yield Stratum(label, order, rows)


def quantile_edges(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """NaN when no value is known."""
    known = np.sort(values)[: np.count_nonzero(~np.isnan(values))]  # quicker than quantile's own selections
    if not len(known):
        return np.full(len(shares), np.nan)
    parts, wholes = np.modf(shares * (len(known) - 1))
    return np.array([np.quantile(known[at : at + 2], part) for at, part in zip(wholes.astype(int), parts, strict=True)])


def decile_edges(values: np.ndarray) -> np.ndarray:
    """The least value, the nine edges and the greatest value."""
    return quantile_edges(values, np.arange(11) / 10)


def decile_of(values: np.ndarray, edges: np.ndarray) -> pa.Array:
    """1 + the number of inner edges strictly below each value. Null without a value, or without edges."""
    return pa.array(1 + count_below(edges[1:-1], values).astype(np.int32), mask=np.isnan(values) | np.isnan(edges[0]))


def decade_of(values: np.ndarray) -> pa.Array:
    tens = pa.array(np.nan_to_num(np.floor(values / 10)).astype(np.int32), mask=np.isnan(values))
    return pa.array(_decade(ten).name for ten in range((pc.max(tens).as_py() or 0) + 1)).take(tens)


def _decade(ten: int) -> Label:
    return Label(f"{10 * ten}-{10 * ten + 9}", 10 * ten, 10 * ten + 10)


def _classify(stratifier: Stratifier, load: LoadColumn, results: int) -> tuple[np.ndarray, list[Label]]:
    """Each row's place among the labels, of which the last is for rows without a value."""
    if isinstance(stratifier, by.Crossed):
        return _crossed(stratifier, [_classify(part, load, results) for part in stratifier.parts])
    column = load(stratifier.column)
    match stratifier:
        case by.Deciles():
            edges = decile_edges((values := column.to_numpy())[:results])
            codes = pc.subtract(decile_of(values, edges), 1)
            labels = [Label(str(code + 1), edges[code], edges[code + 1]) for code in range(10)]
        case by.Decades():
            codes = pc.floor(pc.divide(column, 10)).cast(pa.int32())
            labels = [_decade(ten) for ten in range((pc.max(codes).as_py() or 0) + 1)]
        case by.Months():
            days = pc.unique(column).drop_null()
            months, of_day = np.unique(days.to_numpy(zero_copy_only=False).astype("M8[M]"), return_inverse=True)
            codes, labels = pa.array(of_day).take(pc.index_in(column, days)), [Label(str(each)) for each in months]
        case by.Edges() | by.Percentiles():
            codes, labels = _bands(stratifier, column, results)
        case _:
            found = pc.unique(column).drop_null().sort()
            _check_count(stratifier, len(found))
            # A category that is itself called "missing" joins the results without a value.
            found = found.filter(pc.not_equal(found.cast(pa.string()), MISSING))
            codes, labels = pc.index_in(column, found), list(map(Label, found.cast(pa.string()).to_pylist()))
    return np.asarray(codes.fill_null(len(labels))), [*labels, Label(MISSING)]


def _bands(
    stratifier: by.Edges | by.Percentiles, column: pa.ChunkedArray, results: int
) -> tuple[pa.Array, list[Label]]:
    values, missing = _numbers(column, stratifier.decimal), _is_missing(column)
    if isinstance(stratifier, by.Edges):
        edges = stratifier.edges
        codes = count_below(np.nextafter(np.array(edges, float), -np.inf), values)  # a value on an edge is above it
        inner = (Label(f"{low:.12g} to {high:.12g}", low, high) for low, high in pairwise(edges))
        labels = [
            Label(f"under {edges[0]:.12g}", None, edges[0]),
            *inner,
            Label(f"{edges[-1]:.12g} or more", edges[-1]),
        ]
    else:
        shares = np.array([0, *stratifier.percentiles, 100])
        found = quantile_edges(values[:results], shares / 100)
        codes = count_below(found[1:-1], values)
        missing = missing | (np.isnan(found[0]) & ~np.isnan(values))  # no result has set the percentiles
        labels = [Label(f"p{shares[at]:g} to p{shares[at + 1]:g}", *found[at : at + 2]) for at in range(len(found) - 1)]
    codes[np.isnan(values)] = len(labels)
    return pa.array(codes, mask=missing), [*labels, Label(NOT_A_NUMBER)]


def _is_missing(column: pa.ChunkedArray) -> np.ndarray:
    if column.type == pa.string():
        return np.asarray(pc.is_in(pc.utf8_lower(column), pa.array([None, "na", "n/a", "nan", "null"])))
    return np.asarray(column.is_null(nan_is_null=True))


def _numbers(column: pa.ChunkedArray, decimal: str) -> np.ndarray:
    """NaN where a text is no number."""
    if column.type == pa.string():
        if decimal == ",":
            column = pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".")
        column = pc.if_else(pc.match_substring_regex(column, _NUMBER), column, None)
    values = column.cast(pa.float64()).to_numpy()
    return np.where(np.isinf(values), np.nan, values)


def _crossed(stratifier: Stratifier, parts: Sequence[tuple[np.ndarray, list[Label]]]) -> tuple[np.ndarray, list[Label]]:
    shape = [len(labels) for _, labels in parts]
    found, codes = np.unique(np.ravel_multi_index([codes for codes, _ in parts], shape), return_inverse=True)
    _check_count(stratifier, len(found))
    names = (
        [labels[at].name for at in places]
        for (_, labels), places in zip(parts, np.unravel_index(found, shape), strict=True)
    )
    return codes, [Label(CROSS.join(each)) for each in zip(*names, strict=True)]


def _check_count(stratifier: Stratifier, count: int) -> None:
    if count > MOST_STRATA:
        raise ConfigurationError(
            f"Stratifier {stratifier.name} would have over {MOST_STRATA:,} strata. If its column holds numbers, "
            "give it `edges` or `percentiles`. Otherwise take it out of `strata`."
        )
