"""Runs a programme's cohorts.

However scoring goes, a cohort's run ends in the same way: withdrawn people are removed, `tables/` is made to match the
current run, and `status` is written. So any run also finishes the work of one that was killed.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from octdx.errors import ConfigurationError, OctdxError
from octdx.pipeline.cohort import score_cohort
from octdx.pipeline.context import Options
from octdx.pipeline.failures import failing_safely, unexpected
from octdx.pipeline.file_states import read_held
from octdx.pipeline.findings import WITHDRAWN_MAY_REMAIN, WITHDRAWN_REMOVED, Finding, FindingKind
from octdx.pipeline.heartbeat import heartbeat
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.observer import Observer
from octdx.pipeline.outcome import Outcome
from octdx.pipeline.output import CohortOutput, published_cohorts
from octdx.pipeline.tables import blank_withdrawn_name, copy_current_tables, point_status_at, write_status
from octdx.pipeline.withdrawal import find_near_misses, remove_withdrawn
from octdx.pipeline.withdrawn_list import WithdrawnList, check_sites_named
from octdx.pipeline.workers import Workers
from octdx.pipeline.workers.cluster import Cluster
from octdx.programme import Programme, load_programme, salvage_programme
from octdx.storage import Location, remembering_outages

__all__ = ["Options", "load_for_run", "run_cohort", "run_programme", "withdraw_from"]

CANCELLED = "The run was cancelled before it finished. Every table is whole, and the next run finishes the job."

log = logging.getLogger(__name__)


def run_programme(programme: Programme, only: str | Sequence[str] | None, options: Options) -> Iterator[Outcome]:
    """Run each chosen cohort. One that fails does not stop the others.

    Last come the output's other cohorts, if withdrawn people had to be removed from them.
    """
    chosen, has_failed = programme.chosen(only), False
    with remembering_outages(), Cluster() as cluster:
        for name in chosen:
            outcome = run_cohort(programme, name, cluster, options, alongside=chosen)
            has_failed |= bool(outcome.error)
            yield outcome
        if options.dry_run:
            return
        try:
            with failing_safely():
                published = published_cohorts(Location.of(programme.output)) if programme.withdrawn else []
        except OctdxError:
            if has_failed:  # and so the output's failure has been reported
                return
            raise
        for name in published:
            if name not in chosen and (withdrawal := withdraw_from(programme, name, options.observer)):
                yield withdrawal


def run_cohort(
    programme: Programme, name: str, workers: Workers, options: Options, alongside: Sequence[str] = ()
) -> Outcome:
    """Score and publish one cohort. `alongside` names the cohorts that are run with it, and so get the same `keep`."""
    if options.dry_run:
        return _try_cohort(programme, name, workers, options, alongside)
    with _running(programme, name) as output:
        try:
            with failing_safely():
                outcome = score_cohort(programme, output, workers, options, alongside)
        except OctdxError as error:
            outcome = Outcome.failure(name, error)
        except Exception as error:  # which only OCTDX_TRACEBACK lets through
            _finish(programme, output, Outcome.failure(name, unexpected(error)), options.observer)
            raise
        return _finish(programme, output, outcome, options.observer)


def withdraw_from(programme: Programme, name: str, observer: Observer) -> Outcome | None:
    """Remove withdrawn people from a cohort that is not being scored. None if it holds none of them."""
    with _running(programme, name) as output:
        outcome = _apply_withdrawn_list(programme, output, None, observer)
        if outcome and outcome.error:
            return _update_tables(output, outcome)
        try:
            with failing_safely():
                point_status_at(output, copy_current_tables(output))
                _blank_withdrawn_name(programme, output)
        except OctdxError as error:
            return _record(output, Outcome.failure(name, error))
        return outcome


def load_for_run(where: str, only: str | None = None) -> Programme:
    """Load a programme file. A mistake in it fails its cohorts as any other would, as far as it can be read."""
    try:
        return load_programme(where)
    except ConfigurationError as error:
        mistake = error
    programme, lines = salvage_programme(where), [str(mistake)]
    if not programme or not programme.cohorts:
        lines.append("Nothing was run, so `status` is as it was, and any withdrawn people may still be in the tables.")
        raise ConfigurationError("\n".join(lines))
    with remembering_outages():
        for name in programme.cohorts:
            if only in (None, name):
                with _running(programme, name) as output:
                    outcome = _finish(programme, output, Outcome.failure(name, mistake), Observer())
                told = " ".join(outcome.warnings)
            else:
                withdrawal = withdraw_from(programme, name, Observer())
                told = withdrawal.detail if withdrawal and withdrawal.error else ""
            lines += [f"Cohort {name}: {told}"] if told else []
    if not programme.withdrawn:
        lines.append("No `withdrawn` list was read, so any withdrawn people may still be in the tables.")
    raise ConfigurationError("\n".join(lines))


def _try_cohort(
    programme: Programme, name: str, workers: Workers, options: Options, alongside: Sequence[str]
) -> Outcome:
    """Do a dry run. However it ends, it withdraws nobody and leaves `tables/` alone."""
    output = CohortOutput(Location.of(programme.output), name)
    try:
        with heartbeat(output), failing_safely():
            outcome = score_cohort(programme, output, workers, options, alongside)
            if not outcome.is_new_run and (current := output.current()):
                return replace(outcome, held=read_held(output, current))
            return outcome
    except OctdxError as error:
        return Outcome.failure(name, error)


@contextmanager
def _running(programme: Programme, name: str) -> Iterator[CohortOutput]:
    """Mark a cohort as being run, and say so in `status` if the run is cancelled."""
    output = CohortOutput(Location.of(programme.output), name)
    with heartbeat(output):
        try:
            yield output
        except BaseException as error:
            if not isinstance(error, Exception):  # Ctrl-C, SIGTERM, or Prefect's cancellation
                with suppress(Exception):
                    write_status(output, Outcome.failure(name, OctdxError(CANCELLED)))
            raise


def _finish(programme: Programme, output: CohortOutput, outcome: Outcome, observer: Observer) -> Outcome:
    outcome = _update_tables(output, _apply_withdrawn_list(programme, output, outcome, observer) or outcome)
    if outcome.failed_file and programme.withdrawn:
        with suppress(OctdxError), failing_safely():  # the run has failed already, and pruning tries again
            _blank_withdrawn_name(programme, output)
    log.info("Cohort %s: %s.", outcome.cohort, outcome.state)
    return outcome


def _blank_withdrawn_name(programme: Programme, output: CohortOutput) -> None:
    blank_withdrawn_name(output, WithdrawnList.read_for_run(programme.withdrawn, output.current()))


def _apply_withdrawn_list(
    programme: Programme, output: CohortOutput, outcome: Outcome | None, observer: Observer
) -> Outcome | None:
    """Apply the list to the current run, and add what happened to the outcome so far.

    The list is read again, since it may have grown while the cohort was scored.
    """
    if not programme.withdrawn:
        return outcome
    try:
        with failing_safely():
            check_sites_named(programme, output.cohort)
            withdrawal = remove_withdrawn(output, programme.withdrawn, observer)
            if outcome and outcome.error:
                removed = [WITHDRAWN_REMOVED] if withdrawal else []
                return outcome.with_findings(*removed, *find_near_misses(output, programme.withdrawn))
            if withdrawal and outcome:
                return withdrawal.with_findings(*(f for f in outcome.needing_attention if f not in withdrawal.findings))
            return withdrawal or outcome
    except OctdxError as error:
        failure = outcome if outcome and outcome.error else Outcome.failure(output.cohort, error)
        return failure.with_findings(WITHDRAWN_MAY_REMAIN, Finding(FindingKind.WITHDRAWAL_FAILED, str(error)))


def _update_tables(output: CohortOutput, outcome: Outcome) -> Outcome:
    """Copy the current run to `tables/`, and write `status`. The first failure is the one that is reported."""
    try:
        with failing_safely():
            current = copy_current_tables(output)
            if current and any(finding.kind == FindingKind.HELD_FILES for finding in outcome.findings):
                outcome = replace(outcome, held=read_held(output, current))
    except OctdxError as error:
        return _record(output, outcome if outcome.error else Outcome.failure(output.cohort, error))
    return _record(output, outcome, current)


def _record(output: CohortOutput, outcome: Outcome, current: Manifest | None = None) -> Outcome:
    try:
        with failing_safely():
            write_status(output, outcome, current)
    except OctdxError as error:
        return outcome if outcome.error else Outcome.failure(output.cohort, error)
    return outcome
