"""Random weeks of a programme, with a consumer that knows only `referral_changes` and its own last sequence."""

import shutil
import signal
from datetime import timedelta

import pandas as pd
import pytest

import octdx
from octdx.operations.prune import plan_pruning, prune
from octdx.pipeline.run import Options, run_cohort
from octdx.pipeline.workers import Workers
from octdx.programme import Programme
from tests.cohorts import cohort
from tests.faults import exit_code, start_driver
from tests.integration.test_random_weeks import Week
from tests.running import Before, files_holding, published

MOMENTS = 45  # about as many as a run has. It commits when some two thirds of them have passed


class Consumer:
    def __init__(self, output):
        self.output, self.sequence, self.held, self.closed = output, 0, {}, set()
        self.applied = []

    def catch_up(self):
        changes = published(self.output, "referral_changes")
        history = list(changes[["sequence", "referral_id", "change"]].itertuples(index=False))
        assert history[: self.sequence] == self.applied, "a change that was published has been replaced"
        new, self.applied = changes[changes.sequence > self.sequence], history
        for row in new.itertuples():
            assert row.sequence == self.sequence + 1 and row.referral_id not in self.closed
            assert (row.referral_id in self.held) == (row.change != "listed")
            self.sequence, self.held[row.referral_id] = row.sequence, (row.person_id, row.status)
            if row.change == "removed":
                del self.held[row.referral_id]
                self.closed.add(row.referral_id)
        return new


class ProgrammeWeek(Week):
    """A week that also has a clinic, two models, and runs that go wrong."""

    def __init__(self, folder, seed, models):
        super().__init__(folder / "exports", seed)
        self.output, self.models, self.seen = folder / "output", list(models), {}
        self.consumer, self.causes = Consumer(self.output), set()

    @property
    def programme(self):
        rows = (f"{person},{day}" for person, day in self.seen.items())
        (seen := self.folder.with_name("seen.csv")).write_text("\n".join(["person_id,seen_date", *rows, ""]))
        settings = {"output": str(self.output), "withdrawn": str(self.write_list()), "seen": str(seen)}
        cohorts = {"study": {"input": str(self.folder), "model": str(self.models[0])}}
        return Programme.parse(settings | {"cohorts": cohorts}, "the test")

    def run(self, **options):
        options = Options(accept_loss=True, partition_rows=int(self.random.choice([128, 4096])), **options)
        return run_cohort(self.programme, "study", Workers(), options)

    def anyone_listed(self):
        """Choose the scans of a listed person who still has some."""
        scans = self.scans()
        listed = sorted(set(published(self.output, "referrals").person_id) & set(scans.person_id))
        return scans[scans.person_id == self.random.choice(listed)]

    def deliver_late(self):
        rows = self.anyone_listed()
        self.put(rows.assign(exam_date=rows.exam_date.min() - timedelta(30)).drop_duplicates("eye"))

    def correct(self):
        rows = self.sound[path := self.any_file()].copy()
        rows.loc[rows.index[:4], rows.filter(like="rnfl").columns] *= 0.9
        self.put(rows, path=path)

    def see(self):
        rows = self.anyone_listed()
        self.seen[rows.person_id.iloc[0]] = rows.exam_date.max()

    def fail_a_scan_of_someone_seen(self):
        if len(rows := self.scans()[lambda scans: scans.person_id.isin(list(self.seen))]):
            own = rows[rows.person_id == rows.person_id.iloc[0]]
            self.put(own[:1].assign(exam_date=own.exam_date.max() + timedelta(7), quality=3))

    def withdraw_someone_listed(self):
        self.withdrawn.append(self.anyone_listed().person_id.iloc[0])

    def switch_the_model(self):
        self.models.reverse()

    def be_killed(self, earliest=0):
        self.deliver()
        moment = int(self.random.integers(earliest, MOMENTS))
        assert exit_code(start_driver(self.programme, die_at=moment)) in (-signal.SIGKILL, 0)

    def be_killed_while_publishing(self):
        self.be_killed(earliest=2 * MOMENTS // 3)

    def overlap(self):
        def overtake():
            self.see()
            self.run()
            self.follow()

        self.deliver()
        self.run(observer=Before("publish", overtake))

    def withdraw_on_a_night_that_fails(self):
        self.withdraw_someone_listed()
        shutil.move(self.folder, away := self.folder.with_name("away"))
        assert self.run().error
        shutil.move(away, self.folder)
        self.follow_and_check()

    def prune(self):
        programme, keep_runs = self.programme, int(self.random.integers(1, 4))
        assert prune(programme, plan_pruning(programme, keep_runs), keep_runs).left == {}
        assert [files_holding(person, self.output) for person in self.withdrawn] == [[]] * len(self.withdrawn)

    def follow(self):
        self.causes |= set(self.consumer.catch_up().cause.dropna())

    def follow_and_check(self):
        self.follow()
        listed = published(self.output, "referrals")
        assert self.consumer.held == {row.referral_id: (row.person_id, row.status) for row in listed.itertuples()}
        return listed

    def check_who_is_listed(self, listed):
        """Compare with the list that the model alone gives, and with who has had a scan since they were seen."""
        scans = self.scans()
        expected = set(octdx.load_model(self.models[0]).score(scans).referrals.person_id)
        since = scans[
            scans.exam_date > scans.person_id.map(lambda person: self.seen.get(person, pd.Timestamp.max.date()))
        ]
        settled = set(self.seen) - set(since.person_id)
        assert expected - set(self.seen) <= set(listed.person_id) <= expected - settled


W = ProgrammeWeek
EVENTS = [W.deliver, W.rescan, W.deliver_late, W.correct, W.correct_an_id, W.see, W.see, W.fail_a_scan_of_someone_seen]
EVENTS += [W.withdraw_someone_listed, W.switch_the_model, W.switch_the_model, W.be_killed, W.overlap]
EVENTS += [W.be_killed_while_publishing, W.withdraw_on_a_night_that_fails, W.prune]


@pytest.fixture(scope="module")
def lenient_model(tmp_path_factory):
    thin, folder = cohort(300, seed=1, form="sectors"), tmp_path_factory.mktemp("lenient") / "model"
    octdx.fit("glaucoma", thin.assign(**thin.filter(like="rnfl") * 0.85), method="paper").save(folder)
    return folder


@pytest.mark.filterwarnings("ignore:Some rows were not used")
@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_a_consumer_of_the_changes_always_ends_with_the_current_list(seed, model, lenient_model, tmp_path):
    week = ProgrammeWeek(tmp_path, seed, [model, lenient_model])
    for _ in range(10):
        week.deliver()
    week.run()
    for number in week.random.permutation(len(EVENTS)):
        EVENTS[number](week)
        if week.random.random() < 0.5:  # at whatever moment that has left the tables in
            week.follow()
        if EVENTS[number] == W.switch_the_model or week.random.random() < 0.5:
            assert not (outcome := week.run()).error, outcome.detail
            week.check_who_is_listed(week.follow_and_check())
    assert not week.run().error
    week.prune()
    week.check_who_is_listed(week.follow_and_check())
    assert {"new_scan", "model", "seen", "withdrawn"} <= week.causes and "unknown" not in week.causes
