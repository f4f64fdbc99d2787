"""Fitting, loading and scoring in this process."""

import datetime
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa

from octdx.inputs.file_checks import check_files, count_rows
from octdx.inputs.formats.frame import FrameParser
from octdx.inputs.images.looking import looking_only_at
from octdx.inputs.layout import Layout, LayoutLike
from octdx.models import Bundle, load_bundle
from octdx.operations.compensate import compensate_scans
from octdx.operations.explain import explain
from octdx.operations.fit import Trainer
from octdx.programme import Summarising
from octdx.schema.fields import Table
from octdx.schema.tables import DRIFT, PERFORMANCE, PROGRESSION, REJECTS, STRATA, referrals_table
from octdx.scoring.analysis import Analysis
from octdx.scoring.carrying import carry_across
from octdx.scoring.cohort_statistics import compute_drift, compute_statistics, results_with_deciles
from octdx.scoring.deciding import decide_people
from octdx.scoring.keeping import check_keep
from octdx.scoring.measuring import measure_scans, reader_for
from octdx.scoring.referrals import rank_referrals
from octdx.stats.totals import count_rejects
from octdx.storage import Location

_NULLABLE = {pa.bool_(): pd.BooleanDtype(), pa.int32(): pd.Int32Dtype(), pa.int64(): pd.Int64Dtype()}


@dataclass(frozen=True, eq=False)
class Scored:
    """The published tables as frames. `results` and `rejects` have the input's order and index labels."""

    results: pd.DataFrame
    rejects: pd.DataFrame
    strata: pd.DataFrame = field(repr=False)
    performance: pd.DataFrame = field(repr=False)
    referrals: pd.DataFrame = field(repr=False)
    drift: pd.DataFrame = field(repr=False)
    progression: pd.DataFrame = field(repr=False)


class Model:
    """A model, as `fit` and `load_model` return it.

    After `fit`, `training_rejects` holds the rows that it could not use, and `set_aside` the controls that it found
    plainly not healthy.
    """

    def __init__(
        self, bundle: Bundle, training_rejects: pd.DataFrame | None = None, set_aside: pd.DataFrame | None = None
    ) -> None:
        self.bundle, self.training_rejects, self.set_aside = bundle, training_rejects, set_aside

    def __repr__(self) -> str:
        return f"<octdx.Model {self.model_id}: {self.bundle.condition.name}, method {self.bundle.method}>"

    @property
    def model_id(self) -> str:
        return self.bundle.model_id

    def describe(self) -> dict[str, str]:
        return self.bundle.scorer.describe()

    @property
    def card(self) -> str:
        """The model card, as an HTML page."""
        return self.bundle.card

    def adapt(self, frame: pd.DataFrame, *, layout: LayoutLike = None) -> Model:
        """Make a new model for another site or device, from about 100 of its controls."""
        return _train(Trainer.adapting(self.bundle, Layout.of(layout)), frame)

    def save(self, url: str | os.PathLike[str]) -> None:
        self.bundle.save(Location.of(url))

    def score(
        self,
        frame: pd.DataFrame,
        *,
        layout: LayoutLike = None,
        keep: Sequence[str] = (),
        strata: Sequence[str | Mapping[str, Any]] | None = None,
    ) -> Scored:
        """Score a frame of scans, as a run would. `keep` and `strata` are as in a programme."""
        bundle, condition, reading = self.bundle, self.bundle.condition, Layout.of(layout)
        asked = Summarising.parse({"keep": keep, "strata": strata}, "the call")
        keep, analysis = asked.keep, Analysis(asked.strata, reading.decimal_for(""))
        check_keep(keep, condition)
        analysis.stratifiers(condition, keep)  # so that a mistake in them is told before the work
        batches = carry_across(reader_for(bundle, reading, keep, carrying=True).read(FrameParser(frame), None))
        measured = [measure_scans(bundle, scans) for scans in batches]
        check_files(count_rows(*measured), condition)
        everyone = decide_people(bundle, pa.concat_tables(measured))
        statistics = compute_statistics([everyone], condition, analysis, keep)
        (results,) = results_with_deciles([everyone], condition)
        return Scored(
            _in_input_order(_to_frame(condition.results_table(keep), results, model_id=self.model_id), frame),
            _announce_rejects(everyone.rejects, frame, "the result's `rejects`"),
            _to_frame(STRATA, STRATA.from_records(statistics.strata)),
            _to_frame(PERFORMANCE, PERFORMANCE.from_records(statistics.performance)),
            _to_frame(referrals_table(keep), rank_referrals(everyone.referrals), model_id=self.model_id),
            _to_frame(DRIFT, compute_drift([everyone], bundle.scorer.reference)),
            _to_frame(PROGRESSION, everyone.progression),
        )

    def compensate(self, frame: pd.DataFrame, *, layout: LayoutLike = None) -> pd.DataFrame:
        """Take age and biometry out of each scan's profile or sectors. The rows keep their ids, order and labels."""
        batches = reader_for(self.bundle, Layout.of(layout), carrying=True).read(FrameParser(frame), None)
        rows = compensate_scans(self.bundle, batches)
        if rejected := rows["reason"].count():
            warnings.warn(f"{rejected:,} scans have no thickness. The column `reason` says why.", stacklevel=2)
        return _in_input_order(rows.drop("source_file").to_pandas(), frame)

    def explain(
        self,
        frame: pd.DataFrame,
        person: str,
        *,
        eye: str | None = None,
        date: datetime.date | None = None,
        visit: float | None = None,
        layout: LayoutLike = None,
    ) -> str:
        """Draw an HTML page on one person's latest visit, or on that of `date` or the number `visit`."""
        reading = Layout.of(layout)
        reader = reader_for(self.bundle, reading, carrying=True)
        batches = reader.read(FrameParser(frame), None, looking_only_at(str(person)))
        return explain(self.bundle, batches, str(person), eye, date, visit, reading)


def fit(
    condition: str,
    frame: pd.DataFrame,
    *,
    method: str | None = None,
    specificity: float = 0.95,
    assume_mostly_healthy: bool = False,
    prevalence: float | None = None,
    features: Sequence[str] = (),
    form: str | None = None,
    layout: LayoutLike = None,
) -> Model:
    """Fit a model on a frame of scans. `layout` is a layout file's path, or a dict of its keys."""
    options = (method, specificity, assume_mostly_healthy, prevalence, features, form)
    trainer = Trainer.fitting(condition, Layout.of(layout), *options)
    return _train(trainer, frame)


def load_model(url: str | os.PathLike[str]) -> Model:
    return Model(load_bundle(Location.of(url)))


def _train(trainer: Trainer, frame: pd.DataFrame) -> Model:
    fitted = trainer.fit_parsed(FrameParser(frame))
    for warning in fitted.warnings:
        warnings.warn(warning, stacklevel=3)
    rejects = _announce_rejects(fitted.rejects, frame, "the model's `training_rejects`", stacklevel=4)
    return Model(fitted.bundle, rejects, _in_input_order(fitted.set_aside.to_pandas(), frame))


def _announce_rejects(rejects: pa.Table, frame: pd.DataFrame, where: str, stacklevel: int = 3) -> pd.DataFrame:
    if rejects.num_rows:
        reasons = ", ".join(f"{each.rows:,} {each.reason}" for each in count_rejects(rejects))
        warnings.warn(f"Some rows were not used ({reasons}). They are in {where}.", stacklevel=stacklevel)
    return _in_input_order(_to_frame(REJECTS, rejects), frame)


def _to_frame(table: Table, rows: pa.Table, **constants: str) -> pd.DataFrame:
    return table.without_run().conform(rows, **constants).to_pandas(types_mapper=_NULLABLE.get)


def _in_input_order(rows: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    rows = rows.sort_values("source_row")
    return rows.set_axis(frame.index[rows["source_row"].to_numpy(int) - 1])
