"""Step 4: strata and performance, from only the columns that they need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.conditions import Condition
from octdx.schema.stratifiers import Deciles, Stratifier
from octdx.stats.performance import performance, rank_among_cases
from octdx.stats.strata import count, decile_edges, decile_of, divide

LoadColumn = Callable[[str], pa.ChunkedArray]


@dataclass(frozen=True, repr=False)
class Statistics:
    strata: list[dict[str, Any]]
    performance: list[dict[str, Any]]


class CohortDeciles:
    """The columns of the results that depend on the whole cohort."""

    def __init__(self, load: LoadColumn, condition: Condition) -> None:
        stratifiers = [each for each in condition.stratifiers if isinstance(each, Deciles)]
        self._edges = {each: decile_edges(load(each.column).to_numpy()) for each in stratifiers}

    def add_to(self, results: pa.Table) -> pa.Table:
        for each, edges in self._edges.items():
            results = results.append_column(each.name, decile_of(results[each.column].to_numpy(), edges))
        return results


def summarise(load: LoadColumn, condition: Condition, stratifiers: Sequence[Stratifier]) -> Statistics:
    person = np.cumsum(load("new_person").to_numpy(), dtype=np.int32)
    labels = load("label")
    is_labelled, is_case = labels.is_valid().to_numpy(), labels.fill_null(0).to_numpy() > 0
    scores, flags = load("score").to_numpy(), _flags(load("flagged"))
    variants = {
        name: (rank_among_cases(load(score).to_numpy(), is_case), _flags(load(flag)))
        for name, (score, flag) in condition.variants.items()
    }
    strata, figures = [], []
    for stratifier in stratifiers:
        for stratum in divide(stratifier, load(stratifier.column)):
            key = {"stratifier": stratifier.name, "stratum": stratum.name, "stratum_order": stratum.order}
            rows, people = stratum.rows, _renumbered(person[stratum.rows])
            counts = count(people, scores[rows], _take(flags, rows))
            strata.append({**key, "lower": stratum.lower, "upper": stratum.upper, **counts})
            if not (labelled := is_labelled[rows]).all():
                rows, people = rows[labelled], _renumbered(people[labelled])
            for name, (ranks, own_flags) in variants.items() if len(rows) else ():
                found = performance(is_case[rows], ranks[rows], _take(own_flags, rows), people)
                figures.append({**key, "variant": name, **found})
    return Statistics(strata, figures)


def _flags(flagged: pa.ChunkedArray) -> np.ndarray | None:
    """None from a model without a threshold."""
    return None if flagged.null_count else flagged.to_numpy()


def _take(flags: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if flags is None else flags[rows]


def _renumbered(person: np.ndarray) -> np.ndarray:
    """Ascending numbers, closed up to run from 0."""
    return np.cumsum(np.diff(person, prepend=person[:1]) > 0)
