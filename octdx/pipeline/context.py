"""What the steps need to know about the run that they are part of."""

import json
import logging
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from time import perf_counter

import polars as pl

from octdx.conditions import Condition
from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.seen import nobody_seen, read_seen
from octdx.inputs.standard_population import read_standard
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.observer import Observer
from octdx.pipeline.output import CohortOutput, current_runs, new_run_id
from octdx.pipeline.sources import LoadedSource, load_models, load_sources
from octdx.pipeline.withdrawn_list import WithdrawnList
from octdx.pipeline.workers import Workers
from octdx.programme import Programme
from octdx.scoring.analysis import Analysis, ModelSummary
from octdx.scoring.keeping import check_keep
from octdx.scoring.visits import latest_possible_date
from octdx.storage import STORE_ERRORS, Location, StoredFile, concurrently, list_all

PIECE_BYTES = 32 << 20
PARTITION_ROWS = 262_144


log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    observer: Observer = field(default_factory=Observer)
    accept_loss: bool = False
    piece_bytes: int = PIECE_BYTES
    partition_rows: int = PARTITION_ROWS  # at most, on average
    reinstate: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class StepRunner:
    """Does a run's steps where its observer can see them."""

    workers: Workers
    observer: Observer

    def do[T](self, step: str, work: Callable[[], T]) -> T:
        """Do a step in this process."""
        started = perf_counter()
        result = self.observer.step(step, work)
        log.info("Step %s took %.1f s.", step, perf_counter() - started)
        return result

    def map[Shared, Item, T](
        self, step: str, work: Callable[[Shared, Item], T], shared: Shared, items: Sequence[Item]
    ) -> list[T]:
        """Do a step on the workers, with a task for each item."""
        return self.do(step, partial(self.workers.map, work, shared, items, self.observer) if items else list)


@dataclass(frozen=True, repr=False)
class Run:
    """All that it takes to summarise and publish one cohort. It travels with each task."""

    run_id: str
    output: CohortOutput
    condition: Condition
    model_id: str  # of several models, their ids joined by `;`
    keep: tuple[str, ...]
    analysis: Analysis
    withdrawn: WithdrawnList

    @property
    def folder(self) -> Location:
        return self.output.run(self.run_id)

    @contextmanager
    def cleaning_up_on_failure(self) -> Iterator[None]:
        """Remove the run's files if the block fails before the commit. On a full disk, that makes room for `status`."""
        try:
            yield
        except BaseException:
            with suppress(OctdxError, *STORE_ERRORS):
                self.discard()
            raise

    def discard(self) -> None:
        """Remove the run's files, unless it has a manifest: then it may have been committed."""
        files = [file.location for file in list_all(self.folder)]
        if self.output.manifest(self.run_id) not in files:
            concurrently(lambda file: file.remove(empty_folders_below=self.output.root), files)


@dataclass(frozen=True, repr=False)
class ScoringRun(Run):
    """All that it takes to score the cohort's input as well."""

    sources: dict[str, LoadedSource]
    latest_date: date  # a later scan is rejected
    seen: pl.DataFrame  # each person_id with their last seen_date

    @property
    def side_files(self) -> list[StoredFile]:
        return [file for source in self.sources.values() for side in source.reader.sides for file in side.files]


def start_run(programme: Programme, output: CohortOutput) -> tuple[ScoringRun, Manifest | None]:
    """Read all that a cohort's settings name, and the manifest of its current run."""
    run_id = new_run_id()  # first, so that a later run never has an older list of the withdrawn
    cohort, keep = programme.cohorts[output.cohort], programme.keep
    reads: list[Callable] = [
        lambda: WithdrawnList.read(programme.withdrawn, cohort.id_layout),
        lambda: load_models(cohort),
        lambda: read_standard(Location.of(cohort.standard_population)) if cohort.standard_population else (),
        lambda: _read_seen(programme, output.cohort),
        output.current,
    ]
    withdrawn, models, standard, seen, current = concurrently(operator.call, reads)
    condition = next(iter(models.values())).condition
    if current and current.condition != condition.name:
        raise ConfigurationError(f"This cohort holds {current.condition} results. Give the new one another name.")
    check_keep(keep, condition)
    summaries = list(dict.fromkeys(map(ModelSummary.of, models.values())))
    sources = load_sources(output.cohort, cohort, models, keep)
    references = {name: source.bundle.scorer.reference for name, source in sources.items()}
    analysis = Analysis(cohort.strata, cohort.layout.decimal_for(""), list(standard), references, summaries)
    analysis.stratifiers(condition, keep)  # so that a mistake in them is told before the work
    model_id = ";".join(sorted({each.model_id for each in models.values()}))
    shared = (run_id, output, condition, model_id, keep, analysis, withdrawn)
    return ScoringRun(*shared, sources, latest_possible_date(), seen), current


def _read_seen(programme: Programme, cohort: str) -> pl.DataFrame:
    if not programme.seen:
        return nobody_seen()
    layout = programme.cohorts[cohort].id_layout
    return read_seen(Location.of(programme.seen), layout, cohort, programme.cohorts, latest_possible_date())


def check_same_keep(run: Run, alongside: Sequence[str]) -> None:
    """Refuse a `keep` that differs from another cohort's: a BI tool reads a table's folder as one table."""
    for other in current_runs(run.output.root, apart_from=[run.output.cohort, *alongside]):
        if other.keep != run.keep:
            raise ConfigurationError(
                f"Cohort {other.cohort} in this output has keep = {json.dumps(other.keep)}, and a table has the same "
                "columns in every cohort. Use that `keep`, run both cohorts together, or name another output."
            )
