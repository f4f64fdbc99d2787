import numpy as np
import pandas as pd
import pytest

import octdx
from octdx.conditions.glaucoma.geometry import PROFILE_COLUMNS
from tests import reference
from tests.cohorts import cohort

pytestmark = pytest.mark.filterwarnings("ignore:Some rows were not used")

EDGES = {45: [-45, 45, 90, 135, 225, 270, 315], 40: [-45, 45, 85, 125, 235, 275, 315]}
SIX = [f"rnfl_{name}_um" for name in ("t", "ts", "ns", "n", "ni", "ti")]


def sectors_of(frame, convention):
    profiles, edges = frame[list(PROFILE_COLUMNS)].to_numpy(), EDGES[convention]
    means = {name: [reference.arc_mean(each, *edges[n : n + 2]) for each in profiles] for n, name in enumerate(SIX)}
    return frame.drop(columns=list(PROFILE_COLUMNS)).assign(**means, rnfl_g_um=profiles.mean(axis=1))


@pytest.mark.parametrize("convention", [45, 40])
def test_a_sector_model_finds_its_convention_and_scores_profiles_as_their_sectors(convention):
    model, eyes = octdx.fit("glaucoma", sectors_of(cohort(60, seed=1), convention).round()), cohort(30, seed=2)
    assert model.describe()["sector convention"] == f"{convention}°"
    from_profiles, from_sectors = model.score(eyes).results, model.score(sectors_of(eyes, convention)).results
    pd.testing.assert_frame_equal(from_profiles, from_sectors, atol=1e-4)
    np.testing.assert_allclose(from_profiles["rnfl_g_um"], eyes[list(PROFILE_COLUMNS)].mean(axis=1), atol=0.15)


def test_an_unknown_convention_is_not_guessed():
    training = cohort(30, form="sectors").drop(columns="rnfl_g_um")
    model = octdx.fit("glaucoma", training)
    assert model.score(training).results["rnfl_g_um"].isna().all()
    with pytest.raises(octdx.ConfigurationError, match="sector_convention = 45"):
        model.score(cohort(2))
    told = octdx.fit("glaucoma", training, layout={"constants": {"sector_convention": 45}})
    assert len(told.score(cohort(2)).results) == 4


def test_a_quadrant_model_gives_the_same_means_from_every_finer_form():
    model = octdx.fit("glaucoma", cohort(60, form="quadrants"))
    names = [f"rnfl_{name}_um" for name in "gtsni"]
    expected = cohort(20, seed=3, form="quadrants")[names]
    for form in "quadrants", "clock_hours", "profile":
        results = model.score(cohort(20, seed=3, form=form)).results
        np.testing.assert_allclose(results[names], expected, atol=0.11)
        assert results["rnfl_ts_um"].isna().all()


@pytest.fixture(scope="module")
def clock_model():
    return octdx.fit("glaucoma", cohort(150, form="clock_hours"), method="paper")


@pytest.mark.parametrize(("eye", "hour", "angle"), [("OD", 7, 300), ("OS", 5, 300), ("OD", 3, 180), ("OS", 3, 0)])
def test_clock_hours_mirror_in_left_eyes(clock_model, eye, hour, angle):
    eyes = cohort(50, seed=2, form="clock_hours", prevalence_scale=0).query("eye == @eye")
    typical = eyes.head(1).assign(**eyes.select_dtypes(float).mean())
    result = clock_model.score(typical.assign(**{f"rnfl_clock_{hour}_um": 15})).results
    assert result["defect_angle_deg"].item() == angle


def test_clock_hours_that_do_not_mirror_are_caught_when_fitting():
    frame = cohort(60, form="clock_hours")
    hours = [f"rnfl_clock_{hour}_um" for hour in range(1, 12)]
    as_right, left = frame.copy(), frame["eye"] == "OS"
    as_right.loc[left, hours] = frame.loc[left, hours[::-1]].to_numpy()
    with pytest.raises(octdx.ConfigurationError, match="right_eye"):
        octdx.fit("glaucoma", as_right)
    told = octdx.fit("glaucoma", as_right, layout={"constants": {"clock_convention": "right_eye"}})
    assert told.model_id == octdx.fit("glaucoma", frame).model_id


@pytest.mark.parametrize("points", [256, 768, 1536])
@pytest.mark.parametrize(("centre", "sector"), [(300, "TI"), (65, "TS"), (358, "T")])
def test_a_wedge_is_found_where_it_is_at_any_length(score_profiles, healthy, points, centre, sector):
    angles = np.arange(points) * 360 / points
    distance = (angles - centre + 180) % 360 - 180
    profile = np.interp(angles, np.arange(768) * 360 / 768, healthy, period=360)
    result = score_profiles(profile * (1 - 0.8 * np.exp(-((distance / 35) ** 2)))).results.iloc[0]
    assert result["flagged"]
    assert result["defect_sector"] == sector
    assert abs((result["defect_angle_deg"] - centre + 180) % 360 - 180) < 12
    assert result[f"rnfl_{sector.lower()}_centile"] < 1 < result["rnfl_n_centile"]


def test_a_profile_is_summarised_by_its_measured_sectors(profile_model):
    eyes = cohort(10)
    np.testing.assert_allclose(profile_model.score(eyes).results[SIX], sectors_of(eyes, 45)[SIX], atol=1e-9)


@pytest.mark.parametrize("form", ["profile", "sectors"])
def test_centiles_of_unseen_controls_are_uniform(profile_model, sector_model, form):
    model = profile_model if form == "profile" else sector_model
    centiles = model.score(cohort(600, seed=9, form=form, prevalence_scale=0)).results.filter(like="_centile")
    quartiles = centiles.dropna(axis=1).quantile([0.25, 0.5, 0.75]).T
    assert len(quartiles) == (9 if form == "profile" else 7)
    np.testing.assert_allclose(quartiles, np.tile([25, 50, 75], (len(quartiles), 1)), atol=8)


def test_mirrored_left_profiles_are_caught_when_fitting():
    frame, columns = cohort(60), np.array(PROFILE_COLUMNS)
    left = frame["eye"] == "OS"
    frame.loc[left, columns] = frame.loc[left, columns[(384 - np.arange(768)) % 768]].to_numpy()
    with pytest.raises(octdx.ConfigurationError, match="left eyes seem to be mirrored"):
        octdx.fit("glaucoma", frame)
