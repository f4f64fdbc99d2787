"""The traits of a person and an eye that healthy measurements depend on. They set norms, and are never evidence."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import ConfigurationError

REACH_SD = 4  # how far past the training range a covariate's effect is trusted

Values = Mapping[str, np.ndarray]


class Range(NamedTuple):
    """A covariate in the training data."""

    mean: float
    sd: float
    low: float
    high: float


def values_in(table: pa.Table, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Take columns as float64, with NaN where missing. Sex is 1 for F and 0 for M."""
    columns = {name: pc.equal(table[name], "F") if name == "sex" else table[name] for name in names}
    return {name: np.asarray(column.cast(pa.float64()).to_numpy()) for name, column in columns.items()}


def require_covariates(needed: Iterable[str], available: frozenset[str], file: str | None = None) -> None:
    if missing := [name for name in needed if name not in available]:
        raise ConfigurationError(
            f"The model needs {', '.join(missing)}, which the file lacks. If it has another name, add to the "
            f'layout: columns = {{ {missing[0]} = "its name" }}. If it was not measured, have it imputed with '
            f'constants = {{ {missing[0]} = "" }}, or fit a model with ignore = {json.dumps(missing)}',
            file,
        )


@dataclass(frozen=True)
class Covariates:
    """Those that a model uses."""

    ranges: dict[str, Range]
    correlations: np.ndarray

    @classmethod
    def of(cls, values: Values) -> Self:
        """Describe those that can be learnt from: known for half of the rows or more, and not constant."""
        ranges = {}
        for name, column in values.items():
            known = column[~np.isnan(column)]
            if len(known) >= len(column) / 2 and np.ptp(known) > 0:
                ranges[name] = Range(*map(float, (known.mean(), known.std(), known.min(), known.max())))
        scores = np.nan_to_num(_in_sds(values, ranges))
        scores /= np.linalg.norm(scores, axis=0)
        return cls(ranges, scores.T @ scores)

    @classmethod
    def restore(cls, ranges: Mapping[str, Any], order: Iterable[str], correlations: np.ndarray) -> Self:
        """Restore them in this order, since JSON keeps none among its keys."""
        held = {name: Range(*(ranges[name][key] for key in Range._fields)) for name in order if name in ranges}
        return cls(held, correlations)

    def standardised(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Return (rows, covariates) in SDs, and for each row a bit for each covariate that was imputed.

        A missing covariate is predicted from the others, so a distant fovea still tells of a long eye.
        """
        scores = _in_sds(values, self.ranges)
        missing = np.isnan(scores) @ (1 << np.arange(len(self.ranges)))
        for combination in np.unique(missing[missing > 0]):
            rows = missing == combination
            lacking = np.isnan(scores[rows.argmax()])
            among_known = self.correlations[np.ix_(~lacking, ~lacking)] + 0.01 * np.eye((~lacking).sum())
            weights = np.linalg.solve(among_known, self.correlations[np.ix_(~lacking, lacking)])
            scores[np.ix_(rows, lacking)] = scores[np.ix_(rows, ~lacking)] @ weights
        return scores, missing

    def imputed_shares(self, values: Values) -> dict[str, float]:
        """Return the share of rows that lack each covariate."""
        return {name: float(np.isnan(values[name]).mean()) for name in self.ranges}

    def notes(self, values: Values) -> Iterator[tuple[str, np.ndarray]]:
        for name, (_, _, low, high) in self.ranges.items():
            yield f"{name}_imputed", np.isnan(values[name])
            yield f"{name}_out_of_range", (values[name] < low) | (values[name] > high)


def _in_sds(values: Values, ranges: Mapping[str, Range]) -> np.ndarray:
    scores = np.empty((len(values["age"]), len(ranges)))
    for place, (name, (mean, sd, low, high)) in enumerate(ranges.items()):
        scores[:, place] = (values[name].clip(low - REACH_SD * sd, high + REACH_SD * sd) - mean) / sd
    return scores
