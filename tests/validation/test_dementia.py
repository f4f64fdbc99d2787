"""Dementia on the real people of OASIS-1."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA

from octdx.conditions.dementia.evaluation import ten_fold
from octdx.conditions.dementia.methods import METHODS
from tests.validation.dementia_study import settings_of, with_slices


def test_the_papers_protocol_on_the_table(public_data):
    settings = settings_of(public_data, "paper")
    found = {(each["group"], each["features"]): each for each in settings["as_in_paper"]["results"]}
    assert (settings["training"]["people"], settings["validation"]["results"][0]["n_cases"]) == (416, 100)
    assert (settings["as_in_paper"]["shuffles"], len(settings["detector"]["features"])) == (20, 7)
    assert found["all", "all"]["accuracy"] >= 0.83
    assert found["all", "all"]["mcc"] >= 0.53
    assert found["all", "age alone"]["mcc"] > 0.5
    assert found["aged 60+", "all"]["mcc"] > found["aged 60+", "age alone"]["mcc"] + 0.2


def test_the_default_does_not_just_flag_the_old(public_data):
    validation = settings_of(public_data, "adjusted")["validation"]
    old, age = validation["results"][-1], validation["age_alone"][-1]
    assert old["group"] == age["group"] == "aged 60+"
    assert old["auroc_low"] > age["auroc_high"]
    assert old["specificity"] > 0.9


@pytest.mark.slow
def test_eigenbrains_of_real_slices_are_scikit_learns_and_learn_nothing_from_shuffled_labels(public_data):
    examples = with_slices(public_data)
    eigenbrains = METHODS["paper"](examples).eigenbrains
    for plane, pixels in examples.pictures.items():
        expected = PCA(svd_solver="full").fit_transform(pixels)[:, eigenbrains[plane].number - 1]
        assert abs(np.corrcoef(eigenbrains[plane](pixels), expected)[0, 1]) > 0.9999
    shuffled = [replace(examples, label=np.random.default_rng(seed).permutation(examples.label)) for seed in range(6)]
    assert np.mean([ten_fold(each, METHODS["paper"], 1)["auroc"] for each in shuffled]) == pytest.approx(0.5, abs=0.06)
