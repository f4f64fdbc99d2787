import numpy as np
import pytest

import octdx
from octdx.conditions.glaucoma.forms import SECTORS
from octdx.conditions.glaucoma.quality import clean_profiles
from octdx.schema.scans import Rejections
from tests.cohorts import cohort

pytestmark = pytest.mark.filterwarnings("ignore:Some rows were not used")


def changed(profile, *stretches):
    profile = profile.copy()
    for start, length, value in stretches:
        profile[(start + np.arange(length)) % len(profile)] = value
    return profile


@pytest.mark.parametrize("filler", [np.nan, 0, -9])
@pytest.mark.parametrize("start", [150, 760])
def test_a_short_gap_is_bridged_and_noted(score_profiles, healthy, filler, start):
    whole, bridged = score_profiles(healthy, changed(healthy, (start, 21, filler))).results.to_dict("records")
    assert bridged["notes"] == "gap_bridged"
    assert bridged["score"] == whole["score"] == 0
    assert bridged["rnfl_g_um"] == pytest.approx(whole["rnfl_g_um"], abs=0.1)


def test_a_bridge_is_a_straight_line_across_the_seam():
    profiles = changed(np.full(128, 100, np.float32), (126, 1, 60), (127, 3, np.nan))[None]
    clean_profiles(profiles, Rejections(1).add)
    assert profiles[0, [126, 127, 0, 1, 2]].tolist() == [60, 70, 80, 90, 100]


@pytest.mark.parametrize(
    ("stretches", "reason"),
    [
        ([(100, 22, np.nan)], "failed_segmentation"),
        ([(100, 60, 0)], "failed_segmentation"),
        ([(start, 20, np.nan) for start in range(0, 400, 100)], "failed_segmentation"),
        ([(0, 768, 0)], "failed_segmentation"),
        ([(300, 30, 450)], "failed_segmentation"),
        ([(0, 768, np.nan)], "missing_value"),
        ([(5, 1, 999)], "implausible_value"),
        ([(5, 1, np.inf)], "implausible_value"),
        ([(0, 768, 0.1)], "implausible_value"),
    ],
)
def test_a_failed_profile_is_rejected_and_its_neighbour_is_not(score_profiles, healthy, stretches, reason):
    scored = score_profiles(changed(healthy, *stretches), healthy)
    assert scored.rejects["reason"].to_dict() == {0: reason}
    assert list(scored.results.index) == [1]


def test_very_thin_eyes_are_flagged_and_never_rejected(score_profiles, healthy):
    distance = np.abs(np.arange(768) - 610)
    down_to_nothing = healthy * 0.4 * np.clip((distance - 45) / 40, 0, 1)
    with_noise = down_to_nothing + np.random.default_rng(0).normal(0, 1, 768)
    thin = [healthy * 0.2, np.full(768, 25.0), changed(healthy, (560, 100, 5)), down_to_nothing, with_noise]
    scored = score_profiles(*thin)
    assert scored.rejects.empty
    assert scored.results["flagged"].all()
    assert scored.results["notes"].tolist()[3:] == ["zero_thickness"] * 2


def test_the_quality_cut_is_at_15_and_comes_before_other_reasons(score_profiles, healthy):
    scored = score_profiles(healthy, healthy, healthy, healthy * 0, quality=[14.9, 15, None, 3])
    assert scored.rejects["reason"].to_dict() == {0: "low_quality", 3: "low_quality"}


def test_outer_rings_are_rejected_and_never_supersede_the_standard_circle(profile_model):
    eye = cohort(1).iloc[[0] * 3].reset_index(drop=True).assign(scan_diameter_mm=[4.1, 3.9, 4.7], quality=[30, 20, 30])
    scored = profile_model.score(eye)
    assert list(scored.results.index) == [1]
    assert set(scored.rejects["reason"]) == {"other_diameter"}


@pytest.mark.parametrize(
    ("sectors", "fate"),
    [
        ([50, 80, 2, 25, 40, 45], None),
        ([30, 40, 0, 25, 40, 30], None),
        ([12, 15, 14, 12, 15, 14], None),
        ([70, 130, 0, 75, 110, 150], "failed_segmentation"),
        ([0, 0, 0, 0, 0, 0], "failed_segmentation"),
        ([70, 130, None, 75, 110, 150], "missing_value"),
        ([70, 130, 999, 75, 110, 150], "implausible_value"),
        ([70, 130, -9, 75, 110, 150], "implausible_value"),
        ([0.07, 0.13, 0.11, 0.075, 0.11, 0.15], "implausible_value"),
    ],
)
def test_sectors(sector_model, sectors, fate):
    eye = cohort(1, form="sectors").head(1).drop(columns="rnfl_g_um")
    scored = sector_model.score(eye.assign(**dict(zip(SECTORS.columns, sectors, strict=True))))
    assert scored.rejects["reason"].tolist() == ([fate] if fate else [])
    assert scored.results["flagged"].tolist() == ([] if fate else [True])


def test_sectors_that_contradict_their_global_mean(sector_model):
    eyes = cohort(20, form="sectors", prevalence_scale=0)
    with pytest.raises(octdx.OctdxError, match="swapped"):
        sector_model.score(eyes.rename(columns={"rnfl_t_um": "rnfl_ts_um", "rnfl_ts_um": "rnfl_t_um"}))
    thinner = sector_model.score(eyes.assign(rnfl_ti_um=20)).results
    assert len(thinner) == len(eyes)
    assert thinner["notes"].str.contains("sectors_below_global_mean").all()
