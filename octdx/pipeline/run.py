"""Runs a programme's cohorts. However an attempt goes, it ends with the withdrawn out and the tables in order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from octdx.errors import ConfigurationError, OctdxError
from octdx.pipeline.failures import failing_safely, unexpected
from octdx.pipeline.job import Job
from octdx.pipeline.mirror import mirror_current
from octdx.pipeline.night import Options, score_night
from octdx.pipeline.observer import Observer
from octdx.pipeline.output import CohortOutput, published_cohorts
from octdx.pipeline.presence import present_in
from octdx.pipeline.status import point_status_at_current, write_status
from octdx.pipeline.summary import RunSummary
from octdx.pipeline.withdrawal import take_out_withdrawn, warn_of_near_misses
from octdx.pipeline.withdrawn_list import check_sites_named
from octdx.pipeline.workers.cluster import Cluster
from octdx.programme import Programme, load_programme, salvage_programme
from octdx.storage import Location
from octdx.storage.patience import waiting_once

__all__ = ["Options", "load_for_night", "run_cohort", "run_programme", "withdraw_from"]

MAY_STAY = "Withdrawn people may still be in this cohort's tables."
TAKEN_OUT = "Newly withdrawn people were taken out of this cohort's tables all the same."


def load_for_night(where: str, only: str | None = None) -> Programme:
    """A mistake in the file fails the night of its cohorts as any other would, as far as the file can be read."""
    try:
        return load_programme(where)
    except ConfigurationError as error:
        mistake = error

    def night(output: CohortOutput) -> RunSummary:
        raise ConfigurationError(str(mistake))

    lines, programme = [str(mistake)], salvage_programme(where)
    with waiting_once():
        for name in programme.cohorts if programme else ():
            assert programme
            try:
                _attempt(programme, name, night if only in (None, name) else None, Observer())
            except OctdxError as error:
                if more := str(error).removeprefix(str(mistake)).strip():
                    lines.append(f"Cohort {name}: {more}")
    if not programme or not programme.cohorts:
        lines.append("Nothing was run, so `status` is as it was, and any withdrawn people may still be in the tables.")
    elif not programme.withdrawn:
        lines.append("No `withdrawn` list was read, so any withdrawn people may still be in the tables.")
    raise ConfigurationError("\n".join(lines))


def run_programme(
    programme: Programme, only: str | Sequence[str] | None, options: Options
) -> Iterator[tuple[str, RunSummary | OctdxError]]:
    """Each cohort's name and outcome. One that fails does not stop the others.

    Last come any other cohorts of the output that withdrawn people had to be taken out of.
    """
    chosen, failed = programme.chosen(only), False
    with waiting_once(), Cluster() as cluster:
        for name in chosen:
            try:
                yield name, run_cohort(programme, name, cluster, options, alongside=chosen)
            except OctdxError as error:
                failed = True
                yield name, error
        try:
            with failing_safely():
                others = published_cohorts(Location.of(programme.output)) if programme.withdrawn else []
        except OctdxError:
            if failed:  # and so the output's failure has been reported
                return
            raise
        for name in (name for name in others if name not in chosen):
            try:
                if summary := withdraw_from(programme, name, options.observer):
                    yield name, summary
            except OctdxError as error:
                yield name, OctdxError(str(error), error.file)  # never one to retry: it is not tonight's cohort


def run_cohort(
    programme: Programme, name: str, cluster: Cluster, options: Options, alongside: Sequence[str] = ()
) -> RunSummary:
    def night(output: CohortOutput) -> RunSummary:
        cohort = programme.cohorts[name]
        others = [programme.withdrawn, *(each.standard_population for each in programme.cohorts.values())]
        # Which may lie in an input folder.
        cohort = cohort.model_copy(update={"exclude": [*cohort.exclude, *filter(None, others)]})
        check_sites_named(programme, name)
        job = Job.of(programme, output)
        job.check_fits_output(replaced=[name, *alongside])
        with job.using_scratch():
            return score_night(job, cohort, programme.withdrawn, cluster, options)

    summary = _attempt(programme, name, night, options.observer)
    assert summary
    return summary


def withdraw_from(programme: Programme, name: str, observer: Observer) -> RunSummary | None:
    """For a cohort that is not being scored. None if it holds nobody who has withdrawn."""
    return _attempt(programme, name, None, observer)


def _attempt(
    programme: Programme, name: str, night: Callable[[CohortOutput], RunSummary] | None, observer: Observer
) -> RunSummary | None:
    """Each part is tried whatever became of those before it, so any attempt finishes the work of a killed one."""
    output, summary = CohortOutput(Location.of(programme.output), name), None
    errors: list[Exception] = []
    with ExitStack() as stack:
        with _noting(errors):
            stack.enter_context(present_in(output))
            summary = night(output) if night else None
        with _noting(stayed := list[Exception]()):
            if programme.withdrawn:  # read again: it may have grown during the night
                check_sites_named(programme, name)
                taken_out = take_out_withdrawn(output, programme.withdrawn, observer)
                summary = taken_out or summary
                if errors and isinstance(first := errors[0], OctdxError):
                    told = [*([TAKEN_OUT] if taken_out else []), *warn_of_near_misses(output, programme.withdrawn)]
                    errors[0] = type(first)(" ".join([str(first), *told]), first.file) if told else first
        if stayed:
            errors = [_with_withdrawal_failure(errors[0] if errors else None, _explained(stayed[0]))]
        with _noting(errors):
            mirror_current(output)
        with _noting(errors):
            if errors:
                failure = _explained(errors[0])
                write_status(output, "failed", str(failure), failure.file)
            elif night and summary:
                write_status(output, "unchanged" if summary.unchanged else "published", " ".join(summary.warnings))
            else:
                point_status_at_current(output)
    if errors:
        raise errors[0]
    return summary


@contextmanager
def _noting(errors: list[Exception]) -> Iterator[None]:
    try:
        with failing_safely():
            yield
    except Exception as error:
        errors.append(error)


def _explained(error: Exception) -> OctdxError:
    return error if isinstance(error, OctdxError) else unexpected(error)


def _with_withdrawal_failure(first: Exception | None, failure: OctdxError) -> OctdxError:
    cause = _explained(first or failure)
    texts = dict.fromkeys([str(cause), MAY_STAY, str(failure)])
    return type(cause)(" ".join(texts), cause.file)
