import numpy as np
import pandas as pd
import pytest

import octdx
from tests.cohorts import cohort, simulated


@pytest.fixture(scope="module")
def eyes():
    return cohort(250, seed=5, form="sectors", prevalence_scale=6)


@pytest.fixture(scope="module")
def model(eyes):
    return octdx.fit("glaucoma", eyes)


def overall(scored):
    return scored.performance.query("stratifier == 'all'").set_index("variant")


def test_a_study_scored_by_its_own_model_has_the_figures_of_the_card(model, eyes):
    scored, settings = model.score(eyes), model.bundle.scorer.settings
    found = overall(scored)
    assert (found.n_out_of_fold == 500).all() and (found.n_training == 0).all()
    on_card = {row["variant"]: row for row in settings["validation"]["results"] if row["group"] == "all"}
    for variant, row in found.iterrows():
        counts = ["n_cases_flagged", "n_controls_flagged"]
        assert row[counts].tolist() == [on_card[variant][name] for name in counts]
        assert row.auroc == pytest.approx(on_card[variant]["auroc"], abs=1e-3)  # the card's lacks the severe floor

    strangers = model.score(eyes.assign(person_id=eyes.person_id + "x"))
    assert overall(strangers).auroc["model"] > found.auroc["model"]  # which is how its own scores would flatter it
    own = ["score", "flagged", "compensated_score", "raw_flagged"]
    pd.testing.assert_frame_equal(scored.results[own], strangers.results[own])
    assert scored.referrals.score.tolist() == strangers.referrals.score.tolist()


def test_a_training_persons_other_visits_are_left_out_and_a_namesake_is_not(model, eyes):
    earlier = eyes[:40].assign(exam_date=eyes.exam_date - pd.Timedelta(days=100), **eyes.filter(like="rnfl_")[:40] - 1)
    scored = model.score(pd.concat([eyes, earlier], ignore_index=True))
    assert scored.results.in_training.all()
    assert overall(scored).loc["model", ["n_out_of_fold", "n_training"]].tolist() == [500, 40]
    assert overall(scored).auroc.tolist() == overall(model.score(eyes)).auroc.tolist()
    assert not model.score(earlier).results.in_training.any()


def test_a_training_person_is_known_by_a_scan_that_a_better_one_has_superseded(model, eyes):
    better = eyes[:40].assign(quality=eyes.quality + 1, **eyes.filter(like="rnfl_")[:40] + 1)
    with pytest.warns(UserWarning, match="superseded"):
        scored = model.score(pd.concat([eyes, better], ignore_index=True))
    assert overall(scored).loc["model", ["n_out_of_fold", "n_training"]].tolist() == [460, 40]


def test_a_training_scan_that_now_scores_otherwise_loses_its_out_of_fold_score(model, eyes):
    found = overall(model.score(eyes.assign(age=eyes.age + 5 * (eyes.index < 10))))
    assert found.loc["model", ["n_out_of_fold", "n_training"]].tolist() == [490, 10]


def test_an_eye_that_gets_its_label_after_the_fit_has_an_out_of_fold_score_too(eyes):
    found = overall(octdx.fit("glaucoma", eyes.drop(columns="label"), assume_mostly_healthy=True).score(eyes))
    assert (found.n_out_of_fold == 500).all() and found.n_cases["model"] == eyes.label.sum()


@pytest.mark.parametrize(("name", "method"), [("ms", "kenney"), ("keratoconus", None), ("dementia", None)])
def test_other_conditions_scores_stay_with_their_people(name, method):
    scans = simulated(name, 240, seed=1)
    model = octdx.fit(name, scans, method=method)
    found = overall(model.score(scans.sample(frac=1, random_state=0))).loc["model"]
    in_sample = overall(model.score(scans.assign(person_id=scans.person_id + "x"))).loc["model"]
    assert found.n_out_of_fold > 0.95 * (in_sample.n_cases + in_sample.n_controls)
    assert found.auroc == pytest.approx(in_sample.auroc, abs=0.06) and found.auroc != in_sample.auroc
    assert not np.isnan(found.sensitivity)
