"""Holds fitted estimators as arrays. Each maps (rows, features) to (rows, outputs), as scikit-learn's own would.

A row is computed alone and in a fixed order: a matrix product would differ in its last bits with the batch size.
"""

from typing import NamedTuple

import numba
import numpy as np

from octdx.compiling import compiled
from octdx.stats.ranks import count_below

_BLOCK = 512  # rows whose features stay in the first-level cache
_CLASSES = 4  # at a time; a constant, so that the loop over them is unrolled


class Linear(NamedTuple):
    """Sums the weighted features and, if it has weights for them, their products two by two."""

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
    """Averages a forest's class shares. Within a tree, nodes are numbered from 0, parents before their children."""

    first_split: np.ndarray  # (trees + 1,) where each tree starts in `splits`
    splits: np.ndarray  # (splits, 4) int32: the node, its feature, and its left and right child
    thresholds: np.ndarray  # (splits,) float32; a value up to this goes left
    first_node: np.ndarray  # (trees,) where each tree starts in `shares`
    shares: np.ndarray  # (nodes, classes)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Compare places among a feature's thresholds, of which a vector holds twice as many as of the values."""
        places, cuts = [], np.empty(len(self.splits), np.intp)
        for feature, values in enumerate(features.T.astype(np.float32)):
            own = self.splits[:, 1] == feature
            steps, cuts[own] = np.unique(self.thresholds[own], return_inverse=True)
            places.append(count_below(steps, values))
        narrow = np.int16 if max(cuts.max(initial=0) + 1, self.splits.max(initial=0)) < 1 << 15 else np.int32
        splits, classes = np.column_stack([self.splits, cuts]).astype(narrow), self.shares.shape[1]
        only_votes = self._replace_leaves_by_votes(splits[:, 2:4])
        shares = np.pad(self.shares, ((0, 0), (0, -classes % _CLASSES)))
        sums = _sum_leaves(np.array(places, narrow), self.first_split, splits, self.first_node, shares, only_votes)
        return np.asarray(sums[:, :classes] / len(self.first_node))

    def _replace_leaves_by_votes(self, children: np.ndarray) -> np.ndarray:
        """In each tree whose leaves all hold one class, write `~class` in a leaf's place. Mark those trees.

        Votes are counted in vector instructions, which takes far less time than adding each row's shares.
        """
        tree = np.repeat(np.arange(len(self.first_node)), np.diff(self.first_split))
        is_leaf = np.ones(len(self.shares), bool)
        is_leaf[self.first_node[tree] + self.splits[:, 0]] = False
        node, vote = np.nonzero(self.shares == 1)
        class_of = np.full(len(self.shares), -1)
        class_of[node] = vote
        only_votes = np.logical_and.reduceat(~is_leaf | (class_of >= 0), self.first_node) & ~is_leaf[self.first_node]
        child = self.first_node[tree, None] + children
        np.copyto(children, ~class_of[child], where=only_votes[tree, None] & is_leaf[child])
        return np.asarray(only_votes)


Predictor = Linear | GaussianKernel | Trees
PREDICTORS: dict[str, type[Predictor]] = {kind.__name__: kind for kind in (Linear, GaussianKernel, Trees)}


@compiled()
def _kernel_sums(rows: np.ndarray, support: np.ndarray, weights: np.ndarray, gamma: float) -> np.ndarray:
    sums = np.zeros(len(rows))
    for row in range(len(rows)):
        for vector in range(len(support)):
            distance = 0.0
            for feature in range(rows.shape[1]):
                distance += (rows[row, feature] - support[vector, feature]) ** 2
            sums[row] += weights[vector] * np.exp(-gamma * distance)
    return sums


@compiled()
def _sum_leaves(
    columns: np.ndarray,
    first_split: np.ndarray,
    splits: np.ndarray,
    first_node: np.ndarray,
    shares: np.ndarray,
    only_votes: np.ndarray,
) -> np.ndarray:
    """Offer every split to a whole block of rows: in vector instructions that beats following each row's path."""
    rows, classes = columns.shape[1], shares.shape[1]
    sums = np.empty((rows, classes))
    at, block = np.empty(_BLOCK, columns.dtype), np.zeros((len(columns), _BLOCK), columns.dtype)
    totals, votes = np.empty((_BLOCK, classes)), np.empty((classes, _BLOCK), np.int32)
    for start in range(0, rows, _BLOCK):
        size = min(_BLOCK, rows - start)
        block[:, :size], totals[:], votes[:] = columns[:, start : start + size], 0, 0
        for tree in range(len(first_node)):
            at[:] = 0
            last = first_split[tree + 1] - 1  # which may be offered again, since no row is left at its node
            for split in range(first_split[tree], last + 1, 2):
                one, two = _unpacked(splits, split), _unpacked(splits, min(split + 1, last))
                for row in range(_BLOCK):
                    at[row] = _after(two, block, row, _after(one, block, row, at[row]))
            if only_votes[tree]:
                for each in range(classes):
                    for row in range(_BLOCK):
                        votes[each, row] += np.int32(at[row]) == np.int32(~each)
                continue
            for first in range(0, classes, _CLASSES):
                for row in range(size):
                    leaf = np.uint64(first_node[tree] + at[row])
                    for each in range(first, first + _CLASSES):
                        totals[row, np.uint64(each)] += shares[leaf, np.uint64(each)]
        sums[start : start + size] = totals[:size] + votes.T[:size]
    return sums


@numba.njit(inline="always")
def _unpacked(splits: np.ndarray, at: int) -> tuple[int, ...]:
    return splits[at, 0], splits[at, 1], splits[at, 2], splits[at, 3], splits[at, 4]


@numba.njit(inline="always")
def _after(split: tuple[int, ...], block: np.ndarray, row: int, at: int) -> int:
    node, feature, left, right, cut = split
    child = left if block[feature, row] <= cut else right
    return child if at == node else at
