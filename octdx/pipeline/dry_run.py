"""Ends a dry run, in place of the step `publish`: tells what the run would change, and removes its files."""

from octdx.pipeline.file_states import held_in
from octdx.pipeline.outcome import Outcome, RunState
from octdx.pipeline.steps.summarise import Summary
from octdx.schema.tables import FILES


def preview(summary: Summary) -> Outcome:
    """Give the outcome that publishing would have. It has no `summary`, since there is no run to point to."""
    run, findings = summary.assembly.run, (*summary.assembly.input.findings, *summary.findings)
    held = held_in(run.output.run_table(run.run_id, FILES.name).read_table())
    run.discard()
    return Outcome(run.output.cohort, RunState.PUBLISHED, findings, held=held, changes=summary.changes)
