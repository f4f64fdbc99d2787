"""How a cohort's run went. The command, the flow and the `status` table each show this value in their own way."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from octdx.conditions import Condition
from octdx.errors import OctdxError
from octdx.pipeline.file_states import HeldFile
from octdx.pipeline.findings import Finding
from octdx.pipeline.manifest import Manifest, RunFacts
from octdx.pipeline.output import CohortOutput
from octdx.schema.stratifiers import ALL
from octdx.stats.statistics import Row
from octdx.stats.totals import RejectCount
from octdx.storage import Location

ATTENTION_EXIT_STATUS = 3


class RunState(StrEnum):
    PUBLISHED = "published"
    UNCHANGED = "unchanged"  # nothing was new, so the current run stays
    ATTENTION = "attention"  # either of those, but a person must look
    FAILED = "failed"


@dataclass(frozen=True, repr=False)
class RunSummary:
    """The figures of a published run that its user is shown."""

    run_id: str
    tables: Location
    report: Location
    facts: RunFacts
    rejects: list[RejectCount]
    notes: Counter[str]
    strata: list[Row]
    performance: list[Row]
    headlines: Mapping[tuple[str, str], str]
    usual_strata: Sequence[str]  # the condition's own stratifiers, which use no kept column

    @classmethod
    def of(
        cls, output: CohortOutput, condition: Condition, manifest: Manifest, strata: list[Row], performance: list[Row]
    ) -> RunSummary:
        return cls(
            run_id=manifest.run_id,
            tables=output.root / "tables",
            report=output.report(manifest.run_id),
            facts=manifest.facts,
            rejects=manifest.totals.rejects,
            notes=manifest.totals.notes,
            strata=strata,
            performance=performance,
            headlines=condition.headlines,
            usual_strata=[each.name for each in (ALL, *condition.stratifiers)],
        )


@dataclass(frozen=True, repr=False)
class Outcome:
    cohort: str
    ending: RunState  # published, unchanged or failed; `state` also weighs the findings
    findings: tuple[Finding, ...] = ()
    summary: RunSummary | None = None  # unless it failed, or a dry run found something new
    error: OctdxError | None = None  # if it failed
    held: Sequence[HeldFile] = ()  # for the store and the user's own terminal
    changes: Mapping[tuple[str, str], int] = field(default_factory=dict)  # to the referrals, by change and cause

    @classmethod
    def failure(cls, cohort: str, error: OctdxError) -> Outcome:
        return cls(cohort, RunState.FAILED, error=error)

    def with_findings(self, *findings: Finding) -> Outcome:
        return replace(self, findings=(*self.findings, *findings))

    @property
    def is_new_run(self) -> bool:
        return self.ending == RunState.PUBLISHED

    @property
    def needing_attention(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.needs_attention(self.is_new_run)]

    @property
    def state(self) -> RunState:
        return RunState.ATTENTION if self.needing_attention and not self.error else self.ending

    @property
    def warnings(self) -> list[str]:
        return [finding.message for finding in self.findings]

    @property
    def detail(self) -> str:
        """Any error and the findings, as one text."""
        return " ".join(dict.fromkeys([*([str(self.error)] if self.error else []), *self.warnings]))

    @property
    def failed_file(self) -> str | None:
        """The file that made it fail, if one did. Its name goes only to the store and the user's own terminal."""
        return self.error.file if self.error else None

    @property
    def exit_status(self) -> int:
        if self.error:
            return self.error.exit_status
        return ATTENTION_EXIT_STATUS if self.needing_attention else 0


def exit_status_of(outcomes: Iterable[Outcome]) -> int:
    """Give the exit status of several cohorts' runs. A failure outranks `attention`."""
    statuses = {outcome.exit_status for outcome in outcomes}
    return max(statuses - {0, ATTENTION_EXIT_STATUS} or statuses, default=0)
