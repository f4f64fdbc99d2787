"""Dementia from volumes on disk to published tables."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import octdx
from octdx.operations.simulate import write_simulated
from octdx.pipeline.observer import Observer
from octdx.storage import Location
from tests.running import assert_same_rows, files_holding, published, score, succeed, write

nib = pytest.importorskip("nibabel")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """With absolute paths."""
    write_simulated("dementia", Location.of(folder := tmp_path_factory.mktemp("mri")), 60, 0, Observer(), "images")
    frame = pd.read_parquet(folder / "part-0000.parquet")
    return frame.assign(**{name: f"{folder}/" + frame[name] for name in ("mri_masked", "mri_segmented")})


@pytest.fixture(scope="module")
def mri_model(people):
    return octdx.fit("dementia", people)


def test_a_run_gives_the_tables_of_a_frame(people, mri_model, tmp_path, output):
    mri_model.save(tmp_path / "model")
    people = people[:24].assign(person_id=[f"new {number}" for number in range(24)])
    people.loc[0, "mri_masked"], people.loc[1, "mri_segmented"] = None, people.mri_masked[1]

    score(write(people, tmp_path / "people.csv"), tmp_path / "model", output)

    with pytest.warns(UserWarning, match="not used"):
        expected = mri_model.score(people)
    results = published(output, "dementia")
    own = ["person_id", *expected.results.drop(columns=["visit", "follow_up_years", "quality"]).select_dtypes("float")]
    assert results[own].notna().all(axis=None)
    assert_same_rows(results[own], expected.results[own])
    assert published(output, "rejects").sort_values("person_id").reason.tolist() == ["missing_value", "bad_image"]
    referrals = published(output, "referrals").groupby("status").person_id.agg(set)
    assert referrals.to_dict() == {"ungradable": {"new 0", "new 1"}, "flagged": set(results.person_id[results.flagged])}
    assert published(output, "strata").n[0] == 22
    assert "eigenbrain_coronal" in set(published(output, "drift").quantity)
    assert files_holding(".nii", output) == []
    assert "symmetry_left_right" in mri_model.explain(people[2:4], "new 2")


def test_a_volume_scores_the_same_in_any_format_and_not_on_another_grid(people, mri_model, tmp_path):
    scan = nib.load(people.mri_masked[0])
    values = np.asarray(scan.dataobj)
    scan.as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(tmp_path / "turned.nii")
    nib.AnalyzeImage(values[::-1].astype(np.int16) * 9, np.diag([-4, 4, 4, 1])).to_filename(tmp_path / "old.img")
    nib.Nifti1Image(values[1:], scan.affine).to_filename(tmp_path / "cropped.nii")
    paths = [people.mri_masked[0], *(str(tmp_path / name) for name in ("turned.nii", "old.hdr", "cropped.nii"))]
    copies = people.iloc[[0] * 4].assign(exam_date=pd.date_range("2025-01-01", periods=4), mri_masked=paths)

    with pytest.warns(UserWarning, match="1 bad_image"):
        scored = mri_model.score(copies)

    np.testing.assert_allclose(scored.results.score, scored.results.score.iloc[0], atol=1e-3)
    assert scored.results.notes.fillna("").str.contains("orientation_assumed").tolist() == [False, False, True]
    assert "44 × 52 × 44 voxels of 4 × 4 × 4 mm" in scored.rejects.detail.item()


@pytest.mark.parametrize("turn", [lambda each: each[:, :, ::-1], np.transpose])
def test_a_volume_that_lies_another_way_is_rejected(turn, people, mri_model, tmp_path):
    cases = people.index[people.label == 1]
    assert mri_model.training_rejects.empty
    with pytest.warns(UserWarning, match="bad_image"):
        rejects = mri_model.score(rewritten(people, tmp_path, "mri_masked", turn, cases[:6])).rejects
    assert set(rejects.person_id) == set(people.person_id[cases[:6]])
    assert rejects.detail.str.contains("flipped or turned").all()
    with pytest.raises(octdx.ConfigurationError, match="dementia look flipped or turned"):
        octdx.fit("dementia", rewritten(people, tmp_path, "mri_masked", turn, cases))


def rewritten(people, folder, column, change, rows, voxel=1.0):
    """Change these rows' volumes, with headers that do not tell."""
    people = people.copy()
    for row in rows:
        scan = nib.load(people[column][row])
        affine = scan.affine @ np.diag([voxel, voxel, voxel, 1])
        nib.Nifti1Image(change(np.asarray(scan.dataobj).copy()), affine).to_filename(file := folder / f"{row}.nii")
        people.loc[row, column] = str(file)
    return people


def without_the_top(volume):
    volume[:, :, -10:] = 0  # 16 mm of the brain
    return volume


@pytest.mark.parametrize(
    ("column", "change", "voxel"),
    [
        *(
            ("mri_masked", partial(np.roll, shift=voxels, axis=axis), 1)
            for axis in range(3)
            for voxels in (-4, 2, 4)  # of 4 mm
        ),
        ("mri_masked", lambda each: (each + 30.0) * (each > 0), 1),
        *((column, without_the_top, 1) for column in ("mri_masked", "mri_segmented")),
        *((column, np.asarray, voxel) for column in ("mri_masked", "mri_segmented") for voxel in (0.9, 1.1)),
    ],
)
def test_a_shifted_offset_cut_or_rescaled_volume_is_ungradable(column, change, voxel, people, mri_model, tmp_path):
    cases = people.index[people.label == 1][:8]
    with pytest.warns(UserWarning, match="bad_image"):
        scored = mri_model.score(rewritten(people, tmp_path, column, change, cases, voxel))
    assert list(scored.rejects.index) == list(cases) and scored.rejects.detail.str.startswith(column).all()
    assert set(scored.referrals.query("status == 'ungradable'").person_id) == set(people.person_id[cases])


@pytest.mark.filterwarnings("ignore:Some rows were not used")
def test_such_volumes_are_not_learnt_from_and_a_whole_group_of_them_is_refused(people, tmp_path):
    only_segmented, cases = people.drop(columns="mri_masked"), people.index[people.label == 1]
    some = rewritten(only_segmented, tmp_path, "mri_segmented", np.asarray, cases[:2], 1.1)
    assert list(octdx.fit("dementia", some).training_rejects.index) == list(cases[:2])
    with pytest.raises(octdx.ConfigurationError, match=r"with dementia differ.*same atlas"):
        octdx.fit("dementia", rewritten(people, tmp_path, "mri_masked", partial(np.roll, shift=4, axis=2), cases))


def test_a_model_from_images_takes_no_other_volumes_and_one_from_a_table_opens_no_image(people, mri_model):
    table = people.assign(mri_masked="absent.nii", csf_mm3=people.nwbv * -1e6 + 1.2e6).drop(columns="mri_segmented")
    with pytest.raises(octdx.ConfigurationError, match="needs mri_segmented"):
        mri_model.score(table)
    assert len(octdx.fit("dementia", table, layout={"ignore": "mri_masked"}).score(table).results) == len(table)


def test_the_commands_with_the_papers_eleven_features(tmp_path):
    succeed("simulate", "dementia", "study", "--people", 80, "--shape", "images", "--format", "csv", cwd=tmp_path)
    assert "images" in succeed("check", "dementia", "study", cwd=tmp_path).stdout
    fitted = succeed("fit", "dementia", "study", "--model", "model", "--method", "paper", cwd=tmp_path, COLUMNS="400")
    assert all(words in fitted.stdout for words in ("without age", "without eigenbrains", "age alone", "aged 60+"))
    assert len(octdx.load_model(tmp_path / "model").bundle.scorer.settings["detector"]["features"]) == 11
    scored = succeed("score", "study", "--model", "model", "--output", "results", cwd=tmp_path)
    assert "not read" not in fitted.stdout + scored.stdout
    assert published(tmp_path / "results", "dementia", "dementia").in_training.tolist() == [True] * 80
    succeed("explain", "study", "--model", "model", "--person", "S0-0000003", cwd=tmp_path)
    assert "eigenbrain_axial" in (tmp_path / "explanation.html").read_text()
