"""Divides results into strata, and counts each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.schema.stratifiers import Categories, Decades, Deciles, Everyone, Stratifier, TopDeciles
from octdx.stats.intervals import proportion_interval

MISSING = "missing"


@dataclass(frozen=True)
class Stratum:
    name: str
    order: int
    rows: np.ndarray  # ascending positions in the results
    lower: float | None = None
    upper: float | None = None


def decile_edges(values: np.ndarray) -> np.ndarray:
    """The least value, the nine edges and the greatest value; NaN when no value is known."""
    known = np.sort(values[~np.isnan(values)])  # quicker than the 22 selections that quantile would make
    return np.quantile(known, np.arange(11) / 10) if len(known) else np.full(11, np.nan)


def decile_of(values: np.ndarray, edges: np.ndarray) -> pa.Array:
    """1 + the number of edges strictly below each value."""
    return pa.array(1 + np.searchsorted(edges[1:10], values, side="left"), pa.int32(), mask=np.isnan(values))


def decade_of(values: np.ndarray) -> pa.Array:
    tens = pa.array(np.nan_to_num(values // 10).astype(np.int32), mask=np.isnan(values))
    return pa.array(_decade_name(ten) for ten in range((pc.max(tens).as_py() or 0) + 1)).take(tens)


def _decade_name(ten: int) -> str:
    return f"{10 * ten}-{10 * ten + 9}"


def divide(stratifier: Stratifier, column: pa.ChunkedArray) -> Iterator[Stratum]:
    """The strata that hold any result, in order. `all` is there even when it is empty."""
    match stratifier:
        case Everyone():
            yield Stratum("all", 1, np.arange(len(column)))
            return
        case TopDeciles():
            edges = decile_edges(values := column.to_numpy())
            for tenths in (1, 2, 3):
                if len(rows := np.flatnonzero(values > edges[10 - tenths])):
                    yield Stratum(f"top{10 * tenths}", tenths, rows, edges[10 - tenths], edges[10])
            return
        case Deciles():
            edges = decile_edges(values := column.to_numpy())
            codes = pc.subtract(decile_of(values, edges), 1)
            strata = [(str(code + 1), edges[code], edges[code + 1]) for code in range(10)]
        case Decades():
            codes = pc.floor(pc.divide(column, 10)).cast(pa.int32())
            tens = range((pc.max(codes).as_py() or 0) + 1)
            strata = [(_decade_name(ten), 10 * ten, 10 * ten + 10) for ten in tens]
        case Categories():
            # A category that is itself called "missing" joins the results without a value.
            names = sorted(set(pc.unique(column).to_pylist()) - {None, MISSING})
            codes = pc.index_in(column, pa.array(names, pa.string()))
            strata = [(name, None, None) for name in names]
    strata.append((MISSING, None, None))
    of_row = codes.fill_null(len(strata) - 1).to_numpy().astype(np.min_scalar_type(len(strata)))
    groups = np.split(np.argsort(of_row, kind="stable"), np.cumsum(np.bincount(of_row, minlength=len(strata))))
    for order, ((name, lower, upper), rows) in enumerate(zip(strata, groups, strict=False), start=1):
        if len(rows):
            yield Stratum(name, order, rows, lower, upper)


def count(people: np.ndarray, scores: np.ndarray, flags: np.ndarray | None) -> dict[str, float]:
    """One stratum's counts. `people` numbers its people from 0; `flags` is None without a threshold."""
    if not len(people):
        return {"n": 0, "n_people": 0} | ({} if flags is None else {"n_flagged": 0})
    counts = {"n": len(people), "n_people": int(people.max()) + 1, "mean_score": scores.mean()}
    if flags is None:
        return counts
    low, high = proportion_interval(flags, people)
    return counts | {
        "n_flagged": int(flags.sum()),
        "flagged_rate": flags.mean(),
        "flagged_rate_low": low,
        "flagged_rate_high": high,
    }
