"""The targets of `glaucoma_imperfections_study`, on fewer fits."""

import pytest

from tests.validation.glaucoma_imperfections_study import imperfect_training, long_eyes, means, repeat

pytestmark = [pytest.mark.long, pytest.mark.slow]


@pytest.mark.parametrize(("form", "fits"), [("sectors", 4), ("global", 4), ("profile", 2)])
def test_imperfect_training_data_costs_under_five_points_of_sensitivity(form, fits):
    figures = means(repeat(imperfect_training, form, fits))
    cases = figures["cases flagged"]
    assert 0.035 <= figures.loc["clean", "healthy flagged"] <= 0.065
    assert cases[["5% undiagnosed, 2% failed", "labels for the referred 15%"]].min() >= cases["clean"] - 0.05
    assert cases["adapted, 10% diseased"] >= cases["adapted, clean"] - 0.05


def test_sector_models_spare_healthy_long_eyes():
    flagged = repeat(long_eyes, "sectors", 6).xs("all biometry", level=1)["healthy flagged"]
    assert flagged.mean() <= 0.08
    assert flagged.max() <= 0.1
