"""Rows that name images, night after night."""

import numpy as np
import pandas as pd
import pytest

import octdx
from octdx.conditions import REGISTRY
from octdx.inputs.layout import Layout
from octdx.operations.fit import Trainer
from octdx.operations.prune import plan_pruning, prune
from octdx.operations.simulate import write_simulated
from octdx.pipeline.observer import Observer
from octdx.pipeline.run import Options
from octdx.programme import Programme
from octdx.storage import Location, list_files
from tests.pictured import npy
from tests.running import Before, files_holding, files_in, published, score, write

PEOPLE = 20


class Study:
    def __init__(self, root, local):
        self.root, self.output, self.model = Location.of(f"{root}/study"), local / "output", local / "model"
        write_simulated("brightness", self.root, PEOPLE, 0, Observer(), csv=True)
        fitted = Trainer.fitting("brightness", Layout()).fit_files([self.root.url], Location.of(self.model), Observer())
        assert not fitted.warnings
        self.table = self.root / "part-0000.csv"

    def image(self, number):
        return self.root / f"images/Quennell-{number}.npy"

    def night(self, **settings):
        """The summary, and how many images were decoded."""
        before = self.kept()
        summary = score(self.root.url, self.model, self.output, **settings)
        return summary, len(self.kept().items() - before.items())

    def kept(self):
        return {name: version for name, version in files_in(self.output / "work/study").items() if "-" not in name}

    def scores(self):
        return published(self.output, "brightness").set_index("person_id").score

    def rejects(self):
        return published(self.output, "rejects").set_index("person_id").reason.to_dict()


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(REGISTRY, "brightness", "tests.pictured:Brightness")


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path, tmp_path)


@pytest.mark.parametrize("store", ["disk", pytest.param("s3", marks=pytest.mark.slow)])
def test_a_night_decodes_only_the_images_that_are_new(store, tmp_path, request):
    study = Study(request.getfixturevalue("bucket") if store == "s3" else tmp_path, tmp_path)
    study.image(1).remove()
    study.image(2).write(b"\x93NUMPY cut short")
    study.image(3).write(npy(np.zeros(3)))

    summary, decoded = study.night()
    assert decoded == PEOPLE - 1
    assert not any("not read" in warning for warning in summary.warnings)
    assert study.rejects() == {"P001x": "missing_image", "P002x": "bad_image", "P003x": "bad_image"}
    assert sorted(study.scores()) == [0, *range(4, PEOPLE)]
    assert study.night()[0].unchanged

    study.image(1).write(npy(np.full((2, 2), 101.0)))
    study.image(4).write(npy(np.full((2, 2), 104.0)))
    assert study.night()[1] == 2
    assert study.scores()[["P001x", "P004x", "P005x"]].tolist() == [101, 104, 5]

    study.image(5).remove()
    assert study.night()[1] == 0
    assert study.rejects()["P005x"] == "missing_image"

    header, *rows = study.table.read().splitlines(keepends=True)
    study.image("new").write(npy(np.full((2, 2), 106.0)))
    study.table.write(b"".join([header, b"New,true,images/Quennell-new.npy,,0\n", *rows]))
    assert study.night()[1] == 1
    assert study.scores()["New"] == 106
    assert files_holding("Quennell", study.output) == []


def test_one_small_table_is_spread_over_the_workers(study):
    class Counting(Observer):
        totals = []

        def progress(self, done, total):
            self.totals.append(total)

    study.night(options=Options(Counting()))
    assert Counting.totals[0] == PEOPLE // 2


def test_a_withdrawn_person_is_pruned_and_never_decoded_again(study, tmp_path):
    study.night()
    listed = write(pd.DataFrame({"person_id": ["P007x"]}), tmp_path / "withdrawn.csv")
    cohorts = {"study": {"input": study.root.url, "model": str(study.model)}}
    programme = Programme.parse({"output": str(study.output), "withdrawn": str(listed), "cohorts": cohorts}, "the test")

    assert prune(programme, plan_pruning(programme)).left == {}

    assert len(study.kept()) == PEOPLE - 1
    assert study.night(withdrawn=listed)[1] == 0
    assert files_holding("P007x", study.output) == []
    assert len(study.scores()) == PEOPLE - 1


def test_what_was_kept_may_be_damaged_and_an_image_may_change_during_the_run(study):
    def spoil():
        for name in study.kept():
            file = study.output / "work/study" / name
            file.write_bytes(file.read_bytes().replace(b"NUMPY", b"NUMPZ"))
        study.image(0).write(npy(np.full((2, 2), 100.0)))

    study.night(options=Options(Before("score", spoil)))
    assert sorted(study.scores()) == [*range(1, PEOPLE), 100]


def test_a_lost_folder_of_images_fails_the_night(study):
    for file in list_files(study.root / "images"):
        file.location.remove()
    with pytest.raises(octdx.OctdxError, match=r"Over half.*missing_image"):
        study.night()


def test_a_path_cannot_be_kept(study):
    with pytest.raises(octdx.ConfigurationError, match="never reach the output"):
        study.night(keep=["Photo"])


def test_repeats_are_settled_by_content(study, monkeypatch):
    monkeypatch.chdir(study.root.url)
    model = octdx.load_model(study.model)
    frame = pd.DataFrame({"person_id": "A", "simulated": True, "photo": ["a.npy", "b.npy"]})
    winners = []
    for means in ((1.0, 2.0), (2.0, 1.0)):
        for name, mean in zip(frame.photo, means, strict=True):
            np.save(name, np.full((2, 2), mean))
        with pytest.warns(UserWarning, match="1 superseded"):
            winners.append(model.score(frame).results.score.item())
    assert winners[0] == winners[1]


def share_an_image(study):
    """Person 1 names person 15's file, and person 2's file is a copy of it. Person 3 names one file at two visits."""
    people = pd.read_csv(study.table.path).assign(exam_date="2025-01-01")
    people.loc[1, "photo"] = people.photo[15]
    study.image(2).write(study.image(15).read())
    people = pd.concat([people, people[3:4].assign(exam_date="2026-01-01")], ignore_index=True)
    return people.assign(photo=f"{study.root.path}/" + people.photo)


@pytest.mark.filterwarnings("ignore:Some rows were not used")
def test_an_image_of_several_people_is_neither_learnt_from_nor_scored(study):
    model = octdx.fit("brightness", people := share_an_image(study))
    scored = model.score(people)
    assert list(model.training_rejects.index) == list(scored.rejects.index) == [1, 2, 15]
    assert set(scored.referrals.query("status == 'ungradable'").person_id) == {"P001x", "P002x", "P015x"}


def test_an_image_of_several_people_is_found_across_files_and_partitions(study, tmp_path):
    people = share_an_image(study)
    files = [write(people[:10], tmp_path / "a.csv"), write(people[10:], tmp_path / "b.parquet")]
    score(files, study.model, study.output, options=Options(piece_bytes=1, partition_rows=2))
    assert study.rejects() == dict.fromkeys(["P001x", "P002x", "P015x"], "bad_image")


def test_an_image_of_several_people_is_rejected_across_files_and_partitions(study, tmp_path):
    people = share_an_image(study)
    files = [write(people[start::3], tmp_path / f"split/{start}.csv") for start in range(3)]
    score(files, study.model, study.output, options=Options(piece_bytes=100, partition_rows=3))
    assert study.rejects() == dict.fromkeys(["P001x", "P002x", "P015x"], "bad_image")
