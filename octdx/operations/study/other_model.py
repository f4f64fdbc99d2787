"""Scores a study's scans again with the model that `--compare` names. Nothing is published."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl
import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.inputs.layout import Layout
from octdx.models import Bundle
from octdx.operations.opening import CurrentRun
from octdx.operations.study.accuracy import COMPARED_COLUMNS
from octdx.operations.study.cohort import StudyCohort, held_out_results
from octdx.schema.scans import Scans
from octdx.schema.visit_order import visit_order
from octdx.scoring.carrying import carry_across
from octdx.scoring.corrections import FileOrder
from octdx.scoring.deciding import decide_people
from octdx.scoring.measuring import measure_scans, reader_for
from octdx.storage import Location

_EXAM = ["person_id", "occasion", "eye"]
_SAME_VALUE = 0.02  # as a share: two forms of one scan give slightly different means


def with_other_model(cohort: StudyCohort, other: Bundle) -> tuple[StudyCohort, list[str]]:
    """Add the other model's held-out score and flag to the results. Say which sources it cannot score."""
    if other.condition.name != cohort.condition.name:
        raise ConfigurationError(
            f"--compare names a {other.condition.name} model, in a study of {cohort.condition.name}."
        )
    batches, layouts, refusals = [], [], {}
    for source, layout, files in _inputs(cohort):
        try:
            reader = reader_for(other, layout, carrying=True)
            batches += [scans for file in files for scans in reader.read_file(Location(file))]
            layouts.append(layout)
        except ConfigurationError as error:
            refusals[source] = error
    if not batches:
        reason = next(iter(refusals.values()), "Its files are empty now.")
        raise ConfigurationError(f"The model to compare with cannot score this cohort. {reason}{_advice(cohort.run)}")
    results = _joined(cohort, _score(other, batches, layouts), other)
    notes = [f"The compared model cannot score the source {source}. {error}" for source, error in refusals.items()]
    return replace(cohort, results=results), notes


def _inputs(cohort: StudyCohort) -> Iterator[tuple[str, Layout, list[str]]]:
    """List each source's layout, and the files that the run read. An output folder alone does not hold the layouts."""
    run, name = cohort.run, cohort.manifest.cohort
    settings = run.programme.cohorts[name].all_sources(name) if run.programme else {}
    devices = {model.model_id: model.device for model in cohort.models}
    for (source,), results in cohort.results.group_by("source", maintain_order=True):
        layout = settings[source].layout if source in settings else Layout()
        layout = layout.model_copy(update={"device": layout.device or devices[results["model_id"][0]]})
        yield source, layout, results["source_file"].str.split(" / ").explode().unique().sort().to_list()


def _score(other: Bundle, batches: list[Scans], layouts: list[Layout]) -> pl.DataFrame:
    measured = [measure_scans(other, scans) for scans in carry_across(batches)]
    rows = pa.concat_tables(measured, promote_options="permissive")
    results = decide_people(other, FileOrder.of_rows(rows, *layouts).reject_corrected(rows)).results
    return held_out_results(results, other.condition).with_columns(occasion=visit_order())


def _joined(cohort: StudyCohort, scored: pl.DataFrame, other: Bundle) -> pl.DataFrame:
    """Pair the results. Both models must have read the same values, or the test would compare the readings."""
    used = {name for model in cohort.models for name in (*model.measurements[:1], *model.covariates)}
    shared = [
        name for name in (*other.scorer.measurements, *other.scorer.covariates) if name in used - {"score", "sex"}
    ]
    theirs = scored.select(*_EXAM, pl.col("score", "flagged", *shared).name.prefix("compared_"), is_scored=True)
    results = cohort.results.join(theirs, _EXAM, "left", nulls_equal=True, maintain_order="left")
    agrees = (pl.col(name).is_close(pl.col(f"compared_{name}"), rel_tol=_SAME_VALUE) for name in shared)
    is_paired = pl.all_horizontal(pl.col("is_scored").is_not_null(), *(each.fill_null(True) for each in agrees))
    paired, both = results.select(is_paired.sum().alias("paired"), pl.col("is_scored").count()).row(0)
    if not paired or paired < 0.99 * both:
        raise ConfigurationError(f"The input no longer reads as it did in the run. Run again.{_advice(cohort.run)}")
    return results.select(*cohort.results.columns, pl.when(is_paired).then(pl.col(COMPARED_COLUMNS)).name.keep())


def _advice(run: CurrentRun) -> str:
    return "" if run.programme else " If the files need a layout, name the programme in place of its output."
