"""The default MS model on simulated people, on noise and on real eyes. Run with -s for the figures."""

import numpy as np
import pandas as pd
import pytest

import octdx
from octdx.conditions.ms.pairs import MEAN
from tests.cohorts import simulated
from tests.validation.ms_study import main_figures, on_noise, on_simulator

pytestmark = [pytest.mark.long, pytest.mark.slow]


def test_48_and_48_people_come_close_to_the_best_possible():
    print(found := on_simulator("paper", None, seeds=30))
    assert found["best possible"] - found["new people"] < 0.02
    assert abs(found["nested"] - found["new people"]) < 0.02
    assert 0.94 < found["specificity"] < 0.98 and 0.94 < found["its specificity"] < 0.98


def test_noise_is_reported_as_noise():
    print(found := on_noise(None, seeds=100))
    assert found["nested"] == pytest.approx(0.5, abs=0.03)


def test_real_layers(public_data):
    eyes = pd.read_csv(public_data / "jhu_ms_layers/thickness_features.csv")
    layers = [name for name in eyes if name.startswith("thickness_")]
    found = {}
    for method, assignments in (("adjusted", 8), ("paper", 2), ("kenney", 2)):
        figures = []
        for seed in range(assignments):  # other ids give other folds
            renamed = eyes.assign(subject_id=np.random.default_rng(seed).permutation(35), eye="OD")
            model = octdx.fit("ms", renamed, method=method, features=layers)
            figures.append(main_figures(model))
        found[method] = pd.DataFrame(figures).agg(["mean", "min", "max"])
        ranking = model.bundle.scorer.settings["detectors"]["one_eye"]["ranking"]
        assert {row["feature"] for row in ranking} == {MEAN + name for name in layers}
        print(method, found[method].round(3), sep="\n")
    assert found["adjusted"].nested["mean"] >= 0.70
    with pytest.raises(octdx.ConfigurationError, match="look reversed"):
        octdx.fit("ms", eyes.assign(eye="OD", label=1 - eyes.label), features=layers)


def test_the_inter_eye_rule_in_real_people(public_data):
    """The model only carries the rule, so the columns that it needs are filled with constants."""
    model = octdx.fit("ms", simulated("ms", 60, shape="paper").assign(quality=30), method="kenney")
    needed = dict.fromkeys(["gclpp_total_um", "retina_inner_nasal_um", "retina_outer_nasal_um"], 250)
    eyes = pd.read_csv(public_data / "spectralis_sectors/eyes.csv", dtype={"person_id": str})
    eyes["label"] = eyes.groupby("person_id").label.transform("max")
    results = model.score(eyes.assign(**needed)).results.query("eyes == 'both'")
    print(rates := results.groupby("label").inter_eye_rule.agg(["count", "mean"]))

    both = eyes.pivot(index=["label", "person_id"], columns="eye", values="rnfl_g_um").dropna()
    expected = ((both.iloc[:, 0] - both.iloc[:, 1]).abs().round(6) >= 6).groupby("label").mean()
    assert rates["mean"].tolist() == pytest.approx(expected.tolist())
