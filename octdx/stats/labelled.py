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
        self._is_biased = self._testable(np.arange(len(person)))[1].is_biased()
        self._at_biased_site = np.zeros(len(person), bool)
        for rows in sites:
            self._at_biased_site[rows] = self._testable(rows)[1].is_biased()

    def figures(self, rows: np.ndarray) -> Iterator[Row]:
        """Rows of the `performance` table for one stratum; none if it has no label."""
        if not (labelled := int(np.count_nonzero(self._is_labelled.take(rows)))):
            return
        rows, verified = self._testable(rows)
        shared: Row = dict(zip(("labelled_share_flagged", "labelled_share_unflagged"), verified.shares, strict=True))
        if self._knows_training:
            shared["n_training"] = labelled - len(rows)
        is_biased = self._biases(rows, verified)
        cases, people = self._is_case.take(rows), renumbered(self._person.take(rows))
        for name, (_, flags) in self._variants.items():
            own_flags = None if flags is None else flags.take(rows)
            found: Row = performance(cases, self._ranks[name].take(rows), own_flags, people)
            if is_biased:
                sound = (*verification.COUNTS, *(verification.UNBIASED if name == "model" else ()))
                found = {key: found[key] for key in sound if key in found} | {"caveat": verification.REASON}
            yield {"variant": name, **shared, **found}

    def curves(self, name: str, rows: np.ndarray) -> Iterator[Curve]:
        rows, verified = self._testable(rows)
        cases = self._is_case[rows]
        if min(cases.sum(), (~cases).sum()) >= FEWEST_FOR_A_CURVE and not self._biases(rows, verified):
            for variant, all_ranks in self._ranks.items():
                ranks = all_ranks.take(rows)
                yield Curve(variant, name, auroc_and_influence(cases, ranks)[0], roc_curve(cases, ranks))

    def _biases(self, rows: np.ndarray, verified: Verification) -> bool:
        """Other sites' labels can dilute one site's bias in the shares, and leave it in the figures."""
        from_biased_sites = int(np.count_nonzero(self._at_biased_site.take(rows)))
        return verified.is_biased(self._is_biased) or from_biased_sites > MOST_FROM_BIASED_SITES * len(rows)

    def _testable(self, rows: np.ndarray) -> tuple[np.ndarray, Verification]:
        rows = _where(rows, self._is_new.take(rows))
        is_labelled, flags = self._is_labelled.take(rows), self._variants["model"].flags
        verified = Verification(0, 0, 0, 0) if flags is None else Verification.of(flags.take(rows), is_labelled)
        return _where(rows, is_labelled), verified


def _where(rows: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return rows if mask.all() else rows[mask]
