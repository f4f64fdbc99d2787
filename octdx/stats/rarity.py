"""How rare a score is among healthy controls: "1 in N score this high"."""

from typing import NamedTuple

import numpy as np

from octdx.stats.disclosure import FEWEST

_STEPS = (2, 3, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1000, 2000, 5000, 10000)

Tail = list[tuple[int, float]]  # each N, with the score that 1 in N controls exceed


class Rarity(NamedTuple):
    relation: str  # "about", "fewer than" or "more than"
    one_in: int

    def __str__(self) -> str:
        return f"{self.relation} 1 in {self.one_in:,}"


def tail_of(scores: np.ndarray) -> Tail:
    """Summarise controls' held-out scores, as far out as five of them lie beyond."""
    return [(n, float(np.quantile(scores, 1 - 1 / n))) for n in _STEPS if len(scores) >= FEWEST * n]


def rarity_of(score: float, tail: Tail) -> Rarity:
    """Place a score in a tail that is not empty. Beyond its ends there is only a bound."""
    one_in, limits = zip(*tail, strict=True)
    passed = int(np.searchsorted(limits, score))
    if passed == 0:
        return Rarity("more than", one_in[0])
    if passed == len(tail):
        return Rarity("fewer than", one_in[-1])
    around = slice(passed - 1, passed + 1)
    between = np.exp(np.interp(score, limits[around], np.log(one_in[around])))
    return Rarity("about", round(between) if between < 20 else round(float(f"{between:.1g}")))
