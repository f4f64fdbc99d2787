"""Step 5: checks a run, completes its folder with the report, the history and the manifest, and commits it."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.metadata import version

from octdx.errors import OctdxError
from octdx.pipeline import history
from octdx.pipeline.context import StepRunner
from octdx.pipeline.findings import LATER_RUN_STAYS
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.outcome import Outcome, RunState, RunSummary
from octdx.pipeline.steps.summarise import Summary
from octdx.report.run import run_report
from octdx.schema.tables import referrals_table

MayReplace = Callable[[str], bool]  # is given the id of the run that is current at the commit


def publish(summary: Summary, steps: StepRunner, may_replace: MayReplace) -> Outcome:
    return steps.do("publish", lambda: _publish(summary, may_replace))


def _publish(summary: Summary, may_replace: MayReplace) -> Outcome:
    assembly, statistics = summary.assembly, summary.statistics
    run, totals = assembly.run, assembly.totals
    if assembly.input.rows_read != totals.rows_used + totals.rows_rejected:
        raise OctdxError(
            f"The rows read are not the rows used plus the rows rejected. Delete {run.output.work} and run again."
        )
    manifest = Manifest(
        octdx_version=version("octdx"),
        cohort=run.output.cohort,
        run_id=run.run_id,
        finished_at=datetime.now(UTC),
        condition=run.condition.name,
        model_id=run.model_id,
        keep=run.keep,
        tables=[*summary.tables, *(table.name for table in history.TABLES)],
        partitions=len(assembly.partitions),
        sizes={},
        analysis=run.analysis,
        totals=totals,
        side_tables=assembly.side_tables,
        findings=summary.findings,
        withdrawn=assembly.withdrawn,
        input=assembly.input,
        sites=assembly.sites,
    )
    about = {"condition": run.condition.name, "run": run.run_id, "model": run.model_id}
    if methods := dict.fromkeys(model.method for model in run.analysis.models):
        about["method"] = " and ".join(methods)
    warnings = [finding.message for finding in summary.findings]
    report = run_report(run.output.cohort, about, totals, statistics, summary.drift, summary.sections, warnings)
    run.output.report(run.run_id).write(report.encode())

    shown = RunSummary.of(run.output, run.condition, manifest, statistics.strata, statistics.performance)
    outcome = Outcome(run.output.cohort, RunState.PUBLISHED, (*assembly.input.findings, *summary.findings), shown)
    return outcome if _commit(summary, manifest, may_replace) else outcome.with_findings(LATER_RUN_STAYS)


def _commit(summary: Summary, manifest: Manifest, may_replace: MayReplace) -> bool:
    """Make the run current. Go round again if another is committed meanwhile, so that the history loses neither."""
    run = summary.assembly.run
    output, tables = run.output, [run.output.run_table(run.run_id, name) for name in manifest.tables]
    while True:
        pointer = output.pointer.read_if_there()
        current = output.named_by(pointer)
        if current and not may_replace(current.run_id):
            return False
        manifest = manifest.model_copy(update={"finished_at": datetime.now(UTC)})
        try:
            history.write_history(output, manifest, summary.statistics.strata, current)
        except FileNotFoundError:
            if output.run_table(run.run_id, referrals_table().name).exists():  # or else it is told below
                raise
        sizes = output.sizes(run.run_id)
        if not {*tables, *summary.assembly.partitions.files} <= {run.folder / path for path in sizes}:
            raise OctdxError("This run's tables were removed before it could publish them. Run again.")
        output.write_manifest(manifest.model_copy(update={"sizes": sizes}))
        if output.pointer.swap(pointer, json.dumps({"run_id": run.run_id}).encode()):
            return True
