"""Exports that repeat each other's scans: copies, corrections and rescans."""

import os
import time

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from octdx import OctdxError, load_model
from octdx.cli.commands import app
from octdx.pipeline.outcome import RunState
from octdx.pipeline.run import Options
from tests.running import assert_same_rows, published, score, write

pytestmark = pytest.mark.slow

BY_TIME = {"corrections": "by_time"}


@pytest.fixture
def deliver(tmp_path):
    """Writes an export, a minute after the one before."""
    seconds = iter(range(1_700_000_000, 1_800_000_000, 60))

    def write_later(rows, name):
        os.utime(write(rows, tmp_path / "exports" / name), (second := next(seconds), second))

    return write_later


@pytest.fixture
def night(model, output, tmp_path):
    def run(layout=None):
        options = Options(partition_rows=128)
        return score(tmp_path / "exports", model, output, layout=layout or {}, keep=["ward"], options=options)

    return run


@pytest.fixture
def assert_results_of(sector_model, output):
    def check(scans):
        expected = sector_model.score(scans)
        columns = ["person_id", "eye", "age", "quality", "label", "axial_length_mm", "rnfl_t_um", "score"]
        actual, wanted = (
            rows[columns].astype(dict.fromkeys(columns[2:], float) | {"person_id": object, "eye": object})
            for rows in (published(output, "glaucoma"), expected.results)
        )
        assert_same_rows(actual, wanted, atol=1e-4)
        assert set(published(output, "referrals").person_id) == set(expected.referrals.person_id)

    return check


def times(scans, factor):
    return scans.assign(**scans.filter(like="rnfl").mul(factor, axis=0))


def held(output):
    files = published(output, "files")
    return sorted(url.rpartition("/")[2] for url in files.source_file[files.state == "held"])


def of_other_people(scans):
    moved = [*scans.filter(like="rnfl"), "quality"]
    return scans.assign(**{name: np.roll(scans[name], 2) for name in moved})


MISTAKES = {
    "thickness": lambda scans: times(scans, 1.15),
    "a few scans": lambda scans: times(scans, np.where(scans.index < 6, 1.02, 1)),
    "axial length": lambda scans: scans.assign(axial_length_mm=scans.axial_length_mm + 1),
    "age": lambda scans: scans.assign(age=scans.age + 1),
    "label": lambda scans: scans.assign(label=1 - scans.label),
    "rows out of step": of_other_people,
}


@pytest.mark.parametrize(
    "mistake",
    [pytest.param(each, id=name, marks=[pytest.mark.slow] * (name != "thickness")) for name, each in MISTAKES.items()],
)
def test_a_corrected_export_is_held_until_the_layout_lets_it_correct(
    mistake, scans, deliver, night, output, assert_results_of
):
    deliver(mistake(scans), "wrong.csv")
    night()
    deliver(scans, "corrected.parquet")
    outcome = night()
    assert (outcome.state, held(output)) == (RunState.ATTENTION, ["corrected.parquet"])
    assert 'corrections = "by_time"' in published(output, "files").detail.dropna().item()
    assert_results_of(mistake(scans))

    assert night(BY_TIME).state == RunState.PUBLISHED
    assert_results_of(scans)
    assert set(published(output, "rejects").reason) == {"superseded"}


def test_a_corrected_export_is_published_once_the_wrong_one_is_removed(
    scans, deliver, night, output, tmp_path, assert_results_of
):
    deliver(times(scans, 1.15), "wrong.csv")
    deliver(scans, "corrected.csv")
    with pytest.raises(OctdxError, match=r"repeats many scans.*Remove or exclude the wrong one"):
        night()
    (tmp_path / "exports/corrected.csv").rename(tmp_path / "aside.csv")
    night()
    (tmp_path / "aside.csv").rename(tmp_path / "exports/corrected.csv")
    assert night().state == night().state == RunState.ATTENTION
    (tmp_path / "exports/wrong.csv").unlink()
    deliver(times(scans, 1.15), "moved.csv")
    night()
    assert held(output) == ["corrected.csv"]
    (tmp_path / "exports/moved.csv").unlink()
    assert night().state == RunState.PUBLISHED
    assert_results_of(scans)


def test_fit_and_explain_follow_the_corrections_too(scans, deliver, model, tmp_path):
    def succeeds(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0

    (layout := tmp_path / "layout.toml").write_text('corrections = "by_time"')
    deliver(times(scans, 1.15), "wrong.csv")
    deliver(scans, "corrected.csv")
    assert not succeeds("fit", "glaucoma", tmp_path / "exports", "--method", "paper", "--model", tmp_path / "mixed")
    for name, input in (("both", tmp_path / "exports"), ("one", tmp_path / "exports/corrected.csv")):
        assert succeeds("fit", "glaucoma", input, "--method", "paper", "--layout", layout, "--model", tmp_path / name)
        shown = ["--person", scans.person_id[0], "--output", tmp_path / f"{name}.html"]
        assert succeeds("explain", input, "--model", model, "--layout", layout, *shown)
    assert load_model(tmp_path / "both").model_id == load_model(tmp_path / "one").model_id
    assert (tmp_path / "both.html").read_text() == (tmp_path / "one.html").read_text()


def test_small_files_are_judged_together(scans, deliver, night, output):
    deliver(scans, "all.csv")
    night()
    for person in range(10):
        deliver(times(scans[2 * person :][:2], 0.9), f"{person}.csv")
    deliver(scans[50:52], "copy.csv")
    night()
    assert held(output) == [f"{person}.csv" for person in range(10)]


def test_without_the_setting_published_corrections_are_never_mixed(scans, deliver, night):
    deliver(times(scans, 1.15), "wrong.csv")
    deliver(scans, "corrected.csv")
    night(BY_TIME)
    with pytest.raises(OctdxError, match="repeats many scans"):
        night()


def test_names_decide_where_times_cannot(scans, deliver, night, tmp_path, assert_results_of):
    for name, factor in (("day-10-b.csv", 1), ("day-10.csv", 1.1), ("day-9.csv", 0.9)):
        os.utime(write(times(scans, factor), tmp_path / "exports" / name), (0, 0))
    with pytest.raises(OctdxError, match='"by_name"'):
        night(BY_TIME)
    night({"corrections": "by_name"})
    assert_results_of(scans)


def test_rescans_are_no_contradiction(scans, deliver, night, output):
    random = np.random.default_rng(0)
    again = times(scans, random.normal(1, 0.02, 200)).assign(quality=scans.quality + random.choice([0, 1, 2], 200))
    deliver(scans, "first.csv")
    night()
    deliver(again, "second.csv")
    deliver(pd.concat([scans, again]), "both.csv")
    assert night().state == RunState.PUBLISHED
    better = published(output, "glaucoma").query("source_row > 200 or source_file.str.endswith('second.csv')")
    assert len(better) >= (again.quality > scans.quality).sum()


def test_rescans_without_a_quality_need_the_layout_to_say_so(scans, deliver, night):
    deliver(scans.drop(columns="quality"), "first.csv")
    night()
    deliver(times(scans, 1.01).drop(columns="quality"), "second.csv")
    assert night().state == RunState.ATTENTION
    assert night({"corrections": "none"}).state == RunState.PUBLISHED


@pytest.mark.parametrize("layout", [{}, BY_TIME], ids=["by default", "with corrections"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_value_fills_a_blank(step, layout, scans, deliver, night, output, assert_results_of):
    every_other = scans.index % 2 == 0
    copies = [
        scans.assign(label=None, ward="A", quality=scans.quality.mask(every_other)),
        scans.assign(axial_length_mm=scans.axial_length_mm.mask(every_other)),
    ]
    for rows, name in zip(copies[::step], ("1.csv", "2.parquet"), strict=True):
        deliver(rows, name)
    assert night(layout).state == RunState.PUBLISHED
    assert_results_of(scans)
    assert set(published(output, "glaucoma").ward) == {"A"}


def test_a_copy_can_show_that_a_scan_was_poor(scans, deliver, night, output):
    deliver(scans.assign(quality=scans.quality.mask(scans.index == 0)), "1.csv")
    deliver(scans[:1].assign(quality=3), "2.csv")
    night()
    assert published(output, "rejects").reason.tolist() == ["low_quality"] * 2


def test_on_s3_the_later_upload_corrects_the_earlier(scans, model, output, bucket, assert_results_of):
    write(times(scans, 1.15), f"{bucket}/wrong.csv")
    time.sleep(1.1)  # S3 keeps whole seconds
    write(scans, f"{bucket}/corrected.csv")
    score([f"{bucket}/wrong.csv", f"{bucket}/corr*"], model, output, layout=BY_TIME)
    assert_results_of(scans)
