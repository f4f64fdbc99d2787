"""Real cohorts that have only a mean, or another form than the model. With `pytest -s`, prints their figures."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

import octdx
from tests.running import published, succeed
from tests.validation.test_real_files import DUESSELDORF, GRAPE

pytestmark = pytest.mark.slow

SHUFFLES = 5
NOT_MEASURED = 'disc_fovea_angle_deg = "", disc_area_mm2 = ""'


def out_of_fold(eyes, **options):
    """Every eye's result once for each shuffle. Each person has one eye."""
    folds = (fold for shuffle in range(SHUFFLES) for fold in KFold(5, shuffle=True, random_state=shuffle).split(eyes))
    results = pd.concat(
        octdx.fit("glaucoma", eyes.iloc[train], **options).score(eyes.iloc[test]).results for train, test in folds
    )
    assert len(results) == SHUFFLES * len(eyes)
    return results


def score_with_the_command(file, model, folder, layout=""):
    (path := folder / "layout.toml").write_text(layout)
    succeed("score", file, "--model", model, "--output", folder / "output", "--layout", path)
    assert published(folder / "output", "rejects", "glaucoma").empty
    return published(folder / "output", "glaucoma", "glaucoma")


@pytest.mark.parametrize("name", ["korean_survey_means", "kim_mean_rnfl"])
def test_the_main_job_runs_on_means(public_data, tmp_path, name):
    succeed("fit", "glaucoma", file := public_data / name / "eyes.csv", "--model", tmp_path / "model")
    results = score_with_the_command(file, tmp_path / "model", tmp_path)
    assert len(results) == len(pd.read_csv(file))
    assert 0.02 < results.loc[results["label"] == 0, "flagged"].mean() < 0.11


@pytest.mark.parametrize("form", [None, "global", "gcipl"])
def test_in_real_eyes_the_score_no_longer_follows_axial_length(public_data, form):
    eyes = pd.read_csv(public_data / "korean_survey_means/eyes.csv")
    results = out_of_fold(eyes, form=form)
    by_age_alone = octdx.fit("glaucoma", eyes.drop(columns="axial_length_mm"), form=form).score(eyes).results
    before, after = (each["score"].corr(each["axial_length_mm"], "spearman") for each in (by_age_alone, results))
    print(f"\n{form or 'both'}: {results['flagged'].mean():.1%} flagged; by length {before:.2f}, and then {after:.2f}")
    assert abs(after) < 2 / np.sqrt(len(eyes)) < before  # two standard errors
    assert 0.03 <= results["flagged"].mean() <= 0.07


def test_a_real_mean_alone_finds_most_cases(public_data):
    results = out_of_fold(pd.read_csv(public_data / "kim_mean_rnfl/eyes.csv"))
    flagged = results.groupby("label")[["flagged", "raw_flagged"]].mean()
    aurocs = [roc_auc_score(results["label"], results[name]) for name in ("score", "raw_score")]
    print(f"\nAUROC of the model and raw: {np.round(aurocs, 3)}\n{flagged.round(3)}")
    assert aurocs[0] > 0.9 and flagged.loc[1, "flagged"] > 0.75
    assert flagged.loc[0, "flagged"] < 0.05 + 6 / 102  # six of its controls are as thin as its cases


@pytest.fixture(scope="module")
def spanish_model(public_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spanish") / "model"
    succeed("fit", "glaucoma", public_data / "spectralis_sectors/eyes.csv", "--model", folder)
    return folder


def lacking_the_disc(layout):
    assert "constants" in tomllib.loads(layout)
    return layout.replace("constants = { ", f"constants = {{ {NOT_MEASURED}, ")


def test_a_model_of_narrow_sectors_scores_wide_ones(public_data, spanish_model, tmp_path):
    file = public_data / "duesseldorf_sectors/pap_rnfl.csv"
    results = score_with_the_command(file, spanish_model, tmp_path, lacking_the_disc(DUESSELDORF))
    print(
        f"\n{results['flagged'].sum()} of {len(results)} flagged; median centile {results['rnfl_g_centile'].median()}"
    )
    assert set(results["scored_form"]) == {"sectors_45"} and results["notes"].str.contains("form_approximated").all()
    assert results["flagged"].mean() < 0.2


def test_a_model_of_sectors_flags_most_patients_by_their_quadrants(public_data, spanish_model, tmp_path):
    file = public_data / "grape_quadrants/VF and clinical information.xlsx"
    (layout := tmp_path / "layout.toml").write_text(lacking_the_disc(GRAPE))
    succeed("score", file, "--model", spanish_model, "--output", tmp_path / "output", "--layout", layout)
    results = published(tmp_path / "output", "glaucoma", "glaucoma")
    print(f"\n{results['flagged'].sum()} of {len(results)} flagged, by {results['scored_form'].value_counts()}")
    assert len(results) > 230 and set(results["scored_form"]) == {"quadrants"}
    assert results["flagged"].mean() > 0.6
