"""`octdx prune` deletes what it lists, and nothing that a table or a run needs."""

import subprocess

import pandas as pd
import pytest

from octdx.operations.prune import plan_pruning, prune
from octdx.pipeline.run import Options
from octdx.programme import Programme
from octdx.storage import Location
from tests.running import OCTDX, Before, files_holding, files_in, published, run_all, score, succeed, write

pytestmark = pytest.mark.slow

GONE = "Quennell-7"


class Study:
    def __init__(self, root, output, model, scans):
        self.root, self.output, self.model, self.scans = root, output, model, scans
        scans.loc[:1, "person_id"] = GONE
        write(scans[:100], root / "exports/a.csv")
        self.export_again()
        self.withdraw()

    def export_again(self):
        write(self.scans[100:], self.root / "exports/b.csv")

    def withdraw(self, *people):
        write(pd.DataFrame({"person_id": people}), self.root / "withdrawn.csv")

    def programme(self, names=("study",)):
        cohorts = {name: {"input": str(self.root / "exports"), "model": str(self.model)} for name in names}
        settings = {"output": str(self.output), "withdrawn": str(self.root / "withdrawn.csv"), "cohorts": cohorts}
        return Programme.parse(settings, "the test")

    def night(self, names=("study",), **options):
        summary = dict(run_all(self.programme(names), None, Options(piece_bytes=100, **options)))[names[0]]
        assert not isinstance(summary, Exception), summary
        return summary

    def prune(self, keep_runs=1):
        return prune(self.programme(), plan_pruning(self.programme(), keep_runs), keep_runs)

    def runs(self):
        return sorted({file.split("/")[0] for file in files_in(f"{self.output}/runs/study")})


@pytest.fixture
def study(tmp_path, output, model, scans):
    return Study(tmp_path, output, model, scans)


def test_old_runs_and_unused_pieces_go_and_the_tables_stay(study, output):
    ids = []
    for _ in range(3):
        study.export_again()
        ids.append(study.night().run_id)
    tables = files_in(output / "tables")
    study.prune(keep_runs=2)
    assert study.runs() == ids[1:]
    study.prune()
    assert [folder.name for folder in (output / "runs/study").iterdir()] == ids[2:]
    assert len(files_in(output / "work")) == 2
    assert files_in(output / "tables") == tables
    assert plan_pruning(study.programme()) == ([], {}, [])
    study.export_again()
    assert study.night().facts["pieces_reused"] == 1
    assert published(output, "runs").run_id.tolist()[:3] == ids


@pytest.mark.parametrize(("store", "run_first"), [("disk", True), ("disk", False), ("s3", False)])
def test_nothing_of_a_withdrawn_person_is_left_or_comes_back(store, run_first, study, tmp_path, bucket):
    root = tmp_path if store == "disk" else bucket
    study.output = f"{root}/out[1]"
    (decoy := Location.of(f"{root}/out1/current/study.json")).write(b"what the brackets would match")
    study.night()
    study.withdraw(GONE)
    if run_first:
        study.night()
    assert files_holding(GONE, study.output)
    assert study.prune(keep_runs=5).left == {}
    assert files_holding(GONE, study.output) == []
    assert len(published(study.output, "glaucoma")) == 198
    study.night()
    assert files_holding(GONE, study.output) == []
    assert decoy.exists()


def test_the_run_that_replaces_the_current_one_counts_among_those_to_keep(study):
    study.night()
    write(study.scans[:2].assign(person_id="late"), study.root / "exports/c.csv")
    study.night()
    study.withdraw("late")
    assert study.prune(keep_runs=2).left == {}
    assert len(study.runs()) == 1


def test_a_cohort_that_left_goes_and_the_users_own_files_stay(study, output):
    study.night(["study", "study 2"])
    own = ["tables/mine/notes.parquet", "current/notes.json", "runs/study/notes.txt", "work/study 2/notes.arrow"]
    for file in own:
        Location.of(output / file).write(b"mine")
    before = files_in(output)
    study.prune()
    assert files_in(output) == {file: before[file] for file in before if file in own or "study 2" not in file}


def test_a_cohort_that_is_being_run_is_left_alone(study, output):
    study.night()
    study.export_again()
    prunings = []
    summary = study.night(observer=Before("publish", lambda: prunings.append(study.prune())))
    assert prunings[0].removals == [] and "being run" in prunings[0].left["study"]
    assert set(published(output, "glaucoma").run_id) == {summary.run_id}


def test_only_what_was_listed_is_deleted(study):
    study.night()
    study.export_again()
    second = study.night()
    shown = plan_pruning(study.programme())
    study.export_again()
    third = study.night()
    assert "Prune again" in prune(study.programme(), shown).left["study"]
    assert study.runs() == [second.run_id, third.run_id]


@pytest.mark.parametrize("lost", ["current/study.json", "runs/study/{}/glaucoma.parquet", "../withdrawn.csv"])
def test_nothing_goes_when_the_current_run_or_the_list_is_damaged(lost, study, output):
    study.night()
    study.export_again()
    (output / lost.format(study.night().run_id)).unlink()
    before = files_in(output)
    assert list(study.prune().left) == ["study"]
    assert files_in(output) == before


def test_the_command_shows_its_list_and_deletes_only_when_told_to(study, model, tmp_path, output):
    old = score(tmp_path / "exports", model, output).run_id
    study.night()
    (file := tmp_path / "programme.toml").write_text('output = "output"\n[cohorts.study]\ninput = "x"\nmodel = "y"')
    before = files_in(output)
    unanswered = subprocess.run([OCTDX, "prune", file], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert unanswered.returncode == 1 and old in unanswered.stdout and "--yes" in unanswered.stderr
    assert files_in(output) == before
    assert "Deleted" in succeed("prune", file, "--yes").stdout
    assert old not in study.runs()
