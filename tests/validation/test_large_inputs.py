"""A model from a sample flags as many cases, and as few healthy eyes, as one from all the scans.

The input and the sample are both a fraction of their real sizes, and the rare groups take more of this sample than of
a real one. `pytest -m slow -s tests/validation/test_large_inputs.py` prints the figures.
"""

import numpy as np
import pandas as pd
import pytest

import octdx
from octdx.scoring.training_sample import MOST_SCANS
from tests.cohorts import cohort

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

PEOPLE = 15_000


def everyone_labelled():
    return cohort(PEOPLE, 51, "sectors")


def only_the_referred_labelled():
    return cohort(PEOPLE, 52, "sectors", examined_share=0.05)


def thin_eyes_come_back():
    """Nobody has a label, and the people with the thinnest eyes are scanned again a year later."""
    eyes = cohort(PEOPLE, 53, "sectors").drop(columns="label")
    thinnest = eyes.groupby("person_id")["rnfl_g_um"].transform("min")
    again = eyes[thinnest < thinnest.quantile(0.04)]
    return pd.concat([eyes, again.assign(exam_date=pd.to_datetime(again["exam_date"]) - pd.DateOffset(years=1))])


@pytest.fixture(scope="module")
def unseen():
    return cohort(10_000, 54, "sectors", risk=lambda age, length: 0.15, myopic_share=0.2)


def figures_of(eyes, unseen):
    eyes = eyes.assign(exam_date=pd.to_datetime(eyes["exam_date"]))
    model = octdx.fit("glaucoma", eyes, assume_mostly_healthy="label" not in eyes)
    results, reference = model.score(unseen).results, model.bundle.scorer.reference
    healthy = results.query("label == 0")
    return pd.Series(
        {
            "cases flagged": results.query("label == 1")["flagged"].mean(),
            "healthy flagged": healthy["flagged"].mean(),
            "healthy long flagged": healthy.query("axial_length_mm >= 26")["flagged"].mean(),
            "controls' length": reference.covariates["axial_length_mm"]["mean"],
            "controls' thickness": reference.measurements["rnfl_g_um"]["mean"],
        }
    )


@pytest.mark.parametrize("make", [everyone_labelled, only_the_referred_labelled, thin_eyes_come_back])
def test_a_sample_costs_neither_accuracy_nor_calibration(make, unseen, monkeypatch):
    eyes = make()
    monkeypatch.setitem(MOST_SCANS, "everyone", np.inf)
    whole = figures_of(eyes, unseen)
    for group in MOST_SCANS:
        monkeypatch.setitem(MOST_SCANS, group, 6000 if group == "everyone" else 3000)
    sampled = figures_of(eyes, unseen)
    print(f"\n{make.__name__}\n{pd.DataFrame({'whole': whole, 'sampled': sampled}).round(3)}")
    assert sampled["cases flagged"] > whole["cases flagged"] - 0.02
    assert 0.035 <= sampled["healthy flagged"] <= 0.065 and sampled["healthy long flagged"] <= 0.08  # as for any model
    # Drift is measured against these.
    assert sampled["controls' length"] == pytest.approx(whole["controls' length"], abs=0.06)
    assert sampled["controls' thickness"] == pytest.approx(whole["controls' thickness"], abs=0.6)
