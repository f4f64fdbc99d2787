"""A site that moves or falls silent needs attention once."""

from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from octdx.pipeline import cohort as cohort_steps
from octdx.pipeline.outcome import RunState
from tests.cohorts import cohort
from tests.running import published, score, write

pytestmark = pytest.mark.slow


@pytest.fixture
def deliver(tmp_path):
    numbers = count(10)

    def write_file(site, people, gain=1.0, **population):
        frame = cohort(people, seed := next(numbers), "sectors", **population).drop(columns="label").assign(site=site)
        frame[frame.filter(like="rnfl").columns] *= gain
        return write(frame, tmp_path / f"in/{seed}.csv"), set(frame.person_id)

    return write_file


@pytest.fixture
def night(model, output, tmp_path, monkeypatch):
    """Run the cohort a day after the run before."""
    days = (datetime(2027, 1, 1, tzinfo=UTC) + timedelta(day) for day in count())

    def run(**settings):
        today = next(days)
        monkeypatch.setattr(cohort_steps, "now", lambda: today)
        return score(tmp_path / "in", model, output, **settings)

    return run


def in_doubt(output):
    referrals = published(output, "referrals")
    return set(referrals.person_id[referrals.notes.str.contains("site_moved", na=False)])


def test_a_device_that_reads_low_is_told_once_and_its_referrals_say_so(deliver, night, output, tmp_path):
    deliver("North", 100), deliver("South", 100)
    assert night().state == RunState.PUBLISHED
    _, low = deliver("North", 40, gain=0.85)
    deliver("South", 40)
    moved = night()
    assert moved.state == RunState.ATTENTION
    assert ["North" in each for each in moved.warnings if "has moved" in each] == [True]
    assert night().state == RunState.UNCHANGED

    low |= deliver("North", 40, gain=0.85)[1]
    assert night().state == RunState.PUBLISHED
    deliver("North", 60)  # repaired
    assert night().state == RunState.PUBLISHED
    referred = set(published(output, "referrals").person_id)
    assert in_doubt(output) == low & referred != set()

    (listed := tmp_path / "list.csv").write_text(f"person_id\n{(gone := min(low & referred))}\n")
    with pytest.raises(Exception, match="taken out"):
        score(tmp_path / "absent", tmp_path / "no model", output, withdrawn=listed)
    assert in_doubt(output) == low & referred - {gone}


def test_corrected_scans_are_no_longer_in_doubt(deliver, night, output):
    deliver("North", 100)
    night()
    file, _ = deliver("North", 60, gain=0.85)
    night()
    assert in_doubt(output)
    write(cohort(60, 11, "sectors").drop(columns="label").assign(site="North"), file)
    night()
    assert not in_doubt(output)


def test_a_first_run_more_patients_and_longer_eyes_wake_nobody(deliver, night, output):
    deliver("North", 100), deliver("South", 100), deliver("South", 100, gain=0.85)
    assert night().state == RunState.PUBLISHED
    deliver("North", 80, risk=lambda age, length: 0.7 + 0 * age), deliver("South", 80, myopic_share=1)
    assert night().state == RunState.PUBLISHED
    assert not in_doubt(output)


@pytest.mark.parametrize("deliveries", [9, 10])
def test_a_regular_site_that_falls_silent_is_told_once(deliveries, deliver, night):
    for _ in range(deliveries):
        deliver("North", 2)
        night()
    states = [night().state for _ in range(7)]
    assert [day for day, state in enumerate(states, 1) if state == RunState.ATTENTION] == [5] * (deliveries == 10)
