import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from octdx.learning import families, selection
from octdx.learning.examples import Examples
from octdx.learning.nested import HeldOut, leave_one_out
from octdx.learning.recipe import Recipe
from octdx.stats.comparisons import compare_groups


def examples_with(*shifts, rows=400, classes=2, rows_a_person=1, seed=0):
    label = np.arange(rows) // rows_a_person % classes
    features = np.random.default_rng(seed).normal(size=(rows, len(shifts))) + np.outer(label, shifts)
    names = tuple(f"x{at}" for at in range(len(shifts)))
    return Examples(names, features, label, np.arange(rows) // rows_a_person, {})


def test_ranking_by_auroc_counts_ties_and_both_directions():
    examples = examples_with(0, 1, -2, 0.4)
    examples.features[:] = examples.features.round()
    expected = [roc_auc_score(examples.label, each) for each in examples.features.T]
    np.testing.assert_allclose(selection.aurocs_of(examples), expected)
    assert selection.best_by_auroc(examples, 3).tolist() == [2, 1, 3]


def test_a_tree_splits_on_what_matters():
    assert selection.split_on_by_tree(examples_with(0, 2, 0, -2), splits=2).tolist() == [1, 3]


def test_pruning_leaves_no_feature_that_the_others_explain():
    examples = examples_with(*[0] * 6)
    features = examples.features
    features[:, 3] = features[:, 0] + features[:, 1] + 0.1 * features[:, 3]
    features[:, 4], features[:, 5] = features[:, 2], 7
    kept = selection.not_collinear(examples).tolist()
    assert kept in ([0, 1, 2], [0, 1, 4])


def test_wilks_lambda_enters_the_strongest_and_passes_over_its_echo():
    examples = examples_with(0, 1, 0, 0.5, classes=4)
    examples.features[:, 2] += examples.features[:, 1]
    assert selection.stepwise_by_wilks(examples).tolist() == [1, 3]


def test_elimination_keeps_the_signal():
    assert {1, 3} <= set(selection.surviving_elimination(examples_with(0, 1.5, 0, 1.5, 0, rows=120, classes=3)))


def test_folds_never_split_a_person_and_their_aurocs_are_averaged():
    examples = examples_with(1, rows=120, rows_a_person=3)
    held = HeldOut(examples, lambda train: set(train.person), repeats=2)
    assert not held.collect(lambda seen, test: np.isin(test.person, list(seen))).any()
    assert (np.bincount(held.rows) == 2).all()

    scores, labels = held.examples.features[:, 0] + 10 * held.fold, held.examples.label
    figures = held.figures(labels == 1, scores, None)
    expected = np.mean([roc_auc_score(labels[held.fold == at], scores[held.fold == at]) for at in range(10)])
    assert figures["auroc"] == pytest.approx(expected) and figures["n_cases"] == 60
    assert figures["auroc_low"] < expected < figures["auroc_high"]


def test_splitting_by_record_flatters_and_splitting_by_person_does_not():
    examples = examples_with(*[0] * 8, rows=160, rows_a_person=4)
    examples.features[:] = examples.features[::4].repeat(4, axis=0)
    recipe = Recipe("", families.gaussian_svm, selection.best_by_auroc)
    held = HeldOut(examples, recipe, repeats=2)
    scores = held.collect(lambda classifier, test: classifier(test.values)[:, 0])
    assert leave_one_out(examples, recipe)["auroc"] > 0.9
    assert held.figures(held.examples.label == 1, scores, None)["auroc"] < 0.7


def test_group_comparisons_by_hand():
    found = compare_groups(np.array([1.0, 2, 3, 4]), np.array([5.0, 7, 9, 11]))
    assert found["kolmogorov_smirnov"] == pytest.approx([1, 2 / 70])
    assert found["mann_whitney"] == pytest.approx([16, 2 / 70])
    assert found["f"] == pytest.approx([0.25, 0.28476], abs=1e-4)
    assert found["welch_t"][0] == pytest.approx(-5.5 / np.sqrt(25 / 12))
    assert "f" not in compare_groups(np.ones(4), np.ones(4))
