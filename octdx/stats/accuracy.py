"""A cohort's performance, without what would flatter it: its training scans, and labels that follow the flags."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from octdx.stats import verification
from octdx.stats.performance import auroc_and_influence, performance, rank_among_cases, roc_curve
from octdx.stats.rates import renumbered
from octdx.stats.statistics import Curve, Row
from octdx.stats.verification import Verification

MOST_FROM_BIASED_SITES = 0.1  # of a stratum's labels
FEWEST_FOR_A_CURVE = 20  # cases, and controls


class Variant(NamedTuple):
    scores: np.ndarray
    flags: np.ndarray | None  # None without a threshold


class Labelled:
    """`person` ascends. Of the `variants`, it is `model` whose flags decide who is examined."""

    def __init__(
        self,
        labels: pa.ChunkedArray,
        in_training: pa.ChunkedArray,
        person: np.ndarray,
        variants: Mapping[str, Variant],
        sites: Iterable[np.ndarray],
    ) -> None:
        self._is_labelled, self._is_case = labels.is_valid().to_numpy(), labels.fill_null(0).to_numpy() > 0
        self._is_new, self._knows_training = ~in_training.fill_null(False).to_numpy(), not in_training.null_count
        self._person, self._variants = person, variants
        self._ranks = {name: rank_among_cases(each.scores, self._is_case) for name, each in variants.items()}
        self._is_biased = self._verify(np.flatnonzero(self._is_new)).is_biased()
        self._at_biased_site = np.zeros(len(person), bool)
        for rows in sites:
            self._at_biased_site[rows] = self._testable(rows)[1].is_biased()

    def figures(self, rows: np.ndarray) -> Iterator[Row]:
        """Rows of the `performance` table for one stratum; none if it has no label."""
        if not (labelled := int(self._is_labelled[rows].sum())):
            return
        rows, verified = self._testable(rows)
        shared: Row = dict(zip(("labelled_share_flagged", "labelled_share_unflagged"), verified.shares, strict=True))
        if self._knows_training:
            shared["n_training"] = labelled - len(rows)
        is_biased = self._biases(rows, verified)
        cases, people = self._is_case[rows], renumbered(self._person[rows])
        for name, (_, flags) in self._variants.items():
            found: Row = performance(cases, self._ranks[name][rows], None if flags is None else flags[rows], people)
            if is_biased:
                sound = (*verification.COUNTS, *(verification.UNBIASED if name == "model" else ()))
                found = {key: found[key] for key in sound if key in found} | {"caveat": verification.REASON}
            yield {"variant": name, **shared, **found}

    def curves(self, name: str, rows: np.ndarray) -> Iterator[Curve]:
        rows, verified = self._testable(rows)
        cases = self._is_case[rows]
        if min(cases.sum(), (~cases).sum()) >= FEWEST_FOR_A_CURVE and not self._biases(rows, verified):
            for variant, ranks in self._ranks.items():
                yield Curve(variant, name, auroc_and_influence(cases, ranks[rows])[0], roc_curve(cases, ranks[rows]))

    def _biases(self, rows: np.ndarray, verified: Verification) -> bool:
        """Other sites' labels can dilute one site's bias in the shares, and leave it in the figures."""
        return verified.is_biased(self._is_biased) or self._at_biased_site[rows].sum() > MOST_FROM_BIASED_SITES * len(
            rows
        )

    def _testable(self, rows: np.ndarray) -> tuple[np.ndarray, Verification]:
        rows = rows[self._is_new[rows]]
        return rows[self._is_labelled[rows]], self._verify(rows)

    def _verify(self, rows: np.ndarray) -> Verification:
        flags = self._variants["model"].flags
        return Verification(0, 0, 0, 0) if flags is None else Verification.of(flags[rows], self._is_labelled[rows])
