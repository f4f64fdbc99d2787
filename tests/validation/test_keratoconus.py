"""Staging on simulated corneas, and the normative model on real ones. Run with -s for the figures."""

import numpy as np
import pandas as pd
import pytest

import octdx
from tests.cohorts import simulated
from tests.validation.imperfect_study import without_nested_validation

pytestmark = pytest.mark.slow

REAL_NAMES = {
    "AV1": "a1_velocity",
    "HCR": "radius_mm",
    "IR": "integrated_radius",
    "CCT": "pachy_um",
    "DA_Ratio": "dar2",
}


@without_nested_validation()
def test_the_default_is_as_accurate_as_the_papers_methods():
    others, rows = simulated("keratoconus", 10_000, seed=999)[::2], []
    for seed in range(1000, 1008):
        eyes = simulated("keratoconus", 304, seed)[::2]  # one eye of each, as in the paper
        for method in ("ordinal", "lda", "paper", "paper-tuned"):
            results = octdx.fit("keratoconus", eyes, method=method).score(others).results
            right = results.stage == results.label
            detection = (results.flagged == (results.label > 0)).mean()
            stages = right.groupby(results.label).mean().to_dict()
            rows.append({"method": method, "accuracy": right.mean(), "detection": detection, **stages})
    print(found := pd.DataFrame(rows).groupby("method").mean().round(3))
    assert found.accuracy["ordinal"] >= max(found.accuracy["lda"], found.accuracy["paper"])


def test_a_normative_model_of_real_corneas(public_data):
    eyes = pd.read_csv(public_data / "corvis_controls/all_eyes.csv").rename(columns=REAL_NAMES).assign(label=0)
    # Each row is scored: some ids have two rows that would be taken for repeats or for a conflict.
    eyes = eyes.drop(columns=["age", "sex"]).assign(exam_date=pd.date_range("2020-01-01", periods=len(eyes)))
    diseased, rows = simulated("keratoconus", 2000, seed=999).query("label > 0"), []
    for seed in range(50):
        people = np.random.default_rng(seed).permutation(eyes.patient_id.unique())
        seen = eyes.patient_id.isin(people[: len(people) // 2])
        model = octdx.fit("keratoconus", eyes[seen])
        unseen = model.score(eyes[~seen]).results
        assert len(unseen) == (~seen).sum() and unseen.stage.isna().all()
        by_stage = model.score(diseased).results.groupby("label").flagged.mean().to_dict()
        rows.append({"unseen": unseen.flagged.mean(), "CBI": (unseen.cbi > 0.5).mean(), **by_stage})
    print(found := pd.DataFrame(rows).astype(float).describe().round(3))
    assert 0.02 <= found.unseen["mean"] <= 0.09
    assert found[2]["min"] >= 0.8
