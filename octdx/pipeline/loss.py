"""Fails a run that has lost much of what the current run holds. `--accept-loss` skips these checks."""

from octdx.errors import OctdxError
from octdx.pipeline.context import Run
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.steps.assemble import Assembly
from octdx.pipeline.withdrawal import ScanCounts, count_withdrawn_scans
from octdx.pipeline.withdrawn_list import WithdrawnList, rows_withdrawn

_IF_MEANT = "run once with --accept-loss (accept_loss=true for the flow)"


def check_list_not_shortened(run: Run, current: Manifest, listed: str | None) -> None:
    """Fail if the `withdrawn` list has lost an id, which would bring that person back."""
    has_same_ids = current.withdrawn.id_layout == run.withdrawn.id_layout
    withdrawn = run.withdrawn if has_same_ids else WithdrawnList.read_for_run(listed, current)
    if withdrawn.has_lost_since(current.withdrawn):
        raise OctdxError(
            "The `withdrawn` list has lost an id since the current run, or has new ones before its end. An id that is "
            "added after a last line without a line break runs into that line's. Whoever was out stays out. Correct "
            f"the list, or if the change is meant, {_IF_MEANT}.",
            listed,
        )


def check_no_loss(assembly: Assembly, current: Manifest) -> None:
    """Fail on a tenth fewer rows or side-table matches, or on no usable scan. Withdrawn people are no loss."""
    run, totals, leaving = assembly.run, assembly.totals, ScanCounts()
    if not run.withdrawn.is_applied_in(current) and run.output.is_whole(current):
        leaving = count_withdrawn_scans(run.output, current, run.withdrawn)

    # An export is meant to lose the rows of people who withdraw.
    erased = max(0, rows_withdrawn(current.totals) + leaving.total - rows_withdrawn(totals))
    if share := _share_lost(assembly.input.rows_read, current.input.rows_read - erased):
        raise OctdxError(
            f"The input has {share:.0%} fewer rows than the current run read. Restore the missing files, or if the "
            f"loss is meant, {_IF_MEANT}."
        )
    if current.totals.rows_used > leaving.used and not totals.rows_used:
        raise OctdxError(
            "Every scan was rejected, which would empty the published tables. If the quality scale or the circle has "
            "changed, say so in the layout. To see the reasons, score into another output, or use --accept-loss."
        )
    for table, matched in assembly.matched.items():
        if share := _share_lost(matched, current.matched.get(table, 0) - leaving.used):
            raise OctdxError(
                f"Side table {table} matches {share:.0%} fewer scans than in the current run. Restore its rows, or if "
                f"the loss is meant, {_IF_MEANT}."
            )


def _share_lost(now: int, before: int) -> float | None:
    """Give the share that was lost, if it is a tenth or more."""
    return 1 - now / before if before > 0 and 10 * now <= 9 * before else None
