"""Takes one cohort through the five steps, unless its current run already holds its input."""

import logging
import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import partial
from typing import Any

from octdx.errors import ConfigurationError, OctdxError
from octdx.pipeline.comparison import Baseline
from octdx.pipeline.consent import ListChange, check_list
from octdx.pipeline.context import Options, ScoringRun, StepRunner, check_same_keep, start_run
from octdx.pipeline.dry_run import preview
from octdx.pipeline.failures import OutdatedPlanError
from octdx.pipeline.feed import EarlierFeed
from octdx.pipeline.findings import LATER_RUN_STAYS
from octdx.pipeline.holding import Holder
from octdx.pipeline.loss import judge_loss
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.outcome import Outcome, RunState, RunSummary
from octdx.pipeline.output import CohortOutput
from octdx.pipeline.sites import follow_sites, is_any_overdue
from octdx.pipeline.steps.assemble import Assembly, assemble
from octdx.pipeline.steps.plan import Plan, make_plan
from octdx.pipeline.steps.publish import publish
from octdx.pipeline.steps.score import ScoredInput, score
from octdx.pipeline.steps.summarise import summarise
from octdx.pipeline.withdrawn_list import check_sites_named
from octdx.pipeline.workers import Workers
from octdx.programme import Programme
from octdx.schema.tables import PERFORMANCE, STRATA
from octdx.scoring.contradictions import CONTRADICTS
from octdx.stats.statistics import Row
from octdx.storage import Location, concurrently

REPLAN_PAUSES = (0, 5, 20)  # seconds, for an export that is still being written

log = logging.getLogger(__name__)


def score_cohort(
    programme: Programme, output: CohortOutput, workers: Workers, options: Options, alongside: Sequence[str]
) -> Outcome:
    """Score and publish a cohort, and start again if its input changes meanwhile. A failure is raised."""
    check_sites_named(programme, output.cohort)
    runner = _CohortRunner(programme, options, StepRunner(workers, options.observer), alongside)
    pauses, is_first_try = list(REPLAN_PAUSES), True
    while True:
        run, current = start_run(programme, output)
        try:
            return runner.take_steps(run, current, trust_index=is_first_try)
        except OctdxError as error:
            is_outdated = isinstance(error, OutdatedPlanError)
            if not pauses or not (is_outdated or any(file.has_changed() for file in run.side_files)):
                raise
        log.info("The input or a scored piece changed during the run, so it is planned again.")
        time.sleep(pauses.pop(0))
        is_first_try = False


@dataclass(frozen=True, repr=False)
class _CohortRunner:
    programme: Programme
    options: Options
    steps: StepRunner
    alongside: Sequence[str]

    def take_steps(self, run: ScoringRun, current: Manifest | None, trust_index: bool) -> Outcome:
        check_list(run, current, self.programme.withdrawn, self.options.reinstate)
        plan = make_plan(run, self.programme, current, self.steps, self.options.piece_bytes)
        if unchanged := _unchanged(current, plan):
            return unchanged
        check_same_keep(run, self.alongside)

        scored = self._holder(current).hold_unusable(score(plan, self.steps, trust_index))
        if unchanged := _unchanged(current, plan, scored):
            return unchanged

        with run.cleaning_up_on_failure():
            return self._replace_current(scored, current)

    def _replace_current(self, scored: ScoredInput, current: Manifest | None) -> Outcome:
        """Take the last three steps, whose results depend on the current run."""
        run, options, listed = scored.run, self.options, self.programme.withdrawn
        baseline = Baseline.of(run, current, listed) if current else None
        scored, assembly = self._assemble_sound_files(scored, current, baseline)
        change = ListChange.since(current, run.withdrawn, listed, options.reinstate)
        reinstated = change.check_returning(assembly.partitions)
        assembly = judge_loss(_watch_sites(assembly, current), current, options.accept_loss)

        earlier = EarlierFeed.of(current, baseline.withdrawn) if current and baseline else None
        summary = summarise(assembly, self.steps, earlier)
        if options.dry_run:
            return preview(summary).with_findings(*reinstated)

        outcome = publish(summary, self.steps, may_replace=partial(operator.eq, current and current.run_id))
        if LATER_RUN_STAYS not in outcome.findings:
            return replace(outcome, changes=summary.changes).with_findings(*reinstated)
        # Of two runs that overlap, the one that started later stays current, and counts its loss from the other.
        if (other := run.output.current()) and other.run_id < run.run_id:
            return self._replace_current(scored, other)
        return outcome.with_findings(*reinstated)

    def _assemble_sound_files(
        self, scored: ScoredInput, current: Manifest | None, baseline: Baseline | None
    ) -> tuple[ScoredInput, Assembly]:
        """Assemble. If that shows some files to be at odds with the others, hold them and assemble again."""
        while True:
            assembly = assemble(scored, self.steps, self.options.partition_rows, baseline)
            holder = self._holder(current)
            errors: dict[str, OctdxError] = dict.fromkeys(assembly.contradicting, ConfigurationError(CONTRADICTS))
            # Two people with one id also look like a contradiction, and `corrections` would let one replace the other.
            errors |= holder.find_conflicting(scored, assembly.conflicts)
            if not errors:
                return scored, assembly
            concurrently(Location.remove, assembly.partitions.files)  # there may be fewer without those files
            scored = holder.hold(scored, errors)

    def _holder(self, current: Manifest | None) -> Holder:
        return Holder(current, self.options.accept_loss, self.steps)


def now() -> datetime:
    return datetime.now(UTC)


def _watch_sites(assembly: Assembly, current: Manifest | None) -> Assembly:
    before, references = current.sites if current else None, assembly.run.analysis.references
    sites, findings = follow_sites(before, assembly.comparison.arrivals, references, now())
    return replace(assembly, sites=sites, findings=(*assembly.findings, *findings))


def _unchanged(current: Manifest | None, plan: Plan, scored: ScoredInput | None = None) -> Outcome | None:
    """Describe the current run if a new one would be the same.

    Most often the plan shows that. But a side table or the `withdrawn` list may have changed only for people who are
    not in this cohort, which shows once the pieces have been checked.
    """
    if not current:
        return None
    run, record = plan.run, scored.record if scored else current.input
    is_same = (
        record.contents_digest == current.input.contents_digest if scored else plan.digest == record.sources_digest
    )
    has_future_scan_come = (current.totals.first_future_date or date.max) <= run.latest_date
    # Only a new run records that the programme has a list, or that people have been reinstated.
    has_other_list = (
        run.withdrawn.has_lost_since(current.withdrawn) or run.withdrawn.is_named != current.withdrawn.is_named
    )
    if not is_same or has_future_scan_come or has_other_list:
        return None
    if is_any_overdue(current.sites, now()):
        return None
    reads: list[Callable[[], Any]] = [
        partial(run.output.is_whole, current),
        *(partial(_read_rows, run.output.run_table(current.run_id, each.name)) for each in (STRATA, PERFORMANCE)),
    ]
    is_whole, strata, performance = concurrently(operator.call, reads)
    if not is_whole or strata is None or performance is None:
        return None
    summary = RunSummary.of(run.output, run.condition, current, strata, performance)
    findings = (*record.findings, *current.findings)
    return Outcome(run.output.cohort, RunState.UNCHANGED, findings, summary)


def _read_rows(file: Location) -> list[Row] | None:
    """Read a table of statistics as the run computed it. None if the file is lost or damaged."""
    try:
        rows = file.read_table().drop_columns(["cohort", "run_id"]).to_pylist()
    except FileNotFoundError, ValueError:
        return None
    return [
        {key: value for key, value in row.items() if value is not None or key in ("lower", "upper")} for row in rows
    ]
