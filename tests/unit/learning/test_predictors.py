"""Stored arrays against the scikit-learn estimators that they came from."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from octdx.learning import families

rng = np.random.default_rng(0)
FEATURES, NEW = rng.normal(size=(300, 5)), 2 * rng.normal(size=(1100, 5))
STAGES = np.digitize(FEATURES[:, :3].sum(axis=1) + rng.logistic(size=300), [-1.5, 0, 1.5])
CASES = (STAGES > 1).astype(int)


@pytest.mark.parametrize(
    ("estimator", "store"),
    [
        (LogisticRegression(), families.as_linear),
        (SVC(kernel="linear"), families.as_linear),
        (SVC(gamma=0.2), families.as_gaussian_kernel),
        (QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.1), families.as_quadratic),
    ],
)
@pytest.mark.parametrize("width", [1, 5])
def test_decision_values(estimator, store, width):
    predictor = store(estimator.fit(FEATURES[:, :width], CASES))
    found = predictor(NEW[:, :width])
    np.testing.assert_allclose(found[:, 0], estimator.decision_function(NEW[:, :width]), atol=1e-10)
    assert (found[700:707] == predictor(NEW[700:707, :width])).all()


@pytest.mark.parametrize("labels", [CASES, STAGES])
def test_discriminant_probabilities(labels):
    expected = LinearDiscriminantAnalysis().fit(FEATURES, labels).predict_proba(NEW)
    np.testing.assert_allclose(softmax(families.linear_discriminant(FEATURES, labels)(NEW), axis=1), expected)


def test_forest_shares_also_at_and_beside_its_thresholds():
    forest = families.forest_of(30).fit(FEATURES, STAGES)
    trees = families.as_trees(forest)
    edges = rng.choice(np.concatenate([each.tree_.threshold for each in forest.estimators_]), (3000, 5))
    rows = np.concatenate([NEW, FEATURES, edges, np.nextafter(edges.astype(np.float32), np.float32(9))])
    np.testing.assert_allclose(trees(rows), forest.predict_proba(rows), atol=1e-12)
    assert trees(rows[:0]).shape == (0, 4)


def test_a_forest_in_which_only_some_trees_have_leaves_of_several_classes():
    features, stages = np.vstack([FEATURES[:40], FEATURES[:1]]), np.append(STAGES[:40], (STAGES[0] + 1) % 4)
    forest = families.forest_of(30).fit(features, stages)
    mixed = [(each.tree_.impurity[each.tree_.children_left < 0] > 0).any() for each in forest.estimators_]
    assert any(mixed) and not all(mixed)
    np.testing.assert_allclose(families.as_trees(forest)(NEW), forest.predict_proba(NEW), atol=1e-12)


def test_a_tree_with_more_nodes_than_sixteen_bits_can_number():
    own = np.random.default_rng(1)
    features, labels = own.normal(size=(70_000, 2)), own.integers(5, size=70_000)
    forest = RandomForestClassifier(1, random_state=0).fit(features, labels)
    assert forest.estimators_[0].tree_.node_count > 1 << 15
    np.testing.assert_array_equal(families.as_trees(forest)(NEW[:, :2]), forest.predict_proba(NEW[:, :2]))


def test_ordinal_regression_recovers_proportional_odds():
    features = rng.normal(size=(20_000, 2))
    stages = np.digitize(features @ [2, -1] + rng.logistic(size=20_000), [-2, 0, 3])
    fitted = families.ordinal_regression(features, stages)
    np.testing.assert_allclose(fitted.weights.T, [[2, -1]] * 3, atol=0.06)
    np.testing.assert_allclose(fitted.intercepts, [2, 0, -3], atol=0.08)
    assert (np.diff(expit(fitted(NEW[:, :2]))) <= 0).all()
