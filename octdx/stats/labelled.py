"""A cohort's performance, without what would flatter it: its training scans, and labels that follow the flags."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from octdx.stats import verification
from octdx.stats.performance import auroc_within_groups, performance, roc_curve
from octdx.stats.statistics import Curve, Row
from octdx.stats.verification import Verification

MOST_FROM_BIASED_SITES = 0.1  # of a stratum's labels
FEWEST_FOR_A_CURVE = 20  # cases, and controls

Selected = np.ndarray | slice  # some of the labelled results


class Variant(NamedTuple):
    ranks: np.ndarray  # of the scores among the cases'
    flags: np.ndarray | None  # None without a threshold


@dataclass(frozen=True, repr=False)
class Labelled:
    """The labelled results that the model was not fitted on. An AUROC ranks them all, so it cannot be summed."""

    is_case: np.ndarray
    person: np.ndarray  # ascending numbers, from 0 and without gaps
    variants: Mapping[str, Variant]  # the flags of `model` are the ones that decide who is examined
    is_at_biased_site: np.ndarray
    is_cohort_biased: bool
    unbiased_figures: Callable[[], tuple[str, ...]]  # a pass over all results, which only a biased stratum needs
    model: np.ndarray | None = None  # a number for the model that gave each score, if there are several

    def figures(self, rows: Selected, verified: Verification) -> Iterator[Row]:
        """Compute a stratum's rows of the `performance` table."""
        shares: Row = dict(zip(("labelled_share_flagged", "labelled_share_unflagged"), verified.shares, strict=True))
        is_biased = self._is_biased(rows, verified)
        cases = self.is_case[rows]
        people = self.person if len(cases) == len(self.person) else _number_from_zero(self.person[rows])
        for name, (ranks, flags) in self.variants.items():
            found: Row = performance(cases, ranks[rows], None if flags is None else flags[rows], people)
            if (models := self._mixed_models(rows)) is not None:
                found = {key: value for key, value in found.items() if not key.startswith("auroc")}
                found |= auroc_within_groups(cases, ranks[rows], people, models)
            if is_biased:
                sound = (*verification.COUNTS, *(self.unbiased_figures() if name == "model" else ()))
                found = {key: found[key] for key in sound if key in found} | {"caveat": verification.REASON}
            yield {"variant": name, **shares, **found}

    def curves(self, name: str, rows: Selected, verified: Verification) -> Iterator[Curve]:
        """Compute a stratum's ROC curves, if it has enough unbiased labels and one model's scores."""
        if self._mixed_models(rows) is not None:
            return
        cases = self.is_case[rows]
        if min(cases.sum(), (~cases).sum()) >= FEWEST_FOR_A_CURVE and not self._is_biased(rows, verified):
            for variant, (ranks, _) in self.variants.items():
                yield Curve(variant, name, *roc_curve(cases, ranks[rows]))

    def _mixed_models(self, rows: Selected) -> np.ndarray | None:
        """Give the rows' models if they differ, since their scores cannot then be compared."""
        return self.model[rows] if self.model is not None and len(np.unique(self.model[rows])) > 1 else None

    def _is_biased(self, rows: Selected, verified: Verification) -> bool:
        # Other sites' labels can dilute one site's bias in the shares, and leave it in the figures.
        at_biased_site = self.is_at_biased_site[rows]
        is_diluted = np.count_nonzero(at_biased_site) > MOST_FROM_BIASED_SITES * len(at_biased_site)
        return bool(verified.is_biased(self.is_cohort_biased) or is_diluted)


def _number_from_zero(person: np.ndarray) -> np.ndarray:
    numbers = np.zeros(len(person), np.int32)
    np.not_equal(person[1:], person[:-1], out=numbers[1:])
    return np.cumsum(numbers, out=numbers)
