"""The sums behind each stratum's figures, added up one partition at a time."""

from collections.abc import Collection, Sequence
from functools import cached_property

import polars as pl

from octdx.stats.rates import Cell, as_people, crude_rates, standardised_rate, sum_flags, sum_flags_by_cell
from octdx.stats.statistics import Row
from octdx.stats.verification import Verification

_CELLS = ("stratum", "cell", "cell_other")


class StratumSums:
    """The sums of strata that do not overlap. `flag_columns` are the variants' flags that are set."""

    def __init__(self, flag_columns: Collection[str], standard: Sequence[Cell]) -> None:
        self._has_flags = "flagged" in flag_columns
        self._other_flags = {f"n_{name}": name for name in flag_columns if name != "flagged"}
        self._standard = standard if self._has_flags else ()
        self._sums = self._by_cell = self._people_by_cell = pl.DataFrame()

    def add(self, results: pl.DataFrame) -> None:
        """Add one partition's results.

        Each has its `stratum`, `person`, `score` and flags, whether it `is_labelled`, `is_held_out` and
        `is_out_of_fold`, and its `cell` if there is a standard population.
        """
        is_held_out, is_labelled, flagged = pl.col("is_held_out"), pl.col("is_labelled"), pl.col("flagged")
        counts = results.lazy().select(
            "stratum",
            total_score="score",
            **self._other_flags,
            n_labelled=is_labelled,
            n_training=is_labelled & ~is_held_out,
            n_out_of_fold=is_labelled & pl.col("is_out_of_fold"),
            # These four are the fields of a Verification.
            flagged=is_held_out & flagged,
            flagged_labelled=is_held_out & flagged & is_labelled,
            unflagged=is_held_out & ~flagged,
            unflagged_labelled=is_held_out & ~flagged & is_labelled,
        )
        own = sum_flags(results).join(counts.group_by("stratum").sum().collect(), on="stratum")
        self._sums = add_up(self._sums, own, "stratum")
        if self._standard:
            self._by_cell = add_up(self._by_cell, sum_flags_by_cell(results), *_CELLS)
            self._people_by_cell = add_up(self._people_by_cell, sum_flags_by_cell(as_people(results)), *_CELLS)

    @cached_property
    def by_stratum(self) -> dict[int, Row]:
        """The sums of each stratum that holds a result, once all partitions have been added."""
        return self._sums.rows_by_key("stratum", named=True, unique=True)

    def of(self, stratum: int) -> Row:
        return self.by_stratum.get(stratum) or dict.fromkeys(self._sums.columns, 0)

    def figures(self, stratum: int) -> Row:
        """Compute a stratum's figures for the `strata` table, without those that are undefined."""
        sums = self.of(stratum)
        counts = ["n", "n_people"]
        counts += ["n_flagged", "n_people_flagged"] if self._has_flags else []
        counts += self._other_flags
        figures = {name: sums[name] for name in counts}
        if not sums["n"]:
            return figures
        figures["mean_score"] = sums["total_score"] / sums["n"]
        if self._has_flags:
            figures |= crude_rates(sums)
        if self._standard:
            results, people = self._by_cell.filter(stratum=stratum), self._people_by_cell.filter(stratum=stratum)
            figures["n_standardised"] = int(results["n"].sum())
            figures |= standardised_rate("standardised_rate", results, self._standard)
            figures |= standardised_rate("people_standardised_rate", people, self._standard)
        return figures

    def verification(self, stratum: int) -> Verification:
        return Verification(*map(self.of(stratum).__getitem__, Verification._fields))


def add_up(total: pl.DataFrame, more: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Add one partition's sums to a running total, which starts as a frame without columns."""
    return pl.concat([total, more]).group_by(keys).sum() if total.width else more
