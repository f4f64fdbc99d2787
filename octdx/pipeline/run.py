"""Runs a programme's cohorts through the five steps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from octdx.errors import OctdxError
from octdx.inputs.files import find_inputs
from octdx.pipeline.assemble import PARTITION_ROWS, Assembly, assemble_partition, partition
from octdx.pipeline.checks import check_files, check_loss, check_not_emptied
from octdx.pipeline.cluster import Cluster
from octdx.pipeline.failures import failing_safely, unexpected
from octdx.pipeline.job import Job
from octdx.pipeline.observer import Observer
from octdx.pipeline.output import CohortOutput
from octdx.pipeline.plan import PIECE_BYTES, plan
from octdx.pipeline.publish import commit, end_attempt, write_rows
from octdx.pipeline.score import score_piece
from octdx.pipeline.summarise import Statistics, summarise
from octdx.pipeline.summary import RunSummary, facts_of
from octdx.programme import Cohort, Programme
from octdx.storage import STORE_ERRORS, Location


@dataclass(frozen=True)
class Options:
    observer: Observer = field(default_factory=Observer)
    accept_loss: bool = False
    piece_bytes: int = PIECE_BYTES
    partition_rows: int = PARTITION_ROWS


def run_programme(
    programme: Programme, only: str | None, options: Options
) -> Iterator[tuple[str, RunSummary | OctdxError]]:
    """Each cohort's name and outcome. One that fails does not stop the others."""
    chosen = programme.chosen(only)
    with Cluster() as cluster:
        for name in chosen:
            try:
                yield name, run_cohort(programme, name, cluster, options, alongside=chosen)
            except OctdxError as error:
                yield name, error


def run_cohort(
    programme: Programme, name: str, cluster: Cluster, options: Options, alongside: Sequence[str] = ()
) -> RunSummary:
    output, cohort = CohortOutput(Location.of(programme.output), name), programme.cohorts[name]
    try:
        with failing_safely():
            job = Job.of(cohort, output, programme.keep)
            job.check_fits_output(replaced=[name, *alongside])
            try:
                summary = _run(job, cohort, cluster, options)
            finally:
                with suppress(*STORE_ERRORS):
                    job.scratch.remove_folder()
            end_attempt(output, None)
    except Exception as error:
        with suppress(OctdxError, *STORE_ERRORS):  # the first failure is the one to report
            end_attempt(output, error if isinstance(error, OctdxError) else unexpected(error))
        raise
    return summary


def _run(job: Job, cohort: Cohort, cluster: Cluster, options: Options) -> RunSummary:
    observer, condition = options.observer, job.bundle.condition
    before = job.output.current()
    inputs = find_inputs(cohort.input, cohort.exclude, job.output.own_folders)
    pieces = observer.step("plan", partial(plan, job, inputs.files, options.piece_bytes))
    receipts = observer.step("score", partial(cluster.map, score_piece, job, pieces, observer))
    rows_read = check_files((each for receipt in receipts for each in receipt.tallies), condition)
    if before and not options.accept_loss:
        check_loss(rows_read, before["rows_read"])
    partitions = partition([each.fingerprint for each in receipts if each.tallies], rows_read, options.partition_rows)
    assembly = Assembly(observer.step("assemble", partial(cluster.map, assemble_partition, job, partitions, observer)))
    facts = facts_of(rows_read, receipts, assembly)
    if before and not options.accept_loss:
        check_not_emptied(facts["rows_used"], before["rows_used"])
    # Each of these is serial, so two workers take one each.
    both: list[Callable[[Job], Any]] = [partial(work, assembly=assembly) for work in (write_rows, _summarise)]
    _, statistics = observer.step("summarise", partial(cluster.map, _call, job, both, observer))
    is_current = observer.step("publish", partial(commit, job, statistics, facts, before["run_id"] if before else None))
    return RunSummary.of(job, assembly, facts, statistics, is_current, inputs.passed_over)


def _summarise(job: Job, assembly: Assembly) -> Statistics:
    return summarise(assembly.column, job.bundle.condition, job.stratifiers)


def _call(job: Job, work: Callable[[Job], Any]) -> Any:
    return work(job)
