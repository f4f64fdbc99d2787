"""Checks the columns that serve as a classifier's features. A feature is never imputed: it is the evidence."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from octdx.errors import ConfigurationError, OctdxError
from octdx.learning.covariates import Values, values_in
from octdx.schema.columns import SURE_CODES, SUSPECT_CODES
from octdx.schema.scans import IMPLAUSIBLE_VALUE, MISSING_VALUE, Scans, mask_of

LEAST_COMPLETE = 0.8  # of each label's scans
PLAUSIBLE_SD = 10
PLAUSIBLE_SPANS = 10  # from the 10th to the 90th centile
_CODES = (0, -1, *SUSPECT_CODES, *SURE_CODES)
_FEWEST_DISTINCT_VALUES = 10  # with fewer, as in a grade, 0 is no stranger than any other

Labels = Callable[[pa.Table], np.ndarray]  # NaN for a scan that is not learnt from

# Words by which a column's name may mean the opposite of the thickness or volume that it mentions.
_DERIVED = re.compile(r"diff|asym|loss|lost|ratio|change|delta|atroph|thinning|defect|deviat|score|index|grade|class")


def directions_by_name(names: Iterable[str], falling: str, rising: str = "") -> dict[str, int]:
    """Tell from the names of a user's own features which way the disease moves them. The patterns are lower-case."""
    directions = {}
    for name in names:
        falls, rises = (bool(pattern and re.search(pattern, name.casefold())) for pattern in (falling, rising))
        if falls != rises and not _DERIVED.search(name.casefold()):
            directions[name] = 1 if rises else -1
    return directions


def require_features(needed: Iterable[str], available: frozenset[str]) -> None:
    if missing := [name for name in needed if name not in available]:
        raise ConfigurationError(
            f"The model needs {', '.join(missing)}, which the file lacks. If it has another name, add to the layout: "
            f'columns = {{ "{missing[0]}" = "its name" }}. If it was not measured, fit a model without it.'
        )


def reject_incomplete(scans: Scans, names: Iterable[str], among: np.ndarray | bool = True) -> None:
    for name in names:
        empty = mask_of(scans.table[name].is_null(nan_is_null=True))
        scans.rejections.add(empty & among, MISSING_VALUE, f"{name} is empty")


def reject_absurd(batches: Sequence[Scans], name: str) -> None:
    """Reject the training scans in which a user's own feature, which declares no limits, is far from its other values.

    A usual code for no value need not be so far. Codes set no limit, since they can be a large share of a column.
    """
    known = np.concatenate([scans.numbers(name)[scans.rejections.usable] for scans in batches])
    known = known[~np.isnan(known) & ~np.isin(known, _CODES)]
    if not len(known) or not (span := np.ptp(np.quantile(known, [0.1, 0.9]))):
        return
    low, high = np.quantile(known, [0.01, 0.99])
    is_continuous = len(np.unique(known)) >= _FEWEST_DISTINCT_VALUES
    detail = f"{name} is far from all its other values. Check the layout's `units` and `missing`"
    for scans in batches:
        values = scans.numbers(name)
        is_code = is_continuous & np.isin(values, _CODES) & ((values < low - span) | (values > high + span))
        is_absurd = np.abs(values - np.median(known)) > PLAUSIBLE_SPANS * span
        scans.rejections.add(is_code | is_absurd, IMPLAUSIBLE_VALUE, detail)


def screen_features(batches: Sequence[Scans], names: Sequence[str], labels_of: Labels) -> None:
    """Reject the labelled scans that lack a feature which most have. A feature that many lack is left out instead."""
    table = pa.concat_tables(scans.table.filter(scans.rejections.usable) for scans in batches)
    labels, kept, complete = labels_of(table), [], np.ones(table.num_rows, bool)
    groups = [labels == each for each in np.unique(labels[~np.isnan(labels)])]
    known = {name: ~np.isnan(values) for name, values in values_in(table, names).items()}
    for name in sorted(names, key=lambda name: -known[name].sum()):
        if all((complete & known[name])[rows].mean() >= LEAST_COMPLETE for rows in groups):
            kept.append(name)
            complete &= known[name]
    for scans in batches:
        reject_incomplete(scans, kept, among=~np.isnan(labels_of(scans.table)))


def complete_features(labelled: pa.Table, names: Sequence[str]) -> list[str]:
    """Name the features that `screen_features` kept, if they vary."""
    kept = [name for name, values in values_in(labelled, names).items() if np.ptp(values) > 0]  # NaN if any is
    if not kept:
        raise OctdxError(
            f"No feature both varies and is known for {LEAST_COMPLETE:.0%} of the scans of each label. "
            "Check that cases and controls have the same columns."
        )
    return kept


def plausible_ranges(own: Iterable[str], values: Values) -> dict[str, list[float] | None]:
    """Set limits for a user's own features, so that another unit or a code like 999 is rejected.

    A feature that was left out of `values` gets None.
    """
    return {name: _plausible_range(values[name]) if name in values else None for name in own}


def _plausible_range(column: np.ndarray) -> list[float]:
    low, high, margin = column.min(), column.max(), PLAUSIBLE_SD * column.std()
    least = low / 20 if low > high / 10 > 0 else -np.inf  # what is never near zero does not shrink that far
    lower, upper = (float(f"{limit:.4g}") for limit in (max(low - margin, least), high + margin))
    if lower < low <= high < upper:
        return [lower, upper]
    return [float(low - margin), float(high + margin)]  # too narrow for four digits
