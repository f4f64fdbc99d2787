"""Computes a cohort's strata, performance and drift, reading a few columns of one partition at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition
from octdx.schema.fields import SOURCE
from octdx.schema.rows import Partition, to_frame, with_columns
from octdx.schema.stratifiers import ALL, Categories, Deciles, Stratifier
from octdx.schema.tables import DRIFT, FLAGGED, MODEL_ID, PROGRESSING, UNGRADABLE
from octdx.scoring.analysis import Analysis
from octdx.scoring.out_of_fold import IS_HELD_OUT, IS_OUT_OF_FOLD, held_out, held_out_inputs
from octdx.stats.drift import measure_drift
from octdx.stats.labelled import Labelled, Selected, Variant
from octdx.stats.performance import rank_among
from octdx.stats.rates import Cell, cell_of
from octdx.stats.reference import Reference
from octdx.stats.statistics import Curve, Row, Statistics
from octdx.stats.strata import Grouping, Label, decile_edges, decile_of, find_groupings
from octdx.stats.sums import StratumSums
from octdx.stats.verification import Verification, unbiased_figures

_SITES = Categories("site", "site")
_IS_TESTED = pl.col("is_labelled") & pl.col("is_held_out")  # the results that performance is computed from


def compute_statistics(
    partitions: Sequence[Partition], condition: Condition, analysis: Analysis, keep: Sequence[str] = ()
) -> Statistics:
    """Compute the figures of each stratum."""
    chosen = analysis.stratifiers(condition, keep)
    cohort = _CohortResults(partitions, condition, analysis.standard)
    # Before the labelled results are gathered, so that a column of percentiles is never in memory beside them.
    groupings = {each: cohort.groupings(each) for each in dict.fromkeys([*chosen, condition.roc_stratifier])}
    labelled = cohort.labelled([each.model_id for each in analysis.models])
    strata: list[Row] = []
    performance: list[Row] = []
    curves: list[Curve] = []
    for stratifier in groupings:
        # Two models' scores are on different scales.
        undefined = {"mean_score": None} if len(analysis.models) > 1 and SOURCE.name not in stratifier.columns else {}
        for stratum in cohort.strata(stratifier, groupings[stratifier]):
            key = {"stratifier": stratifier.name, "stratum": stratum.label.name, "stratum_order": stratum.order}
            if stratifier in chosen:
                edges = {"lower": stratum.label.lower, "upper": stratum.label.upper}
                strata.append({**key, **edges, **stratum.figures, **undefined})
            if stratifier in chosen and stratum.n_labelled:
                figures = labelled.figures(stratum.labelled_rows, stratum.verification)
                performance += [{**key, **stratum.training, **row} for row in figures]
            if stratifier in (ALL, condition.roc_stratifier):
                name = condition.name_group(stratum.label)
                curves += labelled.curves(name, stratum.labelled_rows, stratum.verification)
    return Statistics(strata, performance, curves, list(cohort.warn_of_empty_cells()))


def compute_drift(partitions: Iterable[Partition], reference: Reference | None) -> pa.Table:
    """Compare each site and month with the model's training controls."""
    drift = reference and measure_drift(reference, (partition.results for partition in partitions))
    return drift or DRIFT.without_run().from_records([])


def drift_by_source(partitions: Sequence[Partition], references: Mapping[str, Reference | None]) -> pa.Table:
    """Compare each source with the controls of its own model."""

    def of_source(name: str) -> pa.Table:
        own = (each._replace(results=each.results.filter(pc.field(SOURCE.name) == name)) for each in partitions)
        drift = compute_drift(own if len(references) > 1 else partitions, references[name])
        return drift.append_column(SOURCE.name, pa.repeat(name, len(drift)))

    return pa.concat_tables(map(of_source, references), promote_options="permissive")


def results_with_deciles(partitions: Sequence[Partition], condition: Condition) -> Iterator[pa.Table]:
    """Give each partition's results with the columns that depend on the whole cohort."""
    deciles = [each for each in condition.stratifiers if isinstance(each, Deciles)]
    edges = {each: decile_edges(load_column(partitions, each.column).to_numpy()) for each in deciles}
    for partition in partitions:
        results = partition.results
        for each in deciles:
            decile = decile_of(each.column, edges[each]).alias(each.name)
            results = with_columns(results, to_frame(results, [each.column]).select(decile))
        yield results


def load_column(partitions: Sequence[Partition], name: str) -> pa.ChunkedArray:
    """Load one column of all results. It is null in a partition that lacks it."""
    parts = (partition.results for partition in partitions)
    columns = [
        each.select([name]) if name in each.schema.names else pa.table({name: pa.nulls(len(each))}) for each in parts
    ]
    return pa.concat_tables(columns, promote_options="default")[name]


class _SummedStratum(NamedTuple):
    label: Label
    order: int
    figures: Row  # of the `strata` table
    n_labelled: int
    training: Row  # the counts of training results in the `performance` table
    verification: Verification
    labelled_rows: Selected  # among those of `_CohortResults.labelled`


class _CohortResults:
    """The results of all partitions. Only a few bytes of each result are held in memory."""

    def __init__(self, partitions: Sequence[Partition], condition: Condition, standard: Sequence[Cell]) -> None:
        self._partitions, self._variants, self._standard = partitions, condition.variants, standard
        flags = list(dict.fromkeys(flag for _, flag in self._variants.values()))
        columns = [*held_out_inputs(flags), "person_id", "label", *(["age", "sex"] if standard else [])]
        self._held = [
            results.select(
                *flags,
                *(held_out(flag).cast(pl.Boolean).alias(f"held-out {flag}") for flag in flags),
                person=pl.col("person_id").rle_id(),
                is_held_out=IS_HELD_OUT,
                is_out_of_fold=IS_OUT_OF_FOLD,
                is_labelled=pl.col("label").is_not_null(),
                is_case=pl.col("label") > 0,
                **({"cell": cell_of(standard)} if standard else {}),
            )[np.arange(len(results))]  # a copy, since a view would keep the partition's whole file mapped
            for results in self._read(columns)
        ]
        unflagged = (partition.referrals.filter(pc.field("status") != FLAGGED) for partition in partitions)
        self._referred_rows = pa.concat_tables(unflagged).drop_columns("score").combine_chunks()
        # A model without a threshold gives null flags.
        self._set_flags = [flag for flag in flags if not any(held[flag].has_nulls() for held in self._held)]

    def groupings(self, stratifier: Stratifier) -> list[Grouping]:
        return find_groupings(stratifier, self._read, self._referred(stratifier.columns))

    def strata(self, stratifier: Stratifier, groupings: Iterable[Grouping]) -> Iterator[_SummedStratum]:
        """Sum the strata that hold a result or a referred person. `all` is there even when it is empty."""
        referred, statuses = self._referred(stratifier.columns), self._referred_rows["status"].to_pylist()
        for grouping in groupings:
            sums, stratum_of_labelled = self._sum(grouping, stratifier.columns)
            numbers = referred.select(grouping.stratum).to_series()
            n_referred = Counter(zip(numbers, statuses, strict=True))
            for number in sorted({*sums.by_stratum, *numbers.drop_nulls(), *([0] if stratifier == ALL else [])}):
                yield _SummedStratum(
                    label=grouping.labels[number],
                    order=grouping.first_order + number,
                    figures=sums.figures(number)
                    | {f"n_{each}": n_referred[number, each] for each in (PROGRESSING, UNGRADABLE)},
                    n_labelled=sums.of(number)["n_labelled"],
                    training={name: sums.of(number)[name] for name in ("n_out_of_fold", "n_training")},
                    verification=sums.verification(number),
                    labelled_rows=slice(None) if stratifier == ALL else np.flatnonzero(stratum_of_labelled == number),
                )

    def labelled(self, model_ids: Sequence[str]) -> Labelled:
        """Gather the labelled results that have a score from a model which never saw their person."""
        is_case = self._of_tested(pl.col("is_case"))
        whole, is_at_biased_site = np.zeros(len(Verification._fields), int), np.zeros(len(is_case), bool)
        for site in self.strata(_SITES, self.groupings(_SITES)):
            whole += site.verification
            is_at_biased_site[site.labelled_rows] = site.verification.is_biased()
        variants = {
            name: Variant(self._ranks(score), self._tested_flags(flag))
            for name, (score, flag) in self._variants.items()
            if not any(read[score].has_nulls() for read in self._read([score]))  # as in a run of format 1
        }
        person = self._of_tested(pl.col("person").diff().fill_null(1) > 0).astype(np.int32)  # 1 where a person starts
        person[:1] = 0
        np.cumsum(person, out=person)
        model = self._models_of_tested(model_ids) if len(model_ids) > 1 else None
        unbiased = cache(partial(unbiased_figures, self._held))
        return Labelled(is_case, person, variants, is_at_biased_site, Verification(*whole).is_biased(), unbiased, model)

    def warn_of_empty_cells(self) -> Iterator[str]:
        filled = {number for held in self._held if self._standard for number in held["cell"].unique()}
        if empty := [cell for number, cell in enumerate(self._standard) if number not in filled]:
            ages = dict.fromkeys(f"{cell.low:g} ({cell.sex})" if cell.sex else f"{cell.low:g}" for cell in empty)
            yield (
                "Standardised rates are null, since no result lies in the standard population's groups from age "
                f"{', '.join(ages)}. Cut the standard to the cohort's ages, or merge groups."
            )

    def _read(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        return (to_frame(partition.results, columns) for partition in self._partitions)

    def _referred(self, columns: Sequence[str]) -> pl.DataFrame:
        """Take some columns of the progressing and the ungradable, with the types that they have in the results."""
        types = to_frame(self._partitions[0].results.slice(0, 0), columns).schema
        return to_frame(self._referred_rows, columns).cast(types)

    def _sum(self, grouping: Grouping, columns: Sequence[str]) -> tuple[StratumSums, np.ndarray]:
        """Sum a grouping's strata, and note the stratum of each labelled result."""
        sums, of_labelled = StratumSums(self._set_flags, self._standard), []
        for held, read in zip(self._held, self._read([*columns, "score"]), strict=True):
            results = held.hstack(read.select("score", stratum=grouping.stratum.cast(pl.Int16)))
            sums.add(results.drop_nulls("stratum"))
            of_labelled.append(
                results.select(pl.col("stratum").filter(_IS_TESTED).fill_null(-1)).to_series().to_numpy()
            )
        return sums, np.concatenate(of_labelled)

    def _of_tested(self, value: pl.Expr) -> np.ndarray:
        return np.concatenate([held.filter(_IS_TESTED).select(value).to_series().to_numpy() for held in self._held])

    def _models_of_tested(self, model_ids: Sequence[str]) -> np.ndarray:
        number = pl.col(MODEL_ID.name).cast(pl.Enum(model_ids)).to_physical().filter(_IS_TESTED)
        parts = zip(self._held, self._read([MODEL_ID.name]), strict=True)
        return np.concatenate([held.hstack(read).select(number).to_series().to_numpy() for held, read in parts])

    def _tested_flags(self, flag: str) -> np.ndarray | None:
        flags = pl.col(f"held-out {flag}")
        is_set = flag in self._set_flags and not self._of_tested(flags.is_null()).any()
        return self._of_tested(flags) if is_set else None

    def _ranks(self, score: str) -> np.ndarray:
        def scores(wanted: pl.Expr) -> Iterable[np.ndarray]:
            for held, read in zip(self._held, self._read(held_out_inputs([score])), strict=True):
                values = read.select(held_out(score).cast(pl.Float64)).to_series()
                yield values.filter(held.select(wanted).to_series()).to_numpy()

        of_cases = np.unique(np.concatenate(list(scores(_IS_TESTED & pl.col("is_case")))))
        return np.concatenate([rank_among(of_cases, each) for each in scores(_IS_TESTED)])
