import datetime
import re

import numpy as np
import pandas as pd
import pytest

import octdx
from octdx.inputs.formats.frame import FrameParser
from octdx.inputs.layout import Layout
from octdx.scoring.measuring import reader_for
from tests.cohorts import cohort, simulated


def test_an_eyes_own_bands_are_the_models_limits_carried_back_to_its_scan(profile_model):
    """So the curve dips under the drawn 5th centile just where the compensated one is under the model's."""
    eyes = cohort(20, seed=7, myopic_share=1, prevalence_scale=10)
    scorer, results = profile_model.bundle.scorer, profile_model.score(eyes).results
    (scans,) = reader_for(profile_model.bundle, Layout()).read(FrameParser(eyes), None)
    lengths = {}
    for position, result in results.query("score > 20").iterrows():
        chart, _ = scorer.explain(result, scans, position).parts
        np.testing.assert_allclose(chart.lines[1].y[:-1], eyes.filter(regex=r"rnfl_\d").loc[position], rtol=1e-6)
        marked = ~np.isnan(chart.bands[-1].low[:-1])
        assert marked[round(result.defect_angle_deg * 768 / 360) % 768]
        lengths[result.score] = marked.mean() * 360
    assert len(lengths) > 5 and np.median(np.divide(list(lengths.values()), list(lengths))) == pytest.approx(1, abs=0.1)


def test_the_visit_and_eye_that_are_asked_for(sector_model):
    eyes = cohort(3, seed=2, form="sectors").assign(person_id=np.repeat(["<i>7</i>", "b", "c"], 2))
    later = eyes[:2].assign(exam_date=datetime.date(2026, 12, 31), quality=[30, 3])
    both = pd.concat([eyes, later], ignore_index=True)
    page = sector_model.explain(both, "<i>7</i>")
    assert (
        re.findall("<h2>(.*?): (?:not )?flagged", page) == ["Right eye"]
        and "A scan of the left eye could not be used" in page
    )
    assert "&lt;i&gt;7" in page and "<i>7" not in page and "2026-12-31" in page
    assert "The scan of the left eye (2026-12-31) could not be used: its quality is too low." in page
    earlier = sector_model.explain(both, "<i>7</i>", eye="left", date=eyes.exam_date[0])
    assert re.findall("<h2>(.*?): (?:not )?flagged", earlier) == ["Left eye"]
    assert f"<td>{sector_model.score(eyes).results.score[1]:.4g}</td>" in earlier
    for wrong in ({"person": "absent"}, {"person": "b", "eye": "both"}, {"person": "b", "date": later.exam_date[0]}):
        with pytest.raises(octdx.OctdxError):
            sector_model.explain(both, **wrong)


@pytest.mark.parametrize(("name", "method"), [("ms", "kenney"), ("keratoconus", None)])
def test_each_feature_is_shown_against_the_controls(name, method):
    model, eyes = octdx.fit(name, simulated(name, 150, seed=1), method=method), simulated(name, 30, seed=2)
    worst = model.score(eyes).referrals.person_id[0]
    page = model.explain(eyes, worst)
    assert ": flagged</h2>" in page and "below the 1st" in page
    assert all(f">{feature}</td>" in page for feature in model.bundle.scorer.measurements)
