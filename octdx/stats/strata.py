"""Divides a cohort's results into strata."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.schema import stratifiers as by
from octdx.schema.columns import AGE, MISSING_WORDS
from octdx.schema.stratifiers import Stratifier

MISSING, NOT_A_NUMBER, CROSS = "missing", "not a number", " × "
MOST_STRATA = 10_000
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"

LoadColumn = Callable[[str], pa.ChunkedArray]
ReadResults = Callable[[Sequence[str]], Iterable[pl.DataFrame]]  # gives some columns, one partition at a time


class Label(NamedTuple):
    name: str
    lower: float | None = None
    upper: float | None = None


class Grouping(NamedTuple):
    """Strata that do not overlap, with the edges or categories of one cohort."""

    labels: list[Label]
    stratum: pl.Expr  # a row's position among the labels; null if it is in none
    first_order: int = 1  # the `stratum_order` of the first label


class StratumRows(NamedTuple):
    label: Label
    order: int
    rows: np.ndarray  # ascending positions


def find_groupings(stratifier: Stratifier, read: ReadResults, others: pl.DataFrame) -> list[Grouping]:
    """Work out a stratifier's strata for one cohort. Strata that overlap get a grouping each.

    Only the results set percentiles. The `others`, such as ungradable scans, are just placed among them.
    """
    cohort = _CohortColumns(read, others)
    if not isinstance(stratifier, by.TopDeciles):
        return [_grouping(stratifier, cohort)]
    value = _number(stratifier.column)
    edges = decile_edges(cohort.values(value))
    return [
        Grouping([Label(f"top{10 * tenths}", edge, edges[10])], pl.when(value > edge).then(0), first_order=tenths)
        for tenths, edge in enumerate(edges[[9, 8, 7]], start=1)
    ]


def divide(stratifier: Stratifier, load: LoadColumn, results: int) -> Iterator[StratumRows]:
    """List the strata that hold any of some rows in memory. Only the first `results` rows set percentiles."""
    rows = pl.DataFrame({name: pl.Series(load(name)) for name in stratifier.columns})
    for labels, stratum, first_order in find_groupings(stratifier, lambda _: [rows[:results]], rows[results:]):
        strata = rows.select(stratum.fill_null(-1)).to_series().to_numpy()
        for number, label in enumerate(labels):
            if len(own := np.flatnonzero(strata == number)):
                yield StratumRows(label, first_order + number, own)


def quantile_edges(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Compute exact quantiles, as `numpy.quantile` does. They are NaN when no value is known."""
    known = np.sort(values)[: np.count_nonzero(~np.isnan(values))]  # quicker than quantile's own selections
    if not len(known):
        return np.full(len(shares), np.nan)
    parts, wholes = np.modf(shares * (len(known) - 1))
    return np.array([np.quantile(known[at : at + 2], part) for at, part in zip(wholes.astype(int), parts, strict=True)])


def decile_edges(values: np.ndarray) -> np.ndarray:
    """Compute the least value, the nine edges and the greatest value."""
    return quantile_edges(values, np.arange(11) / 10)


def decile_of(column: str, edges: np.ndarray) -> pl.Expr:
    """Give 1 + the number of inner edges strictly below each value. Null without a value, or without edges."""
    return 1 + _count_edges(edges[1:-1], _number(column))


def decade_of(age: pl.Expr) -> pl.Expr:
    """Name each age's band of ten years, such as 60-69."""
    return _tens(age).replace_strict(
        {tens: _decade(tens).name for tens in range(int(AGE.high) // 10 + 1)}, default=None
    )


def _decade(tens: int) -> Label:
    return Label(f"{10 * tens}-{10 * tens + 9}", 10 * tens, 10 * tens + 10)


class _CohortColumns(NamedTuple):
    read: ReadResults
    others: pl.DataFrame

    def values(self, value: pl.Expr) -> np.ndarray:
        """Evaluate a number for every result."""
        return np.concatenate([part.select(value).to_series().to_numpy() for part in self._parts(value)])

    def distinct(self, value: pl.Expr, stratifier: Stratifier) -> pl.Series:
        """Find the values that any row has, in order."""
        found = self.others.clear().select(value).to_series()
        for part in chain(self._parts(value), [self.others]):
            found = pl.concat([found, part.select(value.drop_nulls().unique()).to_series()]).unique()
            if len(found) > MOST_STRATA:
                raise ConfigurationError(
                    f"Stratifier {stratifier.name} would have over {MOST_STRATA:,} strata. If its column holds "
                    "numbers, give it `edges` or `percentiles`. Otherwise take it out of `strata`."
                )
        return found.sort()

    def _parts(self, value: pl.Expr) -> Iterable[pl.DataFrame]:
        return self.read(value.meta.root_names())


def _grouping(stratifier: Stratifier, cohort: _CohortColumns) -> Grouping:
    column = pl.col(stratifier.column)
    match stratifier:
        case by.Everyone():
            return Grouping([Label("all")], pl.repeat(0, pl.len()))
        case by.Crossed():
            return _crossed(stratifier, cohort)
        case by.Edges() | by.Percentiles():
            labels, stratum = _bands(stratifier, cohort)
        case by.Deciles():
            edges = decile_edges(cohort.values(_number(stratifier.column)))
            labels = [Label(str(decile), edges[decile - 1], edges[decile]) for decile in range(1, 11)]
            stratum = decile_of(stratifier.column, edges) - 1
        case by.Decades():
            stratum = _tens(column)
            labels = list(map(_decade, range(max(cohort.distinct(stratum, stratifier), default=0) + 1)))
        case by.Months():
            first_days = cohort.distinct(column.unique().dt.month_start(), stratifier)
            labels = list(map(Label, first_days.dt.strftime("%Y-%m")))
            stratum = _count_edges(first_days.cast(pl.Int32).to_numpy()[1:] - 1, column.cast(pl.Int32))
        case _:
            found = cohort.distinct(column, stratifier)
            # A category that is itself called "missing" joins the rows without a value.
            found = found.filter(found.cast(pl.String) != MISSING)
            labels, stratum = list(map(Label, found.cast(pl.String))), _position(column, found)
    return Grouping([*labels, Label(MISSING)], stratum.fill_null(len(labels)))


def _bands(stratifier: by.Edges | by.Percentiles, cohort: _CohortColumns) -> tuple[list[Label], pl.Expr]:
    column = pl.col(stratifier.column)
    if cohort.others.schema[stratifier.column] == pl.String:
        is_missing = column.is_null() | column.str.to_lowercase().is_in(MISSING_WORDS)
        if stratifier.decimal == ",":
            column = column.str.replace_many([".", ","], ["?", "."])
        value = pl.when(column.str.contains(_NUMBER)).then(column).cast(pl.Float64, strict=False)
    else:
        value = _number(stratifier.column)
        is_missing = value.is_null()
    value = pl.when(value.is_finite()).then(value)

    if isinstance(stratifier, by.Edges):
        edges = stratifier.edges
        labels = [
            Label(f"under {edges[0]:.12g}", None, edges[0]),
            *(Label(f"{low:.12g} to {high:.12g}", low, high) for low, high in pairwise(edges)),
            Label(f"{edges[-1]:.12g} or more", edges[-1]),
        ]
        band = _count_edges(np.nextafter(np.array(edges, float), -np.inf), value)  # a value on an edge is above it
    else:
        shares = np.array([0, *stratifier.percentiles, 100])
        found = quantile_edges(cohort.values(value), shares / 100)
        labels = [Label(f"p{shares[at]:g} to p{shares[at + 1]:g}", *found[at : at + 2]) for at in range(len(found) - 1)]
        band = _count_edges(found[1:-1], value)
    return [*labels, Label(NOT_A_NUMBER)], pl.when(value.is_null() & ~is_missing).then(len(labels)).otherwise(band)


def _crossed(stratifier: by.Crossed, cohort: _CohortColumns) -> Grouping:
    parts = [_grouping(part, cohort) for part in stratifier.parts]
    combination = pl.lit(0, pl.Int64)
    for part in parts:
        combination = combination * len(part.labels) + part.stratum.cast(pl.Int64)
    found = cohort.distinct(combination, stratifier)
    positions = np.unravel_index(found.to_numpy(), [len(part.labels) for part in parts])
    names = ([part.labels[at].name for at in own] for part, own in zip(parts, positions, strict=True))
    return Grouping([Label(CROSS.join(each)) for each in zip(*names, strict=True)], _position(combination, found))


def _number(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Float64).fill_nan(None)


def _tens(value: pl.Expr) -> pl.Expr:
    return (value.fill_nan(None) / 10).floor().cast(pl.Int32)


def _count_edges(edges: np.ndarray, value: pl.Expr) -> pl.Expr:
    """Count the ascending edges that lie strictly below each value."""
    is_known = value.is_not_null() & (not np.isnan(edges).any())
    return pl.when(is_known).then(pl.lit(pl.Series(edges)).search_sorted(value, side="left").cast(pl.Int32))


def _position(value: pl.Expr, among: pl.Series) -> pl.Expr:
    return value.replace_strict(among, pl.int_range(len(among), eager=True), default=None, return_dtype=pl.Int32)
