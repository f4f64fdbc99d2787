"""Flag rates by stratum: of results and of people, crude and standardised.

Nobody is in two partitions, so each partition is summed alone and the sums are added up. For the intervals, the sums
include the products of each person's numbers of results and of flags.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from octdx.stats.intervals import sandwich_variance, wilson_interval

_PRODUCTS = ("flags_by_flags", "flags_by_results", "results_by_results")


class Cell(NamedTuple):
    """One age group of a standard population: from `low` years up to but without `high`."""

    low: float
    high: float
    sex: str | None  # None for both
    population: float


def cell_of(standard: Sequence[Cell]) -> pl.Expr:
    """Give the position of the cell that holds a result's age and sex, or null."""

    def holds(cell: Cell) -> pl.Expr:
        has_age = pl.col("age").is_between(cell.low, cell.high, closed="left")
        return has_age & (pl.col("sex") == cell.sex) if cell.sex else has_age

    return pl.coalesce(pl.when(holds(cell)).then(pl.lit(at, pl.Int16)) for at, cell in enumerate(standard))


def sum_flags(results: pl.DataFrame) -> pl.DataFrame:
    """Sum results, which have `stratum`, `person` and `flagged`, for the crude rates."""
    flags, count = pl.col("flags"), pl.col("results")
    return (
        _by_person(results, "stratum")
        .group_by("stratum")
        .agg(
            n=count.sum(),
            n_people=pl.len().cast(pl.Int64),
            n_flagged=flags.sum(),
            n_people_flagged=(flags > 0).sum().cast(pl.Int64),
            flags_by_flags=(flags * flags).sum(),
            flags_by_results=(flags * count).sum(),
            results_by_results=(count * count).sum(),
        )
    )


def sum_flags_by_cell(results: pl.DataFrame) -> pl.DataFrame:
    """Sum results, which also have a `cell`, for a standardised rate. One person can be in several cells."""
    by_person = _by_person(results.drop_nulls("cell"), "stratum", "cell").with_columns(
        is_first_cell=pl.struct("stratum", "person").is_first_distinct()
    )
    flags, count, is_same_cell = pl.col("flags"), pl.col("results"), pl.col("cell") == pl.col("cell_other")
    return (
        by_person.join(by_person, on=["stratum", "person"], suffix="_other")
        .group_by("stratum", "cell", "cell_other")
        .agg(
            n=count.filter(is_same_cell).sum(),
            n_people=(is_same_cell & pl.col("is_first_cell")).sum().cast(pl.Int64),
            n_flagged=flags.filter(is_same_cell).sum(),
            flags_by_flags=(flags * pl.col("flags_other")).sum(),
            flags_by_results=(flags * pl.col("results_other")).sum(),
            results_by_results=(count * pl.col("results_other")).sum(),
        )
    )


def as_people(results: pl.DataFrame) -> pl.DataFrame:
    """Keep one row for each person in a stratum: flagged if any result is, and in the cell of the latest."""
    return results.group_by("stratum", "person", maintain_order=True).agg(
        pl.col("flagged").any(), pl.col("cell").last()
    )


def crude_rates(sums: Mapping[str, int]) -> dict[str, float]:
    """Compute a stratum's two crude rates from its row of `sum_flags`."""
    products = (np.array([[sums[name]]]) for name in _PRODUCTS)
    of_results = _weighted_rate(
        np.ones(1), np.array([sums["n"]]), np.array([sums["n_flagged"]]), sums["n_people"], *products
    )
    share = sums["n_people_flagged"] / sums["n_people"]
    of_people = (share, *wilson_interval(share, sums["n_people"]))
    return _named("flagged_rate", of_results) | _named("people_flagged_rate", of_people)


def standardised_rate(name: str, sums: pl.DataFrame, standard: Sequence[Cell]) -> dict[str, float]:
    """Standardise a stratum's rate directly, from its rows of `sum_flags_by_cell`.

    There is none if a cell is empty, because leaving the cell out would be another standard.
    """

    def by_cells(column: str) -> np.ndarray:
        matrix = np.zeros((len(standard), len(standard)))
        matrix[sums["cell"].to_numpy(), sums["cell_other"].to_numpy()] = sums[column].to_numpy()
        return matrix

    results, flags = by_cells("n").diagonal(), by_cells("n_flagged").diagonal()
    if not results.all():
        return {}
    sizes = np.array([cell.population for cell in standard], float)
    people = int(sums["n_people"].sum())
    return _named(name, _weighted_rate(sizes / sizes.sum(), results, flags, people, *map(by_cells, _PRODUCTS)))


def _by_person(results: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Count each person's results and flags within each group. The results must be in the order of `person`."""
    # After a stable sort these rows are adjacent, and running totals take a third of the time of a group_by.
    rows = results.select(*keys, "person", "flagged").sort(keys, maintain_order=True)
    is_last = pl.any_horizontal(pl.col(*keys, "person").ne_missing(pl.col(*keys, "person").shift(-1)))
    running = rows.with_row_index("results", offset=1).with_columns(flags=pl.col("flagged").fill_null(False).cum_sum())
    totals = pl.col("results", "flags").cast(pl.Int64)
    return running.filter(is_last).with_columns(totals - totals.shift(fill_value=0))


def _weighted_rate(
    shares: np.ndarray, results: np.ndarray, flags: np.ndarray, people: int, *products: np.ndarray
) -> tuple[float, float, float]:
    """Average the cells' rates with these shares, and give the interval.

    The interval is Wilson's, at the sample size that independent results of the same variance would have.
    """
    flags_by_flags, flags_by_results, results_by_results = products
    rate = float(shares @ (flags / results))
    # A person's share of the error is the sum, over the cells, of weight × flags - expected × results.
    weight = shares / results
    expected = weight * flags / results
    scale = weight @ flags_by_flags @ weight
    squares = scale - 2 * weight @ flags_by_results @ expected + expected @ results_by_results @ expected
    share = min(1.0, rate)
    if squares > 1e-12 * scale and (variance := sandwich_variance(squares, people)):
        size = min(1 / (weight**2 @ results), share * (1 - share) / variance)
    else:  # where the data shows no spread, assume the worst: that a person's results always agree
        size = 1 / (weight @ results_by_results @ weight)
    return rate, *wilson_interval(share, float(size))


def _named(name: str, rate: tuple[float, float, float]) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), rate, strict=True))
