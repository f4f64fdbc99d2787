"""A current run's results, as every table of a study takes them: by eye, and by person and wave."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl
import polars.selectors as cs
import pyarrow as pa

from octdx.conditions import Condition, find_condition
from octdx.operations.opening import CurrentRun
from octdx.pipeline.manifest import Manifest
from octdx.schema.fields import KEPT, SOURCE
from octdx.schema.names import plain
from octdx.schema.rows import to_frame
from octdx.schema.stratifiers import Stratifier
from octdx.schema.visit_order import visit_order
from octdx.scoring.analysis import ModelSummary
from octdx.scoring.cohort_statistics import results_with_deciles
from octdx.scoring.out_of_fold import IS_HELD_OUT, IS_OUT_OF_FOLD, held_out, held_out_inputs
from octdx.stats.strata import StratumRows, divide

SAME_VISIT_DAYS = 14  # a fellow eye or a repeat that is scanned so soon is no new wave


@dataclass(frozen=True, repr=False)
class StudyCohort:
    run: CurrentRun
    condition: Condition
    # Sorted by person and visit. Each has its `person` as a number, the `nth_visit` of theirs, its `wave`, whether it
    # `is_case` (null without a label), and each variant's held-out score and flag. `was_flagged` is the model's own.
    results: pl.DataFrame
    rejects: pl.DataFrame
    wave_rule: str  # in words

    @classmethod
    def of(cls, run: CurrentRun) -> StudyCohort:
        condition = find_condition(run.manifest.condition)
        with run.output.partitions(run.manifest).download_locally() as stored:
            partitions = list(stored)
            parts = [held_out_results(each, condition) for each in results_with_deciles(partitions, condition)]
            rejects = [to_frame(each.rejects, each.rejects.column_names) for each in partitions]
        results = pl.concat(parts, how="diagonal_relaxed").with_columns(
            person=pl.col("person_id").rle_id(), occasion=visit_order(), is_case=pl.col("label") > 0
        )
        if "model_id" not in results.columns:  # as in a run of format 1
            results = results.with_columns(model_id=pl.lit(run.manifest.model_id))
        wave, rule = _find_waves(results := results.with_columns(nth_visit=_nth_visit()))
        return cls(run, condition, results.with_columns(wave=wave), pl.concat(rejects, how="diagonal"), rule)

    @property
    def manifest(self) -> Manifest:
        return self.run.manifest

    @cached_property
    def models(self) -> list[ModelSummary]:
        """The models that have results."""
        analysis, used = self.manifest.analysis, set(self.results["model_id"].unique())
        if analysis.models:
            return [model for model in analysis.models if model.model_id in used]
        (reference,) = analysis.references.values()  # which is all that a run of format 1 knows of its model
        columns = (tuple(reference.measurements), tuple(reference.covariates)) if reference else ((), ())
        return [ModelSummary(self.manifest.model_id, "not recorded", None, None, "", None, 0, *columns)]

    @cached_property
    def model_titles(self) -> dict[str, str]:
        """Name each model for a reader, by its sources, which are its alone, and its device."""
        titles = {}
        for model in self.models:
            first, *others = self.results_of(model)[SOURCE.name].unique().sort()
            sources = f"{first} and {len(others)} more" if len(others) > 1 else " and ".join([first, *others])
            titles[model.model_id] = f"{model.device}: {sources}" if model.device else sources
        return titles

    def results_of(self, model: ModelSummary) -> pl.DataFrame:
        return self.results.filter(model_id=model.model_id)

    def one_of_each_eye(self, results: pl.DataFrame, *within: str, keep: Literal["first", "last"]) -> pl.DataFrame:
        """Keep one result of each eye, or person, in each group. A label from any of its results there counts."""
        unit = ["person", *within, *["eye"] * self.condition.per_eye]
        return results.with_columns(pl.col("is_case").max().over(unit)).unique(unit, keep=keep, maintain_order=True)

    @cached_property
    def visits(self) -> pl.DataFrame:
        """One row for each person and wave. Either eye makes a case or a flag, and the eyes' numbers are averaged."""
        at_first = self.one_of_each_eye(self.results, "wave", keep="first")
        either = ["is_case", "was_flagged", "own_score"]
        others = ~cs.by_name("person", "wave", *either) & ~cs.binary()
        return at_first.group_by("person", "wave", maintain_order=True).agg(
            pl.col(either).max(), (cs.float() & others).mean(), (~cs.float() & others).drop_nulls().first()
        )

    @cached_property
    def people(self) -> pl.DataFrame:
        """Each person once: at their first visit in a wave that has labels, or else at their first visit."""
        return in_labelled_waves(self.visits).unique("person", keep="first", maintain_order=True)

    @cached_property
    def waves(self) -> list[str]:
        """The waves' names, from the earliest."""
        rank = self.visits.select("wave", "occasion", nth=pl.int_range(pl.len()).over("person"))
        return rank.group_by("wave").mean().sort("nth", "occasion", "wave")["wave"].to_list()


def held_out_results(results: pa.Table, condition: Condition) -> pl.DataFrame:
    """Take results with each variant's score and flag as a model that never saw the person gave them."""
    scores, flags = zip(*condition.variants.values(), strict=True)
    frame = to_frame(results, [*results.column_names, *held_out_inputs([*scores, *flags])])
    return frame.with_columns(cs.float().fill_nan(None)).with_columns(
        *(held_out(name).cast(pl.Float64) for name in scores),
        *(held_out(name).cast(pl.Boolean) for name in flags),
        own_score="score",
        was_flagged="flagged",
        is_held_out=IS_HELD_OUT,
        is_out_of_fold=IS_OUT_OF_FOLD,
    )


def in_labelled_waves(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop the rows of the waves that have no label, except for the people who are in no other."""
    rows = rows.with_columns(wave_has_labels=pl.col("is_case").is_not_null().any().over("wave"))
    return rows.filter(pl.col("wave_has_labels") == pl.col("wave_has_labels").max().over("person"))


def strata_of(rows: pl.DataFrame, stratifier: Stratifier) -> Iterator[StratumRows]:
    return divide(stratifier, lambda name: rows[name].to_arrow(), len(rows))


def _nth_visit() -> pl.Expr:
    """Number each person's visits from 1. Dates that lie close together are one visit, unless their numbers differ."""
    is_soon = pl.col("exam_date").to_physical().diff() <= SAME_VISIT_DAYS
    is_same = (pl.col("occasion").diff() == 0) | (is_soon & (pl.col("visit").diff().fill_null(0) == 0))
    return (~is_same.fill_null(False)).cum_sum().over("person")


def _find_waves(results: pl.DataFrame) -> tuple[pl.Expr, str]:
    """Tell which wave each result is of, by the first of four rules that fits."""
    for name in results.columns:
        if name.startswith(KEPT) and plain(name.removeprefix(KEPT)) in ("wave", "visit"):
            return pl.col(name).fill_null("missing"), f"the column {name.removeprefix(KEPT)}"
    if not results["visit"].has_nulls():
        return pl.col("visit").cast(pl.String).str.strip_suffix(".0"), "the visit's number"
    visits = results.select("person", "nth_visit", source=SOURCE.name).unique()
    returning = visits.filter(pl.col("nth_visit").max().over("person") > 1)
    if len(returning) and returning.select("person", "source").is_unique().mean() > 0.9:  # type: ignore[operator]
        return pl.col(SOURCE.name), "the source"
    return pl.col("nth_visit").cast(pl.String), "the order of each person's visits"
