"""Whether labels went mostly to the flagged, which makes a test look more sensitive and less specific than it is."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

WIDEST_RATIO = 1.2  # at which a sensitivity of 65% already reads as 69%
BEYOND_CHANCE_Z = 2.5
COUNTS = ("n_cases", "n_controls")
REASON = (
    "Flagged and unflagged results were not labelled equally often, here or at one of the sites. That biases the "
    "figures that are null. Label a random sample of both."
)


class Verification(NamedTuple):
    flagged: int
    flagged_labelled: int
    unflagged: int
    unflagged_labelled: int

    @classmethod
    def of(cls, flags: np.ndarray, is_labelled: np.ndarray) -> Verification:
        flagged, both, labelled = (int(np.count_nonzero(each)) for each in (flags, flags & is_labelled, is_labelled))
        return cls(flagged, both, len(flags) - flagged, labelled - both)

    @property
    def shares(self) -> tuple[float, float]:
        """The shares that have a label, among the flagged and among the unflagged."""
        return (
            self.flagged_labelled / self.flagged if self.flagged else math.nan,
            self.unflagged_labelled / self.unflagged if self.unflagged else math.nan,
        )

    def is_biased(self, whole_is_biased: bool = False) -> bool:
        """Tell whether the shares differ much. In a small stratum that may be chance, unless the cohort's do too."""
        one, other = self.shares
        if not (one > WIDEST_RATIO * other or other > WIDEST_RATIO * one):
            return False
        pooled = (self.flagged_labelled + self.unflagged_labelled) / (self.flagged + self.unflagged)
        error = math.sqrt(pooled * (1 - pooled) * (1 / self.flagged + 1 / self.unflagged))
        return whole_is_biased or abs(one - other) > BEYOND_CHANCE_Z * error


def unbiased_figures(parts: Iterable[pl.DataFrame]) -> tuple[str, ...]:
    """Name the model's figures that hold where labels followed its flags. Each person's results are in one part.

    PPV and NPV are shares within the flagged and within the rest. But it is people who are examined, and so the
    labelled among the rest may be mostly the fellow eyes of flagged ones, which have more disease.
    """
    counts = np.zeros(len(Verification._fields), int)
    for results in parts:
        marked = results.with_columns(has_flag=pl.col("flagged").any().over("person"))
        rest = marked.filter("is_held_out", ~pl.col("flagged"))
        counts += Verification.of(rest["has_flag"].to_numpy(), rest["is_labelled"].to_numpy())
    return ("ppv",) if Verification(*counts).is_biased() else ("ppv", "npv")
