"""Fitted estimators as plain arrays. Each maps (rows, features) to (rows, outputs), as scikit-learn's own would.

A row is computed alone and in a fixed order: a matrix product would differ in its last bits with the batch size.
"""

from typing import NamedTuple

import numba
import numpy as np

_BLOCK = 512  # rows whose features stay in the first-level cache


class Linear(NamedTuple):
    """Linear in the features and, if it has weights for them, in their products two by two."""

    weights: np.ndarray  # (terms, outputs)
    intercepts: np.ndarray  # (outputs,)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        terms = list(features.T)
        if len(self.weights) > len(terms):
            terms += [terms[a] * terms[b] for a, b in zip(*np.triu_indices(len(terms)), strict=True)]
        outputs = np.repeat(self.intercepts[:, None], len(features), axis=1)
        for term, weights in zip(terms, self.weights, strict=True):
            outputs += weights[:, None] * term
        return outputs.T


class GaussianKernel(NamedTuple):
    support: np.ndarray  # (vectors, features): rows of the training data
    weights: np.ndarray  # (vectors,)
    gamma: np.ndarray  # a scalar, like the intercept
    intercept: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        sums = _kernel_sums(np.ascontiguousarray(features), self.support, self.weights, float(self.gamma))
        return np.asarray(sums + self.intercept)[:, None]


class Trees(NamedTuple):
    """A forest's mean class shares. Within a tree, nodes are numbered from 0, parents before their children."""

    first_split: np.ndarray  # (trees + 1,) where each tree starts in `splits`
    splits: np.ndarray  # (splits, 4) int32: the node, its feature, and its left and right child
    thresholds: np.ndarray  # (splits,) float32; a value up to this goes left
    first_node: np.ndarray  # (trees,) where each tree starts in `shares`
    shares: np.ndarray  # (nodes, classes)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(_sum_leaves(np.ascontiguousarray(features.T, np.float32), *self) / len(self.first_node))


Predictor = Linear | GaussianKernel | Trees
PREDICTORS: dict[str, type[Predictor]] = {kind.__name__: kind for kind in (Linear, GaussianKernel, Trees)}


@numba.njit(cache=True, nogil=True)
def _kernel_sums(rows: np.ndarray, support: np.ndarray, weights: np.ndarray, gamma: float) -> np.ndarray:
    sums = np.zeros(len(rows))
    for row in range(len(rows)):
        for vector in range(len(support)):
            distance = 0.0
            for feature in range(rows.shape[1]):
                distance += (rows[row, feature] - support[vector, feature]) ** 2
            sums[row] += weights[vector] * np.exp(-gamma * distance)
    return sums


@numba.njit(cache=True, nogil=True)
def _sum_leaves(
    columns: np.ndarray,
    first_split: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    first_node: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Offers every split to a whole block of rows: in vector instructions that beats following each row's path."""
    rows, classes = columns.shape[1], shares.shape[1]
    sums = np.zeros((rows, classes))
    at = np.empty(_BLOCK, np.int32)
    block = np.zeros((len(columns), _BLOCK), np.float32)
    for start in range(0, rows, _BLOCK):
        size = min(_BLOCK, rows - start)
        block[:, :size] = columns[:, start : start + size]
        for tree in range(len(first_node)):
            at[:] = 0
            for split in range(first_split[tree], first_split[tree + 1]):
                node, left, right = splits[split, 0], splits[split, 2], splits[split, 3]
                values, threshold = block[splits[split, 1]], thresholds[split]
                for row in range(size):
                    child = left if values[row] <= threshold else right
                    at[row] = child if at[row] == node else at[row]
            for row in range(size):
                leaf, total = shares[first_node[tree] + at[row]], sums[start + row]
                for each in range(classes):
                    total[each] += leaf[each]
    return sums
