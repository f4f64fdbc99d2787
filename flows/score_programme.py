"""The nightly flow."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import cast

from prefect import flow, get_run_logger
from prefect.states import Completed

from octdx.errors import OctdxError, StoreError
from octdx.pipeline.outcome import Outcome
from octdx.pipeline.run import Options, load_for_run, run_programme
from octdx.programme import Programme

from .artifacts import show_cohort, show_strata
from .disclosure import describe_attention, describe_failure, describe_run
from .failing import failing_plainly
from .tasks import RETRY_SECONDS, StepsAsTasks, as_task

Outcomes = dict[str, Outcome]  # by cohort


@flow(name="score-programme", persist_result=False, retries=0)
@failing_plainly
def score_programme(
    programme: str,
    cohort: str | int | None = None,
    accept_loss: bool = False,
    retry_seconds: Sequence[float] = RETRY_SECONDS,
    reinstate: bool = False,
) -> list[Outcome]:
    """Score a programme's cohorts and publish their tables. If any fails, the flow fails after the others.

    If one needs attention, the flow run completes in a state named Attention, which an automation can alert on.

    Args:
        programme: The programme file's path or URL.
        cohort: Only this cohort.
        accept_loss: Publish even if over 1% of the scans have gone.
        retry_seconds: How long to wait before each new attempt, when the store fails.
        reinstate: Bring back the people who are no longer on the `withdrawn` list.
    """
    only = None if cohort is None else str(cohort)  # `-p cohort=2024` arrives as a number
    loaded = as_task("load", partial(load_for_run, programme, only), retry_seconds)
    outcomes: Outcomes = {}
    run_cohorts = partial(
        _run_cohorts, loaded, only, Options(StepsAsTasks(), accept_loss, reinstate=reinstate), outcomes
    )
    with suppress(_StoreStillFails):  # it is reported below, with the other failures
        as_task("cohorts", run_cohorts, retry_seconds)
    if failures := [describe_failure(outcome) for outcome in outcomes.values() if outcome.error]:
        raise OctdxError("\n".join(failures))
    done = list(outcomes.values())
    if urgent := [describe_attention(outcome) for outcome in done if outcome.needing_attention]:
        # Prefect records the state, and gives the caller its data.
        return cast(list[Outcome], Completed(name="Attention", message="\n".join(urgent), data=done))
    return done


class _StoreStillFails(StoreError):
    pass


def _run_cohorts(programme: Programme, only: str | None, options: Options, outcomes: Outcomes) -> None:
    """Run every chosen cohort or, on a retry, only those that the store failed."""

    def failed_by_store() -> list[str]:
        chosen = programme.chosen(only)
        return [name for name in chosen if name in outcomes and isinstance(outcomes[name].error, StoreError)]

    to_run = failed_by_store() or programme.chosen(only)
    for outcome in run_programme(programme, to_run, options):
        earlier = outcomes.get(outcome.cohort)
        # Any other cohort has only had withdrawn people removed, which does not undo its failure.
        if outcome.cohort in to_run or not (earlier and earlier.error):
            outcomes[outcome.cohort] = outcome
            _report(outcome)
    if waiting := failed_by_store():
        raise _StoreStillFails(f"The store failed for {', '.join(waiting)}.")


def _report(outcome: Outcome) -> None:
    log = get_run_logger()
    if outcome.summary:
        log.info("Cohort %s: %s", outcome.cohort, describe_run(outcome.summary, outcome.is_new_run))
        for warning in outcome.warnings:
            log.warning("Cohort %s: %s", outcome.cohort, warning)
        show_strata(outcome.cohort, outcome.summary)
    else:
        log.error(describe_failure(outcome))
    show_cohort(outcome)
