"""The methods on real eyes, beside logistic regression.

With `pytest -s`, prints the real figures of docs/methods/glaucoma-validation.md and docs/methods/glaucoma-controls.md.
"""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from octdx.conditions.glaucoma.forms import SECTORS
from tests.validation.glaucoma_imperfections_study import fit

SHUFFLES = 5


def logistic_on_age_adjusted_sectors(train, test):
    sectors, controls = list(SECTORS.columns), train[train["label"] == 0]
    ageing = LinearRegression().fit(controls[["age"]], controls[sectors])
    spread = (controls[sectors] - ageing.predict(controls[["age"]])).std()
    known, unseen = ((each[sectors] - ageing.predict(each[["age"]])) / spread for each in (train, test))
    model = LogisticRegression().fit(known, train["label"])
    threshold = np.quantile(model.decision_function(known[train["label"] == 0]), 0.95)
    return pd.DataFrame({"score": (score := model.decision_function(unseen)), "flagged": score > threshold}, test.index)


def with_undiagnosed(controls, cases, share, rng):
    """The controls, with so many people with glaucoma labelled 0 that they are this share."""
    count = round(share / (1 - share) * controls["person_id"].nunique())
    chosen = cases[cases["person_id"].isin(rng.choice(cases["person_id"].unique(), count, replace=False))]
    return pd.concat([controls, chosen.assign(label=0)])


def imperfect(train, rng):
    """5% of the controls have glaucoma, and 2% of their scans have collapsed."""
    controls = with_undiagnosed(train[train["label"] == 0], train[train["label"] == 1], 0.05, rng)
    kept = np.where(rng.random(len(controls)) < 0.02, rng.uniform(0.15, 0.65, len(controls)), 1)
    controls = controls.assign(**controls.filter(like="rnfl_").mul(kept, axis=0))
    return pd.concat([controls, train.drop(controls.index)])


def labelled_if_referred(train):
    """A person is examined if a sector of either eye is below the healthy eyes' 1st centile."""
    sectors = train[list(SECTORS.columns)]
    referred = (sectors < sectors[train["label"] == 0].quantile(0.01)).any(axis=1).groupby(train["person_id"])
    return train.assign(label=train["label"].where(referred.transform("any")))


def adapted(train, rng):
    """Models of two thirds of the people, adapted on the controls of the rest: as they are, and with 10% diseased."""
    people = train["person_id"].unique()
    is_local = train["person_id"].isin(rng.choice(people, len(people) // 3, replace=False))
    model, local = fit(train[~is_local]), train[is_local]
    controls = local[local["label"] == 0]
    return model.adapt(controls), model.adapt(with_undiagnosed(controls, local[local["label"] == 1], 0.1, rng))


def all_methods(train, test, rng):
    def results(eyes, **options):
        return fit(eyes, **options).score(test).results

    on_clean, on_diseased = adapted(train, rng)
    paper = results(train, method="paper")
    methods = {
        "raw": paper[["raw_score", "raw_flagged"]].set_axis(["score", "flagged"], axis=1),
        "paper": paper,
        "logistic regression": logistic_on_age_adjusted_sectors(train, test),
        "pattern, controls only": results(train[train["label"] == 0]),
        "pattern, no labels": results(train.drop(columns="label"), assume_mostly_healthy=True),
        "pattern": results(train),
        "5% undiagnosed, 2% failed": results(imperfect(train, rng)),
        "labels for the referred": results(labelled_if_referred(train)),
        "adapted": on_clean.score(test).results,
        "adapted, 10% diseased": on_diseased.score(test).results,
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
        rng = np.random.default_rng(shuffle)
        unseen = pd.concat(all_methods(eyes.iloc[train], eyes.iloc[test], rng) for train, test in folds).sort_index()
        assert unseen.index.equals(eyes.index) and unseen.notna().all(axis=None)  # no real eye is rejected
        tables.append(
            pd.DataFrame({name: figures(eyes, *unseen[name].to_numpy().T) for name in unseen.columns.unique(0)})
        )
    means = (sum(tables) / SHUFFLES).T
    print(f"\n{means.round(3).to_string()}")
    return means


@pytest.mark.slow
@pytest.mark.long
def test_the_default_matches_logistic_regression_and_spares_the_old(table):
    default, logistic = table.loc["pattern"], table.loc["logistic regression"]
    assert default["AUROC"] >= logistic["AUROC"]
    assert default["same age"] >= logistic["same age"]
    assert default["over 70 flagged"] <= 0.12
    assert 0.035 <= default["controls flagged"] <= 0.065


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize(
    ("imperfection", "clean"),
    [
        ("5% undiagnosed, 2% failed", "pattern"),
        ("labels for the referred", "pattern"),
        ("adapted, 10% diseased", "adapted"),
    ],
)
def test_imperfect_training_data_costs_few_cases(table, imperfection, clean):
    assert table.loc[imperfection, "cases flagged"] == pytest.approx(table.loc[clean, "cases flagged"], abs=0.05)
    assert table.loc[imperfection, "controls flagged"] <= 0.08


@pytest.mark.slow
@pytest.mark.long
def test_without_labels_few_controls_are_flagged(table):
    assert table.loc["pattern, no labels", "controls flagged"] <= 0.08
    assert table.loc["pattern, no labels", "over 70 flagged"] <= 0.12
