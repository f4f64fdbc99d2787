"""Holds progression to the figures in docs/methods/progression-validation.md."""

import pytest

from tests.validation import progression_study as study

pytestmark = pytest.mark.slow
WORLDS = ["usual", "rough"]


@pytest.mark.parametrize("world", WORLDS)
def test_it_finds_more_than_the_usual_rules(world):
    found = study.compare(world, mixed=False)  # which takes most of a minute to fit
    print(found)
    # Ten points above the worst sector is out of reach in some worlds, even for a rule that is told the truth.
    assert (found["octdx"] >= (found["worst sector"] + 0.1).clip(upper=found["told the truth"] - 0.02)).all()
    assert (found["octdx"] > found["confirmed event"] + 0.05).all()
    assert (found["octdx"] >= 2 * found["global trend"])[1:].all()


@pytest.mark.parametrize("world", WORLDS)
def test_false_alarms_and_intervals_are_as_stated(world):
    found = study.false_alarms(world)
    print(found)
    for name in ("by visits", "by age", "by axial_length_mm"):
        assert found[name].between(0.03, 0.07).all(), name
    assert found["coverage"].between(0.93, 0.97).all()
    assert found["ever referred"].item() <= 0.01


def test_what_is_not_progression_is_not_flagged():
    found = study.traps("usual")
    print(found)
    assert (found.loc[["quality falls 8 dB", "old glaucoma", "another form, 8% lower"]] <= 0.08).all(axis=None)
    assert (found.loc["referred with a low last scan"] <= 0.01).all()


def test_series_that_others_simulated(public_data):
    found = study.lei_series(public_data)
    print(found)
    assert (found["octdx"] > found["global trend"]).all()
    assert (found["stable flagged"] < 0.1).all()


def test_real_brains(public_data):
    found = study.oasis2(public_data)
    print(found, found.attrs)
    assert found["people"].sum() == 150
    shares = found["flagged"] / found["people"]
    assert shares["Nondemented"] < 0.1 and shares["Demented"] > shares["Nondemented"]
