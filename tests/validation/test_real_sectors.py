"""The methods on real eyes, beside logistic regression. With `pytest -s`, prints docs/validation.md's table."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

import octdx
from octdx.conditions.glaucoma.geometry import SECTORS

SHUFFLES = 5


def logistic_on_age_adjusted_sectors(train, test):
    sectors, controls = list(SECTORS.columns), train[train["label"] == 0]
    ageing = LinearRegression().fit(controls[["age"]], controls[sectors])
    spread = (controls[sectors] - ageing.predict(controls[["age"]])).std()
    known, unseen = ((each[sectors] - ageing.predict(each[["age"]])) / spread for each in (train, test))
    model = LogisticRegression().fit(known, train["label"])
    threshold = np.quantile(model.decision_function(known[train["label"] == 0]), 0.95)
    return pd.DataFrame({"score": (score := model.decision_function(unseen)), "flagged": score > threshold}, test.index)


def all_methods(train, test):
    def results(eyes, **options):
        return octdx.fit("glaucoma", eyes, **options).score(test).results

    paper = results(train, method="paper")
    methods = {
        "raw": paper[["raw_score", "raw_flagged"]].set_axis(["score", "flagged"], axis=1),
        "paper": paper,
        "logistic regression": logistic_on_age_adjusted_sectors(train, test),
        "pattern, controls only": results(train[train["label"] == 0]),
        "pattern, no labels": results(train.drop(columns="label"), assume_mostly_healthy=True),
        "pattern": results(train),
    }
    return pd.concat({name: each[["score", "flagged"]].astype(float) for name, each in methods.items()}, axis=1)


def figures(eyes, score, flagged):
    is_case, age = eyes["label"].to_numpy() == 1, eyes["age"].to_numpy()
    same_age = np.abs(age[is_case, None] - age[~is_case]) <= 2.5
    wins = (1 + np.sign(score[is_case, None] - score[~is_case])) / 2
    return {
        "AUROC": roc_auc_score(is_case, score),
        "same age": wins[same_age].mean(),
        "cases flagged": flagged[is_case].mean(),
        "controls flagged": flagged[~is_case].mean(),
        "over 70 flagged": flagged[~is_case & (age > 70)].mean(),
    }


@pytest.fixture(scope="module")
def table(public_data):
    eyes = pd.read_csv(public_data / "spectralis_sectors" / "eyes.csv", dtype={"person_id": str})
    tables = []
    for shuffle in range(SHUFFLES):
        folds = GroupKFold(5, shuffle=True, random_state=shuffle).split(eyes, groups=eyes["person_id"])
        unseen = pd.concat(all_methods(eyes.iloc[train], eyes.iloc[test]) for train, test in folds).sort_index()
        assert unseen.index.equals(eyes.index) and unseen.notna().all(axis=None)  # no real eye is rejected
        tables.append(
            pd.DataFrame({name: figures(eyes, *unseen[name].to_numpy().T) for name in unseen.columns.unique(0)})
        )
    means = (sum(tables) / SHUFFLES).T
    print(f"\n{means.round(3).to_string()}")
    return means


@pytest.mark.slow
def test_the_default_matches_logistic_regression_and_spares_the_old(table):
    default, logistic = table.loc["pattern"], table.loc["logistic regression"]
    assert default["AUROC"] >= logistic["AUROC"]
    assert default["same age"] >= logistic["same age"]
    assert default["over 70 flagged"] <= 0.12
    assert 0.035 <= default["controls flagged"] <= 0.065
