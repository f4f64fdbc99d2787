"""Judges what a run has lost of the current run. docs/reference/loss.md has the rules in words."""

from collections.abc import Iterator
from dataclasses import replace

from octdx.errors import OctdxError
from octdx.pipeline.comparison import Comparison
from octdx.pipeline.findings import Finding, FindingKind
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.steps.assemble import Assembly
from octdx.schema.tables import SCAN_REMOVED
from octdx.stats.disclosure import disclose

_MOST_LOST = 0.01  # of the scans
_IF_MEANT = "run once with --accept-loss (accept_loss=true for the flow)"


def judge_loss(assembly: Assembly, current: Manifest | None, is_accepted: bool) -> Assembly:
    """Fail a run that has lost too much, unless that is accepted. Add what it has lost to its findings."""
    if current and not is_accepted:
        _refuse_loss(assembly, current)
    return replace(assembly, findings=(*assembly.findings, *_describe_loss(assembly.comparison, is_accepted)))


def _refuse_loss(assembly: Assembly, current: Manifest) -> None:
    found = assembly.comparison
    if (lost := found.lost_by_file.total()) > _MOST_LOST * found.scans:
        raise OctdxError(
            f"The input has lost {lost / found.scans:.1%} of the scans in the current run: a file was removed or cut "
            "short, or its ids have changed. Restore it, or if the loss is meant, "
            f"{_IF_MEANT}. If exports hold only recent scans, add their span to the layout, such as: rolling_days = 90",
            max(found.lost_by_file, key=found.lost_by_file.__getitem__),
        )
    if not found.is_complete and assembly.input.rows_read < current.input.rows_read:
        raise OctdxError(
            "The input has fewer rows than the current run read, and that run is too damaged to show which are gone. "
            f"Restore its folder, or {_IF_MEANT}."
        )
    if found.used and not assembly.totals.rows_used:
        raise OctdxError(
            "Every scan was rejected, which would empty the published tables. If the quality scale or the circle has "
            "changed, say so in the layout. To see the reasons, score into another output, or use --accept-loss."
        )
    for table, unmatched in found.unmatched.items():
        if 10 * unmatched >= found.matched[table]:
            raise OctdxError(
                f"Side table {table} matches {unmatched / found.matched[table]:.0%} fewer scans than in the current "
                f"run. Restore its rows, or if the loss is meant, {_IF_MEANT}."
            )


def _describe_loss(found: Comparison, is_accepted: bool) -> Iterator[Finding]:
    if lost := found.lost_by_file.total():
        message = f"Scans of the run before have left the input ({disclose(lost)}). `lost_scans` lists them."
        yield Finding(FindingKind.LOST_SCANS, message)
    if removed := found.removed_referrals[SCAN_REMOVED]:
        yield Finding(
            FindingKind.LOST_SCANS if is_accepted else FindingKind.LOST_REFERRALS,
            f"People have left the referrals only because a scan of theirs is gone ({disclose(removed)}). "
            "`referral_changes` lists them. Unless their ids were corrected, restore their scans.",
        )
    if not found.is_complete and not is_accepted:
        yield Finding(
            FindingKind.NOT_COMPARED,
            "The run before is damaged, so `lost_scans` may lack rows, and some of this run's `referral_changes` have "
            "the cause `unknown`. Check the people who were removed for it.",
        )
