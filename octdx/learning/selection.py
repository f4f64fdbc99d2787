"""Chooses features. Each way returns the places of those to keep, and at least one."""

import numpy as np
from sklearn.feature_selection import RFECV
from sklearn.model_selection import PredefinedSplit
from sklearn.tree import DecisionTreeClassifier

from octdx.learning.examples import Examples
from octdx.learning.families import forest_of
from octdx.learning.validation import folds_of

MOST_VIF = 10
F_TO_ENTER, F_TO_REMOVE = 3.84, 2.71  # as in SPSS
ELIMINATION_TREES = 50


def aurocs_of(examples: Examples) -> np.ndarray:
    """Compute each feature's AUROC, which is above 0.5 if it is higher in the cases."""
    controls = np.sort(examples.features[examples.is_control], axis=0).T
    cases = examples.features[~examples.is_control].T
    below = [
        healthy.searchsorted(ill, "left").sum() + healthy.searchsorted(ill, "right").sum()
        for healthy, ill in zip(controls, cases, strict=True)
    ]
    return np.array(below) / (2 * controls.shape[1] * cases.shape[1])


def best_by_auroc(examples: Examples, count: int | None = None) -> np.ndarray:
    """Rank the features by AUROC, in whichever direction each differs."""
    return np.argsort(-np.abs(aurocs_of(examples) - 0.5), kind="stable")[:count]


def split_on_by_tree(examples: Examples, splits: int) -> np.ndarray:
    tree = DecisionTreeClassifier(
        max_leaf_nodes=splits + 1, min_weight_fraction_leaf=0.05, class_weight="balanced", random_state=0
    )
    used = np.flatnonzero(tree.fit(examples.features, examples.label).feature_importances_)
    return used if len(used) else best_by_auroc(examples, 1)


def not_collinear(examples: Examples) -> np.ndarray:
    """Drop the feature with the highest variance inflation factor, until none is above MOST_VIF."""
    kept = np.flatnonzero(np.ptp(examples.features, axis=0) > 0)
    while len(kept) > 1:
        correlations = np.corrcoef(examples.features[:, kept], rowvar=False)
        factors = np.diag(np.linalg.inv(correlations + 1e-9 * np.eye(len(kept))))  # finite for exact copies too
        if factors.max() <= MOST_VIF:
            break
        kept = np.delete(kept, factors.argmax())
    return kept if len(kept) else np.arange(1)


def stepwise_by_wilks(examples: Examples) -> np.ndarray:
    """Enter the feature that lowers Wilks' lambda most, and remove any that no longer earns its place."""
    features = examples.features / examples.features.std(axis=0).clip(1e-300)
    classes, of_row = np.unique(examples.label, return_inverse=True)
    means = np.stack([features[of_row == each].mean(axis=0) for each in range(len(classes))])
    total, within = (
        centred.T @ centred + 1e-9 * np.eye(features.shape[1])
        for centred in (features - features.mean(axis=0), features - means[of_row])
    )

    def log_lambda(places: list[int]) -> float:
        among = np.ix_(places, places)
        return float(np.linalg.slogdet(within[among])[1] - np.linalg.slogdet(total[among])[1])

    def partial_f(place: int, chosen: list[int]) -> float:
        others = [each for each in chosen if each != place]
        freedom = (len(features) - len(classes) - len(others)) / (len(classes) - 1)
        return float(freedom * np.expm1(log_lambda(others) - log_lambda([*others, place])))

    chosen: list[int] = []
    for _ in range(2 * features.shape[1]):
        entering = {place: partial_f(place, chosen) for place in range(features.shape[1]) if place not in chosen}
        if not entering or (chosen and max(entering.values()) < F_TO_ENTER):
            break
        chosen.append(max(entering, key=entering.__getitem__))
        staying = {place: partial_f(place, chosen) for place in chosen}
        if len(chosen) > 1 and min(staying.values()) < F_TO_REMOVE:
            chosen.remove(min(staying, key=staying.__getitem__))
    return np.array(chosen)


def surviving_elimination(examples: Examples) -> np.ndarray:
    """Eliminate by a forest's importances, down to the number with the best Brier score out of fold."""
    if len(examples.names) == 1:
        return np.arange(1)
    folds = PredefinedSplit(folds_of(examples.person, examples.label, folds=3))
    step = max(1, len(examples.names) // 5)
    search = RFECV(forest_of(ELIMINATION_TREES), step=step, cv=folds, scoring="neg_brier_score")
    return np.flatnonzero(search.fit(examples.features, examples.label).support_)
