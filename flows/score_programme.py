"""The nightly flow."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from prefect import flow, get_run_logger

from octdx.errors import OctdxError, StoreError
from octdx.pipeline.run import Options, load_for_night, run_programme
from octdx.pipeline.summary import RunSummary
from octdx.programme import Programme

from .artifacts import show_cohort, show_strata
from .disclosure import describe_failure, describe_run
from .tasks import RETRY_SECONDS, StepsAsTasks, as_task

Outcomes = dict[str, RunSummary | OctdxError]


@flow(name="score-programme", persist_result=False, retries=0)
def score_programme(
    programme: str,
    cohort: str | int | None = None,
    accept_loss: bool = False,
    retry_seconds: Sequence[float] = RETRY_SECONDS,
) -> list[RunSummary]:
    """Score a programme's cohorts and publish their tables. If any fails, the flow fails after the others.

    Args:
        programme: The programme file's path or URL.
        cohort: Only this cohort.
        accept_loss: Publish even if a tenth of the rows have gone.
        retry_seconds: How long to wait before each new attempt, when the store fails.
    """
    only = None if cohort is None else str(cohort)  # `-p cohort=2024` arrives as a number
    loaded = as_task("load", partial(load_for_night, programme, only), retry_seconds)
    outcomes: Outcomes = {}
    attempt = partial(_attempt, loaded, only, Options(StepsAsTasks(), accept_loss), outcomes)
    with suppress(_StoreStillFails):  # it is reported below, with the other failures
        as_task("cohorts", attempt, retry_seconds)
    if failures := [describe_failure(name, each) for name, each in outcomes.items() if isinstance(each, OctdxError)]:
        raise OctdxError("\n".join(failures))
    return [each for each in outcomes.values() if isinstance(each, RunSummary)]


class _StoreStillFails(StoreError):
    pass


def _attempt(programme: Programme, only: str | None, options: Options, outcomes: Outcomes) -> None:
    """The first runs every chosen cohort, and later ones only those that the store failed."""
    chosen = _failed_by_store(outcomes) or programme.chosen(only)
    for name, outcome in run_programme(programme, chosen, options):
        # Any other cohort has only had withdrawn people taken out, which makes no failed night good.
        if name in chosen or not isinstance(outcomes.get(name), OctdxError):
            outcomes[name] = outcome
            _report(name, outcome)
    if waiting := _failed_by_store(outcomes):
        raise _StoreStillFails(f"The store failed for {', '.join(waiting)}.")


def _failed_by_store(outcomes: Outcomes) -> list[str]:
    return [name for name, outcome in outcomes.items() if isinstance(outcome, StoreError)]


def _report(name: str, outcome: RunSummary | OctdxError) -> None:
    log = get_run_logger()
    if isinstance(outcome, OctdxError):
        log.error(describe_failure(name, outcome))
    else:
        log.info("Cohort %s: %s", name, describe_run(outcome))
        for warning in outcome.warnings:
            log.warning("Cohort %s: %s", name, warning)
        show_strata(outcome)
    show_cohort(name, outcome)
