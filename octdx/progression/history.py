"""Finds the scans of eyes with two or more visits, and lays them out as series."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.conditions import Scorer
from octdx.conditions.following import Panel
from octdx.progression.series import VisitSeries, starts_of
from octdx.schema.rows import to_frame
from octdx.schema.visit_order import TIMES, visit_order

_DAYS_A_YEAR = 365.25


@dataclass(frozen=True, repr=False)
class History:
    """Some of a table's scans, sorted by series and visit."""

    scans: pa.Table
    visits: pl.DataFrame  # each one's `row` in the scans, its `series`, `stretch` and `years`, and what describes it

    @classmethod
    def of(cls, scans: pa.Table, scorer: Scorer, devices: Mapping[str, str] | None = None) -> History | None:
        """Take scans that are sorted by person, visit and eye. None if no eye was seen twice.

        Scans are of one device if they have one model, and their sources have the same entry in `devices`.
        """
        keys = to_frame(scans, ["person_id", *TIMES]).select(person=pl.col("person_id").rle_id(), order=visit_order())
        if not keys.select(((pl.col("person").diff() == 0) & (pl.col("order").diff() != 0)).any()).item():
            return None
        is_left = to_frame(scans, ["eye"])["eye"].cast(pl.String).eq_missing("OS").to_numpy()
        series = 2 * keys["person"].to_numpy().astype(int) + is_left
        rows = series.argsort(kind="stable")
        if not len(rows := rows[np.bincount(series)[series[rows]] > 1]):
            return None

        form = scorer.form_of_scan()
        named_device = pl.col("source").cast(pl.String).replace_strict(devices, default=None) if devices else pl.lit(0)
        described = ["age", "axial_length_mm", "quality"]
        frame = to_frame(scans, [*TIMES, *described, "model_id", "source", "site", *form.meta.root_names()])
        visits = frame.select(
            *(pl.col(name).cast(pl.Float64) for name in (*described, "follow_up_years")),
            dated=pl.col("exam_date").cast(pl.Int32) / _DAYS_A_YEAR,
            device=_codes(pl.col("model_id"), named_device),
            form=_codes(form),
            site=_codes(pl.col("site")),
        )[rows].with_columns(row=rows, series=pl.Series(series[rows]).rle_id().cast(pl.Int64))
        return cls(scans, _with_stretches(_with_years(visits)))

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def starts(self) -> np.ndarray:
        return starts_of(self.visits["series"].to_numpy())

    @cached_property
    def ends(self) -> np.ndarray:
        """The last visit of each series."""
        return np.append(self.starts[1:], len(self.visits)) - 1

    def varies(self, column: str) -> np.ndarray:
        values = self.visits[column].to_numpy()
        return np.asarray(np.minimum.reduceat(values, self.starts) != np.maximum.reduceat(values, self.starts))

    def filter(self, condition: pl.Expr | pl.Series) -> History:
        return History(self.scans, self.visits.filter(condition))

    def in_panel(self, panel: Panel, with_stand_ins: bool = False) -> VisitSeries:
        """Lay out the visits that have a time and all of a panel's values."""
        stand_ins = {name: each for name, each in panel.stand_ins.items() if with_stand_ins and name in panel.columns}
        columns = to_frame(self.scans, [*panel.columns, *(name for each in stand_ins.values() for name in each)])
        columns = columns.cast(pl.Float64).with_columns(
            pl.col(name).fill_nan(None).fill_null(pl.mean_horizontal(each)) for name, each in stand_ins.items()
        )
        visits = self.visits if self.visits["stretch"].is_sorted() else self.visits.sort("stretch", "row")
        values = columns.select(panel.columns)[visits["row"]].to_numpy(order="c")
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.log(values) if panel.logarithmic else values
        series, stretch, years, quality = (
            visits[each].to_numpy() for each in ("series", "stretch", "years", "quality")
        )
        traits = visits.select("age", "axial_length_mm").to_numpy()
        found = VisitSeries(series, stretch, years, values, quality, traits, visits["row"].to_numpy())
        is_whole = np.isfinite(values @ np.ones(len(panel.columns)) + years)
        return found if is_whole.all() else found.take(is_whole)

    def by_panel(self, panels: Sequence[Panel]) -> Iterator[tuple[Panel, VisitSeries]]:
        """Give each series to the panel in which it has the most changes, and of equal ones to the first."""
        series = self.visits["series"].to_numpy()
        possible = np.bincount(series, ~self.visits["stretch"].is_first_distinct().to_numpy())
        most, chosen, laid_out = np.zeros(len(possible), int), np.full(len(possible), -1), []
        for number, panel in enumerate(panels):
            is_open = (most < possible)[series]
            if not is_open.any():
                break
            laid_out.append(visits := (self if is_open.all() else self.filter(pl.Series(is_open))).in_panel(panel))
            own = visits.series[visits.starts]
            is_better = (visits.n_changes > most[own]) & (visits.span > 0)
            most[own[is_better]], chosen[own[is_better]] = visits.n_changes[is_better], number
        for number, visits in enumerate(laid_out):
            if (is_chosen := chosen[visits.series] == number).any():
                yield panels[number], visits if is_chosen.all() else visits.take(is_chosen)


def _codes(*columns: pl.Expr) -> pl.Expr:
    """Give equal values equal numbers, which are quicker to compare."""
    return pl.struct(each.alias(str(number)) for number, each in enumerate(columns)).hash()


def _with_years(visits: pl.DataFrame) -> pl.DataFrame:
    """Time each series by its dates, unless more of its visits have years of follow-up."""
    years = pl.col("dated")
    if visits["dated"].has_nulls():
        has_more_dates = (pl.col("dated").count() >= pl.col("follow_up_years").count()).over("series")
        years = pl.when(has_more_dates).then("dated").otherwise("follow_up_years")
    return visits.with_columns(years=years).drop("dated", "follow_up_years")


def _with_stretches(visits: pl.DataFrame) -> pl.DataFrame:
    """Number the stretches. A return to an earlier device and form goes on with that stretch."""
    if all(visits[name].min() == visits[name].max() for name in ("device", "form")):
        return visits.with_columns(stretch="series")
    first_visit = pl.col("visit").min().over("series", "device", "form")
    return visits.with_row_index("visit").with_columns(stretch=first_visit.cast(pl.Int64)).drop("visit")
