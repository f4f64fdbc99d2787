"""The nightly flow."""

from prefect import flow, get_run_logger

from octdx.errors import OctdxError
from octdx.pipeline.run import Options, run_programme
from octdx.pipeline.summary import RunSummary
from octdx.programme import load_programme
from octdx.stats.disclosure import disclose

from .tasks import StepsAsTasks


@flow(name="score-programme", persist_result=False)
def score_programme(programme: str, cohort: str | int | None = None, accept_loss: bool = False) -> list[RunSummary]:
    """Score a programme's cohorts and publish their tables. If any fails, the flow fails after the others.

    Args:
        programme: The programme file's path or URL.
        cohort: Only this cohort.
        accept_loss: Publish even if a tenth of the rows have gone.
    """
    log, summaries, failures = get_run_logger(), [], []
    only = None if cohort is None else str(cohort)  # `-p cohort=2024` arrives as a number
    for name, outcome in run_programme(load_programme(programme), only, Options(StepsAsTasks(), accept_loss)):
        if isinstance(outcome, OctdxError):
            failures.append(
                f"Cohort {name} failed: {outcome}{' The `status` table names the file.' * bool(outcome.file)}"
            )
            continue
        used, rejected = (disclose(outcome.facts[count]) for count in ("rows_used", "rows_rejected"))
        log.info("Cohort %s: about %s scans used and %s rejected, in run %s", name, used, rejected, outcome.run_id)
        for warning in outcome.warnings:
            log.warning("Cohort %s: %s", name, warning)
        summaries.append(outcome)
    if failures:
        raise OctdxError("\n".join(failures))
    return summaries
