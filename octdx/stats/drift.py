"""How far each site's results lie from the training controls, month by month, and since when they have moved."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.schema.rows import to_frame
from octdx.schema.visit_order import TIMES, visit_order
from octdx.stats.reference import Quantity, Reference
from octdx.stats.sums import add_up

# A shift must be large, since at a big site any is significant, and significant, since at a small one any is chance.
LEAST_SHIFT_SD = 0.3
LEAST_Z, LEAST_ONSET_Z = 4.0, 4.5  # high, for hundreds of tests a run; an onset is also the best of many days
FEWEST_VISITS = 10


class Sums(NamedTuple):
    """The sums of one quantity, in the controls' SDs, for each group of results."""

    n: np.ndarray
    visits: np.ndarray
    total: np.ndarray
    squares: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(self.total / self.n)

    @property
    def variance_of_mean(self) -> np.ndarray:
        """Count a visit's eyes as one. A few extreme eyes widen the variance, and so cannot pass for a shift."""
        variance = np.maximum(self.squares / self.n - self.mean**2, 1) / self.visits
        return np.where(self.visits > FEWEST_VISITS - 0.5, variance, np.inf)

    def differ_from(self, reference: Reference) -> np.ndarray:
        error = np.sqrt(self.variance_of_mean + 1 / reference.people)
        return np.asarray(np.abs(self.mean) >= np.maximum(LEAST_SHIFT_SD, LEAST_Z * error))


def measure_drift(reference: Reference, partitions: Iterable[pa.Table]) -> pa.Table | None:
    """Make the rows of the `drift` table from each partition's results. None if all results are known cases."""
    sums = pl.DataFrame()
    for results in partitions:
        sums = add_up(sums, sum_departures(reference, results, "exam_date"), "site", "exam_date")
    if sums.is_empty():
        return None
    days = _Days(sums.sort("site", "exam_date", nulls_last=[True, False]))
    return pa.concat_tables(_by_month(reference, quantity, days) for quantity in reference.quantities)


def sum_departures(reference: Reference, results: pa.Table, by: str) -> pl.DataFrame:
    """Sum each quantity by site and one more column. Known cases are left out, since the reference is of controls."""
    frame = to_frame(results, ["person_id", "site", *TIMES, by, "label", *reference.columns])
    starts_visit = pl.struct("person_id", visit_order()).rle_id().diff().fill_null(1)
    controls = frame.filter(pl.col("label").fill_null(0) == 0).with_columns(visits=starts_visit)
    groups = controls.group_by("site", by).agg(pl.sum("visits"), results=pl.len())
    keys = groups.select("site", by).with_row_index("group")
    numbered = controls.select("site", by).join(keys, ["site", by], "left", nulls_equal=True, maintain_order="left")

    # NumPy adds up these many columns faster than Polars does.
    total = partial(np.bincount, numbered["group"].cast(pl.Int64).to_numpy(), minlength=len(groups))
    numbers = controls.select(
        (pl.col(name) == "F" if name == "sex" else pl.col(name)).cast(pl.Float64)
        for name in dict.fromkeys(reference.columns)
    )
    sums: dict[str, np.ndarray] = {}
    for quantity, departures in reference.departures({column.name: column.to_numpy() for column in numbers}):
        is_known = ~np.isnan(in_sds := departures / quantity.sd)
        in_sds[~is_known] = 0
        sums |= zip(sum_columns(quantity), (total(is_known), total(in_sds), total(in_sds**2)), strict=True)
    return groups.hstack(pl.DataFrame(sums).cast(pl.Float64))


def sum_columns(quantity: Quantity) -> list[str]:
    return [f"{each} of {quantity.kind} {quantity.name}" for each in ("count", "total", "squares")]


class _Days:
    """The sums of each site and exam day, in that order. A site's undated results come first."""

    def __init__(self, sums: pl.DataFrame) -> None:
        self.sums = sums.with_columns(month=pl.col("exam_date").dt.strftime("%Y-%m"))
        numbered = self.sums.select(site=pl.col("site").rle_id(), month=pl.struct("site", "month").rle_id())
        self.site, self.month = numbered["site"].to_numpy(), numbered["month"].to_numpy()
        self.site_starts, self.month_starts = (
            np.unique(each, return_index=True)[1] for each in (self.site, self.month)
        )
        self.is_dated = sums["exam_date"].is_not_null().to_numpy()

    def of(self, quantity: Quantity) -> np.ndarray:
        """Give a quantity's sums as (the fields of Sums, days)."""
        n, total, squares = (self.sums[name].to_numpy() for name in sum_columns(quantity))
        visits = self.sums["visits"].to_numpy() * (n / self.sums["results"].to_numpy())
        return np.stack([n, visits, total, squares])


def _by_month(reference: Reference, quantity: Quantity, days: _Days) -> pa.Table:
    starts, by_day = days.month_starts, days.of(quantity)
    with np.errstate(divide="ignore", invalid="ignore"):
        months = Sums(*np.add.reduceat(by_day, starts, axis=1))
        shift, differs = months.mean, months.differ_from(reference)
        onset, change = (each[days.site[starts]] for each in _onsets(reference, days, by_day))
    has_moved = (onset >= 0) & (days.month[starts] >= days.month[onset])
    columns = {
        "site": days.sums["site"][starts].to_arrow(),
        "month": days.sums["month"][starts].to_arrow(),
        "quantity": pa.repeat(quantity.name, len(starts)),
        "kind": pa.repeat(quantity.kind, len(starts)),
        "n": months.n.astype(np.int64),
        "difference": shift * quantity.sd,
        "shift": shift,
        "drifted": has_moved | differs,
        "since": days.sums["exam_date"].to_arrow().take(pa.array(onset, mask=~has_moved)),
        "change": pa.array(change * quantity.sd, mask=~has_moved),
    }
    return pa.table(columns).filter(months.n > 0)


def _onsets(reference: Reference, days: _Days, by_day: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find for each site the day since which it has most clearly moved (or -1), and how far.

    A month's mean would hide a device that broke last night among the days before.
    """
    before = np.pad(np.cumsum(by_day * days.is_dated, axis=1), ((0, 0), (1, 0)))
    firsts, at = days.site_starts, np.arange(len(days.site))
    first, end = firsts[days.site], np.append(firsts[1:], len(at))[days.site]
    earlier, later = Sums(*(before[:, at] - before[:, first])), Sums(*(before[:, end] - before[:, at]))
    change = later.mean - earlier.mean
    z = np.abs(change) / np.sqrt(earlier.variance_of_mean + later.variance_of_mean)
    # A change that the site's last month no longer shows has been put right.
    last_month = np.maximum(at, days.month_starts[np.searchsorted(days.month_starts, end) - 1])
    lasts = (Sums(*(before[:, end] - before[:, last_month])).mean - earlier.mean) / change > 0.5
    counts = lasts & (z >= LEAST_ONSET_Z) & (np.abs(change) >= LEAST_SHIFT_SD)
    is_repair = earlier.differ_from(reference) & (np.abs(later.mean) < LEAST_SHIFT_SD)
    z = np.where(counts & ~is_repair, z, 0)
    best = np.lexsort((-z, days.site))[firsts]
    return np.where(z[best] > 0, best, -1), change[best]
