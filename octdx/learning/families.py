"""Fits each kind of classifier with scikit-learn on standardised features, and keeps only its arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from octdx.learning.predictors import GaussianKernel, Linear, Predictor, Trees

Family = Callable[[np.ndarray, np.ndarray], Predictor]

MOST_SVM_ROWS = 1000  # of each class: the time to fit grows with their square, and to score with their number
MOST_LEAVES = 256  # bounds the time to score. A few hundred eyes grow trees of about 60


def logistic_regression(features: np.ndarray, labels: np.ndarray) -> Linear:
    return as_linear(LogisticRegression(solver="newton-cholesky").fit(features, labels))


def linear_svm(features: np.ndarray, labels: np.ndarray, class_weight: str | None = "balanced") -> Linear:
    return as_linear(SVC(kernel="linear", class_weight=class_weight).fit(*_thinned(features, labels)))


def gaussian_svm(features: np.ndarray, labels: np.ndarray, class_weight: str | None = "balanced") -> GaussianKernel:
    svm = SVC(gamma=1 / features.shape[1], class_weight=class_weight)
    return as_gaussian_kernel(svm.fit(*_thinned(features, labels)))


def quadratic_discriminant(features: np.ndarray, labels: np.ndarray) -> Linear:
    """Fit for two classes, of which one may vary more than the other."""
    return as_quadratic(QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.1, tol=0).fit(features, labels))


def linear_discriminant(features: np.ndarray, labels: np.ndarray) -> Linear:
    """Fit an output for each class: its log probability, up to a constant."""
    fitted = as_linear(LinearDiscriminantAnalysis().fit(features, labels))
    if len(fitted.intercepts) > 1:
        return fitted
    return Linear(np.pad(fitted.weights, ((0, 0), (1, 0))), np.pad(fitted.intercepts, (1, 0)))


def ordinal_regression(features: np.ndarray, labels: np.ndarray) -> Linear:
    """Fit proportional odds, with an output for each class but the last: the log odds of lying above it.

    Each row is asked that question for each class, of one logistic regression with an intercept for each.
    """
    classes = np.unique(labels)[:-1]
    unpenalised = 100.0  # a term this large needs so small a weight that the penalty passes it by
    questions = np.repeat(unpenalised * np.eye(len(classes)), len(labels), axis=0)
    terms = np.column_stack([np.tile(features, (len(classes), 1)), questions])
    regression = LogisticRegression(fit_intercept=False, solver="newton-cholesky")
    weights = regression.fit(terms, (labels > classes[:, None]).ravel()).coef_[0]
    slopes, intercepts = np.split(weights, [features.shape[1]])
    return Linear(np.tile(slopes[:, None], len(classes)), unpenalised * intercepts)


def random_forest(features: np.ndarray, labels: np.ndarray, trees: int = 500) -> Trees:
    return as_trees(forest_of(trees).fit(features, labels))


def forest_of(trees: int) -> RandomForestClassifier:
    return RandomForestClassifier(trees, max_leaf_nodes=MOST_LEAVES, random_state=0)


def as_linear(estimator: Any) -> Linear:
    return Linear(np.array(estimator.coef_.T), np.array(estimator.intercept_))


def as_gaussian_kernel(svm: SVC) -> GaussianKernel:
    support, weights = np.array(svm.support_vectors_, order="C"), np.array(svm.dual_coef_[0])
    return GaussianKernel(support, weights, np.array(svm.gamma), np.array(svm.intercept_[0]))


def as_quadratic(qda: QuadraticDiscriminantAnalysis) -> Linear:
    """Multiply out the difference of the two classes' log densities."""
    weights, intercept = 0.0, 0.0
    for sign, mean, axes, variances, prior in zip(
        (-1, 1), qda.means_, qda.rotations_, qda.scalings_, qda.priors_, strict=True
    ):
        precision = (axes / variances) @ axes.T
        products = (np.diag(np.diag(precision)) / 2 - precision)[np.triu_indices(len(mean))]
        weights += sign * np.concatenate([precision @ mean, products])
        intercept += sign * (np.log(prior) - (mean @ precision @ mean + np.log(variances).sum()) / 2)
    return Linear(np.reshape(weights, (-1, 1)), np.array([intercept]))


def as_trees(forest: RandomForestClassifier) -> Trees:
    trees = [each.tree_ for each in forest.estimators_]
    nodes = [np.flatnonzero(tree.children_left >= 0) for tree in trees]
    pairs = list(zip(trees, nodes, strict=True))
    splits = [
        np.column_stack([at, tree.feature[at], tree.children_left[at], tree.children_right[at]]) for tree, at in pairs
    ]
    # scikit-learn holds float32 values against float64 thresholds, so these must round down.
    exact = np.concatenate([tree.threshold[at] for tree, at in pairs])
    nearest = exact.astype(np.float32)
    return Trees(
        np.cumsum([0, *map(len, nodes)]),
        np.concatenate(splits).astype(np.int32),
        np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest),
        np.cumsum([0, *(tree.node_count for tree in trees[:-1])]),
        np.concatenate([tree.value[:, 0] for tree in trees]),
    )


def _thinned(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    groups = [np.flatnonzero(labels == each) for each in np.unique(labels)]
    even = [rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_SVM_ROWS)).astype(int)] for rows in groups]
    kept = np.sort(np.concatenate(even))
    return features[kept], labels[kept]
