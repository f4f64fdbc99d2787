"""Which findings end a run as `attention`, and how that ranks against a failure."""

import pytest

from octdx.errors import ConfigurationError, OctdxError
from octdx.pipeline.findings import UNREAD_FILES, Finding, FindingKind
from octdx.pipeline.outcome import Outcome, RunState, exit_status_of

HELD = Finding(FindingKind.HELD_FILES, "A file is held.")


@pytest.mark.parametrize("ending", [RunState.PUBLISHED, RunState.UNCHANGED])
def test_a_held_file_needs_attention_whether_or_not_anything_is_new(ending):
    calm = Outcome("study", ending, (UNREAD_FILES,))
    urgent = calm.with_findings(HELD)
    assert (calm.state, calm.exit_status) == (ending, 0)
    assert (urgent.state, urgent.exit_status, urgent.needing_attention) == ("attention", 3, [HELD])


def test_a_failure_outranks_attention():
    calm, urgent = Outcome("a", RunState.PUBLISHED), Outcome("b", RunState.PUBLISHED, (HELD,))
    failed, mistaken = Outcome.failure("c", OctdxError("")), Outcome.failure("d", ConfigurationError(""))
    assert failed.with_findings(HELD).state == "failed"
    nights = [[], [calm], [calm, urgent], [urgent, failed, calm], [mistaken, urgent, failed]]
    assert list(map(exit_status_of, nights)) == [0, 0, 3, 1, 2]
