import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import octdx
from octdx.conditions.glaucoma.forms import SECTORS
from tests.cohorts import cohort


def test_every_row_is_a_result_or_a_reported_reject_under_its_own_label(sector_model):
    eyes = cohort(3, form="sectors").set_axis(list("fedcba")).iloc[::-1]
    eyes.loc["c", "quality"] = 5
    before = eyes.copy()
    with pytest.warns(UserWarning, match="1 low_quality"):
        scored = sector_model.score(eyes)
    assert list(scored.results.index) == list("abdef")
    assert scored.results["person_id"].equals(eyes["person_id"].drop("c"))
    assert scored.rejects[["source_row", "reason"]].to_dict("index") == {
        "c": {"source_row": 3, "reason": "low_quality"}
    }
    pd.testing.assert_frame_equal(eyes, before)


def test_a_frame_whose_rows_are_all_rejected_gives_empty_results(sector_model):
    with pytest.warns(UserWarning, match="4 low_quality"):
        scored = sector_model.score(cohort(2, form="sectors").assign(quality=1))
    assert scored.results.empty
    assert scored.strata.loc[0, ["stratifier", "n", "n_flagged", "n_ungradable"]].tolist() == ["all", 0, 0, 2]


def test_bridging_a_gap_leaves_the_callers_profile_alone(
    profile_model,
):
    eyes = cohort(1)
    profiles = eyes.filter(regex=r"rnfl_\d").to_numpy(np.float32).copy()
    profiles[:, 10] = 0
    frame = eyes.filter(regex="^(?!rnfl)").assign(rnfl_um=list(profiles))
    assert profile_model.score(frame).results["notes"].str.contains("gap_bridged").all()
    assert (profiles[:, 10] == 0).all()


@pytest.mark.parametrize(
    ("condition", "options", "message"),
    [
        ("glaucom", {}, "Did you mean 'glaucoma'"),
        ("glaucoma", {"method": "papr"}, "Did you mean 'paper'"),
        ("glaucoma", {"specificity": 95}, "such as 0.95"),
    ],
)
def test_wrong_options_name_the_right_ones(condition, options, message):
    with pytest.raises(octdx.ConfigurationError, match=message):
        octdx.fit(condition, cohort(1), **options)


def test_the_compensator_works_in_a_scikit_learn_pipeline():
    eyes = cohort(150, form="sectors", prevalence_scale=5)
    X, y = eyes.drop(columns=["person_id", "eye", "label"]), eyes["label"]
    pipeline = make_pipeline(clone(octdx.RNFLCompensator()), LogisticRegression(max_iter=500))
    folds = GroupKFold(2).split(X, groups=eyes["person_id"])
    assert cross_val_score(pipeline, X, y, cv=folds, scoring="roc_auc", error_score="raise").mean() > 0.7


def test_the_compensator_keeps_rows_in_place_and_marks_failed_ones():
    eyes = cohort(40, form="sectors")
    with pytest.raises(NotFittedError):
        octdx.RNFLCompensator().transform(eyes)
    compensator = pickle.loads(pickle.dumps(octdx.RNFLCompensator().set_output(transform="pandas").fit(eyes)))
    spoiled = eyes.iloc[::-1].assign(rnfl_t_um=eyes["rnfl_t_um"].mask(eyes.index == 3))
    with pytest.warns(UserWarning, match="failed quality control"):
        compensated = compensator.transform(spoiled)
    assert list(compensated.columns) == list(SECTORS.columns)
    assert compensated.loc[3].isna().all()
    pd.testing.assert_frame_equal(compensated.drop(3).sort_index(), compensator.transform(eyes).drop(3))
    assert compensated.corrwith(eyes).dropna().min() > 0.7


def test_labels_coded_1_and_2_are_not_read_as_cases_and_a_few_bad_rows(sector_model):
    eyes = cohort(100, form="sectors").assign(label=[1] * 194 + [2] * 6)
    with pytest.raises(octdx.ConfigurationError, match="label is a numeric code"):
        sector_model.score(eyes)
    assert sector_model.score(eyes, layout={"codes": {"label": {"1": "no", "2": "yes"}}}).results["label"].sum() == 6


def test_an_id_that_may_be_two_people_hides_neither(sector_model):
    visits = cohort(1, form="sectors").iloc[[0] * 6].reset_index(drop=True).drop(columns="site")
    visits = visits.assign(
        person_id=list("aabbcc"),
        exam_date=["2020-03-01", "2022-09-01"] * 3,
        age=[60, 62.5, 60, 75, 60, 62.5],
        sex=list("FFFFFM"),
        axial_length_mm=None,
    )
    results = sector_model.score(visits).results
    assert results["is_latest_exam"].tolist() == [False, True, True, True, True, True]
    assert (
        results["notes"].tolist() == ["axial_length_mm_imputed"] * 2 + ["axial_length_mm_imputed;identity_doubtful"] * 4
    )


def test_a_missing_value_code_for_quality_supersedes_nothing(sector_model):
    twice = cohort(1, form="sectors").iloc[[0, 0]].reset_index(drop=True).assign(quality=[999, 30])
    with pytest.warns(UserWarning, match="1 implausible_value"):
        assert list(sector_model.score(twice).results.index) == [1]


def test_what_is_not_a_frame_is_named(sector_model):
    with pytest.raises(octdx.ConfigurationError, match="pandas frame, and not a str"):
        sector_model.score("scans.csv")
