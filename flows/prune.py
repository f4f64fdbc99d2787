"""The flow that prunes an output."""

from collections.abc import Sequence
from functools import partial
from typing import cast

from prefect import flow, get_run_logger
from prefect.states import Completed

from octdx.errors import ConfigurationError, OctdxError
from octdx.operations import prune as operation
from octdx.programme import load_programme

from .failing import failing_plainly
from .tasks import RETRY_SECONDS, as_task


@flow(name="prune", persist_result=False, retries=0)
@failing_plainly
def prune(
    programme: str, keep_runs: int = 1, dry_run: bool = False, retry_seconds: Sequence[float] = RETRY_SECONDS
) -> None:
    """Delete old runs, unused pieces, and all that holds a withdrawn person.

    Nobody is there to confirm, so a cohort that is not in the programme stays, and the run ends as Attention.

    Args:
        programme: The programme file's path or URL.
        keep_runs: Each cohort's latest runs to keep, with the current one.
        dry_run: Only log what would be deleted.
        retry_seconds: How long to wait before each new attempt, when the store fails.
    """
    if keep_runs < 1:
        raise ConfigurationError("keep_runs must be at least 1, which is the current run.")
    work = partial(_prune, programme, keep_runs, dry_run)
    pruning = as_task("prune", work, retry_seconds)
    # The numbers and sizes of files stay out, since they can tell how many scans there are.
    for each in pruning.removals:
        whose = f" of cohort {each.cohort}" if each.cohort else ""
        get_run_logger().info("%s %s%s: %s.", "Would delete" if dry_run else "Deleted", each.what, whose, each.why)
    if failures := [f"Cohort {name} is not pruned: {why}" for name, why in pruning.left.items()]:
        raise OctdxError("\n".join([*failures, *pruning.warnings]))
    return cast(None, Completed(name="Attention", message="\n".join(pruning.warnings)) if pruning.warnings else None)


def _prune(where: str, keep_runs: int, dry_run: bool) -> operation.Pruning:
    programme = load_programme(where)
    planned = operation.plan_pruning(programme, keep_runs, keep_retired=True)
    return planned if dry_run else operation.prune(programme, planned, keep_runs, keep_retired=True)
