"""The nightly flow."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from prefect import flow, get_run_logger

from octdx.errors import OctdxError, StoreError
from octdx.pipeline.run import Options, run_programme
from octdx.pipeline.summary import RunSummary
from octdx.programme import Programme, load_programme

from .artifacts import show_cohort
from .disclosure import describe_failure, describe_run
from .tasks import RETRY_SECONDS, StepsAsTasks, as_task

Outcomes = dict[str, RunSummary | OctdxError | None]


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
    loaded = as_task("load", partial(load_programme, programme), retry_seconds)
    only = None if cohort is None else str(cohort)  # `-p cohort=2024` arrives as a number
    outcomes: Outcomes = dict.fromkeys(loaded.chosen(only))
    with suppress(_StoreStillFails):  # it is reported below, with the other failures
        as_task("cohorts", partial(_attempt, loaded, outcomes, Options(StepsAsTasks(), accept_loss)), retry_seconds)
    if failures := [describe_failure(name, each) for name, each in outcomes.items() if isinstance(each, OctdxError)]:
        raise OctdxError("\n".join(failures))
    return [each for each in outcomes.values() if isinstance(each, RunSummary)]


class _StoreStillFails(StoreError):
    pass


def _attempt(programme: Programme, outcomes: Outcomes, options: Options) -> None:
    """Runs the cohorts that have no outcome yet, or that the store failed."""
    log = get_run_logger()
    due = {name: programme.cohorts[name] for name, each in outcomes.items() if isinstance(each, StoreError | None)}
    # Together, since cohorts that share a table can change `keep` only in one run.
    for name, outcome in run_programme(programme.model_copy(update={"cohorts": due}), None, options):
        outcomes[name] = outcome
        if isinstance(outcome, OctdxError):
            log.error(describe_failure(name, outcome))
        else:
            log.info("Cohort %s: %s", name, describe_run(outcome))
            for warning in outcome.warnings:
                log.warning("Cohort %s: %s", name, warning)
        show_cohort(name, outcome, programme.keep)
    if waiting := [name for name in due if isinstance(outcomes[name], StoreError)]:
        raise _StoreStillFails(f"The store failed for {', '.join(waiting)}.")
