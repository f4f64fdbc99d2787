"""Random weeks of sound and spoilt deliveries. After every run, the promises are checked against what was delivered."""

import os
from datetime import date, timedelta
from itertools import count

import numpy as np
import pandas as pd
import pytest

from octdx.pipeline.outcome import RunState
from octdx.pipeline.run import Options, run_cohort
from octdx.pipeline.workers import Workers
from octdx.programme import Programme
from tests.cohorts import cohort
from tests.running import last_removals, published, write

pytestmark = pytest.mark.slow

EXAM = ["person_id", "eye", "exam_date"]


class Week:
    """An input folder and a withdrawn list, and a plain record of what should be made of them."""

    def __init__(self, folder, seed):
        self.folder, self.random, self.numbers = folder, np.random.default_rng(seed), count(1000 * seed)
        self.sound, self.doubtful = {}, set()  # by path; the first with their scans
        self.withdrawn, self.is_list_cut = [], False
        self.removed = {}  # since the last run, as they were

    def people(self, number=15, form="sectors"):
        """New people, of whom the first has lost half of their nerve fibres."""
        scans = cohort(number, seed=next(self.numbers), form=form).assign(site="north", exam_date=date(2020, 1, 1))
        scans.loc[:1, scans.filter(like="rnfl").columns] /= 2
        return scans

    def put(self, rows, is_sound=True, path=None):
        number = next(self.numbers)
        path = path or self.folder / f"{self.random.integers(10**6)}-{number}.parquet"
        os.utime(write(rows, path), (number, number))
        if is_sound:
            self.sound[path] = rows
        else:
            self.doubtful.add(path)

    def any_file(self):
        """Choose a sound file that has scans."""
        paths = [path for path, rows in self.sound.items() if len(rows) >= 20]
        return paths[self.random.integers(len(paths))]

    def scans(self):
        """Each sound exam once, without those of the withdrawn."""
        scans = pd.concat(self.sound.values()).drop_duplicates(EXAM)
        return scans[~scans.person_id.isin(self.withdrawn)].reset_index(drop=True)

    def write_list(self):
        listed = self.withdrawn[:-1] if self.is_list_cut else self.withdrawn
        (file := self.folder.with_name("withdrawn.csv")).write_text("\n".join(["person_id", *listed, ""]))
        return file

    def deliver(self):
        self.put(self.people())

    def rescan(self):
        known = self.sound[self.any_file()][:20]
        healthy = cohort(10, seed=next(self.numbers), form="sectors", prevalence_scale=0).filter(like="rnfl")
        later = known.exam_date + timedelta(1 + next(self.numbers) % 300)
        self.put(known.assign(exam_date=later, **healthy.set_axis(known.index)))

    def copy(self):
        self.put(self.sound[self.any_file()])

    def rename(self):
        (path := self.any_file()).unlink()
        self.put(self.sound.pop(path))

    def correct_an_id(self):
        rows = self.sound[path := self.any_file()]
        self.removed.setdefault(path, rows)
        self.put(rows.replace({rows.person_id.iloc[0]: f"corrected {next(self.numbers)}"}), path=path)

    def delete_while_one_arrives(self):
        (path := self.any_file()).unlink()
        self.removed.setdefault(path, self.sound.pop(path))
        self.deliver()

    def overwrite_by_header(self):
        rows = self.sound[path := self.any_file()]
        self.removed.setdefault(path, rows)
        self.put(rows[:0], path=path)
        self.deliver()

    def contradict(self):
        rows = self.sound[self.any_file()]
        self.put(rows.assign(**rows.filter(like="rnfl") * 1.2), is_sound=False)

    def misname_the_date(self):
        rows = self.people()
        both = pd.concat([rows, rows.assign(exam_date=rows.exam_date - timedelta(200), quality=rows.quality + 1)])
        self.put(both.rename(columns={"exam_date": "Study Date"}), is_sound=False)

    def misname_the_diameter(self):
        rows = self.people()
        rings = (
            rows.assign(**rows.filter(like="rnfl") * share, **{"Circle Diameter [mm]": mm})
            for mm, share in ((3.5, 1), (4.1, 0.86), (4.7, 0.75))
        )
        self.put(pd.concat(rings), is_sound=False)

    def misshape_profiles(self):
        rows = self.people(40, "profile").assign(sector_convention=45)
        profiles, is_left = rows.filter(like="rnfl_"), (rows[["eye"]] == "OS").to_numpy()
        mirrored = np.where(is_left, np.roll(profiles.to_numpy()[:, ::-1], 385, 1), profiles)
        shapes = [mirrored, np.roll(profiles, 192, 1), profiles.to_numpy()[:, :512]]
        self.put(rows.drop(columns=profiles.columns).assign(rnfl_um=list(shapes[self.random.integers(3)])), False)

    def malform_small_files(self):
        for _, own in self.people(12).assign(rnfl_t_um="n.d.").groupby("person_id"):
            self.put(own, is_sound=False)

    def change_the_quality_scale(self):
        self.put(self.people().assign(quality=self.random.integers(6, 11, 30)), is_sound=False)

    def withdraw(self):
        if (person := self.sound[self.any_file()].person_id.iloc[0]) not in self.withdrawn:
            self.withdrawn.insert(0, person)

    def cut_the_list_and_retire_a_file(self):
        self.is_list_cut = True
        self.overwrite_by_header()

    def remove_doubtful_files(self):
        while self.doubtful:
            self.doubtful.pop().unlink()


LOSSES = [Week.correct_an_id, Week.delete_while_one_arrives, Week.overwrite_by_header]
LOSSES += [Week.cut_the_list_and_retire_a_file]
EVENTS = [
    *LOSSES,
    *(Week.deliver, Week.rescan, Week.copy, Week.rename, Week.withdraw, Week.remove_doubtful_files),
    *(Week.contradict, Week.misname_the_date, Week.misname_the_diameter, Week.misshape_profiles),
    *(Week.malform_small_files, Week.change_the_quality_scale),
]


def exams(rows):
    return set(rows[EXAM].itertuples(index=False, name=None))


def check_scans_and_files_are_accounted_for(week, output):
    files, rejects, results = (published(output, table) for table in ("files", "rejects", "glaucoma"))
    last = published(output, "runs").iloc[-1]
    assert (last.rows_used, last.rows_rejected) == (len(results), len(rejects))
    assert last.rows_read == len(results) + len(rejects) == sum(map(len, week.sound.values())) == files.rows_read.sum()
    states = dict.fromkeys(week.sound, "read") | dict.fromkeys(week.doubtful, "held")
    assert dict(zip(files.source_file, files.state, strict=True)) == {str(path): states[path] for path in states}


def check_only_sound_files_are_published(week, output, model):
    assert exams(published(output, "glaucoma")) == exams(week.scans())
    assert set(published(output, "rejects").reason) <= {"superseded", "withdrawn"}
    assert referred(output) == set(model.score(week.scans()).referrals.person_id)


def check_each_removal_has_its_cause(week, output, before, lost):
    left, removed = before - referred(output), last_removals(output)
    assert exams(published(output, "lost_scans")) == lost
    named = removed.dropna(subset="person_id")
    assert sorted(named.person_id) == sorted(left - {*week.withdrawn})
    assert (removed.cause == "withdrawn").sum() == len(left & {*week.withdrawn})
    with_loss = {person for person, *_ in lost}
    for person, cause in zip(named.person_id, named.cause, strict=True):
        assert cause == "new_scan" or (cause == "scan_removed" and person in with_loss)
        assert cause == "scan_removed" or (week.scans().person_id == person).any()


def referred(output):
    return set(published(output, "referrals").person_id)


def play(seed, days, sector_model, model, folder):
    week, output = Week(folder / "exports", seed), folder / "output"

    def run(**options):
        settings = {"output": str(output), "withdrawn": str(week.write_list())}
        cohorts = {"study": {"input": str(week.folder), "model": str(model)}}
        programme = Programme.parse(settings | {"cohorts": cohorts}, "the test")
        options = Options(partition_rows=int(week.random.choice([128, 256, 4096])), **options)
        return run_cohort(programme, "study", Workers(), options)

    def run_and_check(**options):
        """Tell whether the run has published what was delivered."""
        before, run_id = referred(output), published(output, "status").run_id.item()
        results = published(output, "glaucoma")
        had = exams(results[~results.person_id.isin(week.withdrawn)])
        lost, outcome = had - exams(week.scans()), run(**options)
        for table in ("glaucoma", "rejects", "referrals", "lost_scans", "referral_changes"):
            assert not published(output, table).person_id.isin(week.withdrawn).any()
        must_fail = week.is_list_cut or (len(lost) > len(had) / 100 and not options)
        assert (outcome.state == RunState.FAILED) == must_fail, outcome.detail
        if must_fail:
            assert exams(published(output, "glaucoma")) == had
            assert referred(output) == before - {*week.withdrawn}
            return False
        check_scans_and_files_are_accounted_for(week, output)
        check_only_sound_files_are_published(week, output, sector_model)
        if outcome.summary.run_id != run_id:
            check_each_removal_has_its_cause(week, output, before, lost)
        has_dropped = bool(lost) and "scan_removed" in set(last_removals(output).cause)
        if week.doubtful or (has_dropped and not options):
            assert outcome.state == RunState.ATTENTION
        return True

    for _ in range(8):
        week.deliver()
    week.withdraw()
    assert run().state == RunState.PUBLISHED
    for events in week.random.permutation(np.resize(EVENTS, 2 * days)).reshape(days, 2):
        for event in sorted(events, key=lambda event: event not in LOSSES):
            if event in LOSSES:  # or else a contradicting file may rightly take the lost one's place
                week.remove_doubtful_files()
            event(week)
        if not run_and_check():
            if week.is_list_cut:
                assert not run_and_check(accept_loss=True)
                week.is_list_cut = False
            if week.random.random() < 0.5:
                for rows in week.removed.values():
                    week.put(rows)
                assert run_and_check()
            else:
                assert run_and_check(accept_loss=True)
        week.removed.clear()


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))])
def test_the_promises_hold_after_every_run(seed, sector_model, model, tmp_path):
    play(seed, len(EVENTS) // 2, sector_model, model, tmp_path)
