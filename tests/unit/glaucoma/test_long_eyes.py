import pytest

import octdx
from tests.cohorts import cohort
from tests.validation.glaucoma_imperfections_study import long_eyes

pytestmark = pytest.mark.filterwarnings("ignore:Some rows were not used")


def test_refraction_spares_healthy_long_eyes_nearly_as_their_length_does():
    flagged = long_eyes("sectors", seed=41)["healthy flagged"]
    assert flagged["neither"] > 0.3
    assert flagged["all biometry"] <= 0.1
    assert flagged["refraction"] < flagged["neither"] / 3


@pytest.mark.parametrize(
    ("diameter", "columns", "is_standard"),
    [
        (4.37, {"axial_length_mm": 28.4}, True),
        (4.37, {"spherical_equivalent_d": -11.8}, True),
        (4.37, {}, True),
        (4.4, {"axial_length_mm": 28.4}, True),
        (4.4, {"scan_diameter_deg": 12}, True),
        (4.1, {"axial_length_mm": 27.2}, True),
        (2.86, {"axial_length_mm": 19.6}, True),
        (4.37, {"axial_length_mm": 23}, False),
        (4.37, {"scan_diameter_deg": 14.5}, False),
        (4.1, {"axial_length_mm": 24.5}, False),
        (4.1, {"axial_length_mm": 26}, False),
        (4.7, {"axial_length_mm": 27.2}, False),
        (4.1, {}, False),
        (4.5, {}, False),
    ],
)
def test_the_standard_circle_grows_with_the_eye(sector_model, diameter, columns, is_standard):
    eye = cohort(1, form="sectors").head(1).assign(**{"axial_length_mm": None, **columns}, scan_diameter_mm=diameter)
    assert sector_model.score(eye).rejects["reason"].tolist() == ([] if is_standard else ["other_diameter"])


def test_in_a_long_eye_an_outer_ring_never_beats_the_inner_one(sector_model):
    eye = cohort(1, form="sectors").iloc[[0] * 3].reset_index(drop=True)
    scored = sector_model.score(
        eye.assign(axial_length_mm=27.2, scan_diameter_mm=[4.1, 3.5, 4.7], quality=[30, 20, 30])
    )
    assert list(scored.results.index) == [1]


def test_long_eyes_on_the_standard_circle_are_fitted_on():
    eyes = cohort(150, form="sectors", myopic_share=0.5, prevalence_scale=0)
    eyes["scan_diameter_mm"] = (3.5 * (eyes["axial_length_mm"] - 1.82) / 21.4).round(2)
    assert (eyes["scan_diameter_mm"] > 4).sum() > 20
    assert octdx.fit("glaucoma", eyes).training_rejects.empty
