"""The `pattern` score: how much better some pattern of glaucomatous loss explains an eye than health does.

Like the kernel, each eye is computed alone and in a fixed order, and `tests/reference.py` says the same plainly.
"""

from typing import NamedTuple

import numba
import numpy as np

from octdx.compiling import compiled
from octdx.conditions.glaucoma.kernel import FAST_MATH, inlined

BINS = 48  # of two cells each
_EYES, _FEATURES = 16, 8  # at a time, so that their filters and fits stay in the first-level cache
WIDEST_TURN_CELLS = 12
WIDEST_LOG_VARIANCE = 1.2  # either way, so that no covariate can excuse any loss


class Alignment(NamedTuple):
    """Reads from a profile how far its own bundles have opened and turned. Empty for sectors."""

    usual_shape: np.ndarray  # (BINS,)
    to_movement: np.ndarray  # (BINS, 2)


class Patterns(NamedTuple):
    """Healthy eyes and the patterns of loss, as float32 arrays. The terms are those of `Inputs.design`."""

    expected: np.ndarray  # (terms, features): a healthy eye's features
    log_variance: np.ndarray  # (terms,): how much more than usual they vary
    usual_variance: np.ndarray  # (1,): what that is relative to, for adapting
    filters: np.ndarray  # (features, patterns): each pattern, divided by the healthy covariance
    energies: np.ndarray  # (patterns,): half of each one's squared Mahalanobis length
    log_shares: np.ndarray  # (patterns,): how common each is
    weights_per_um: np.ndarray  # (features,): what labelled cases add, for each µm off the norm
    correction: np.ndarray  # (features,): the same for each unit of a feature, as a model of format 1 has it
    allowances: np.ndarray  # (2 ** covariates,): taken off for each combination of missing covariates


class PatternModel(NamedTuple):
    alignment: Alignment
    patterns: Patterns


def features_of(cells: np.ndarray, alignment: Alignment, gcipl: np.ndarray | None = None) -> np.ndarray:
    """Return the fourth roots of thickness. Like logarithms they make proportional loss additive, and they allow 0."""
    bins = align(cells, alignment, BINS) if len(alignment.usual_shape) else cells
    if gcipl is not None:
        bins = np.column_stack([bins, gcipl.astype(np.float32)])
    roots = np.maximum(bins, 0)
    return np.asarray(np.sqrt(np.sqrt(roots, out=roots), out=roots))


def align(cells: np.ndarray, alignment: Alignment, bins: int) -> np.ndarray:
    """Average thickness in bins that follow each eye's own bundles, whose place is most of healthy variation."""
    return _align(cells, alignment, np.sin(np.linspace(0, 2 * np.pi, bins + 1)).astype(np.float32))


@compiled(**FAST_MATH)
def _align(cells: np.ndarray, alignment: Alignment, sines: np.ndarray) -> np.ndarray:
    (eyes, around), bins = cells.shape, len(sines) - 1
    aligned, shape = np.empty((eyes, bins), np.float32), np.empty(BINS, np.float32)
    totals, edges, areas = np.zeros(around + 1), np.empty(bins + 1), np.empty(bins + 1)
    for eye in range(eyes):
        row = cells[eye]
        for place in range(BINS):
            shape[place] = np.sqrt(np.sqrt(max(row[2 * place] + row[2 * place + 1], np.float32(0)) / np.float32(2)))
        opening = turn = np.float32(0)
        for place in range(BINS):
            opening += (shape[place] - alignment.usual_shape[place]) * alignment.to_movement[place, 0]
            turn += (shape[place] - alignment.usual_shape[place]) * alignment.to_movement[place, 1]
        opening, turn = _limited(opening), _limited(turn)

        for cell in range(around):
            totals[cell + 1] = totals[cell] + row[cell]
        for edge in range(bins + 1):
            edges[edge] = edge * (around / bins) + opening * sines[edge] + turn
            laps = np.floor(edges[edge] / around)
            within = edges[edge] - laps * around
            last = min(np.uint64(within), np.uint64(around - 1))
            areas[edge] = laps * totals[around] + totals[last] + row[last] * (within - last)
        for place in range(bins):
            aligned[eye, place] = (areas[place + 1] - areas[place]) / (edges[place + 1] - edges[place])
    return aligned


@inlined
def _limited(cells: float) -> float:
    """Limit a movement. A rejected scan's NaN becomes a number here, since an index is made from it."""
    if abs(cells) <= WIDEST_TURN_CELLS:
        return cells
    return np.float32(WIDEST_TURN_CELLS if cells > 0 else -WIDEST_TURN_CELLS)  # type: ignore[return-value]


@compiled(**FAST_MATH)
def evidence(features: np.ndarray, design: np.ndarray, patterns: Patterns) -> np.ndarray:
    """Return each eye's log likelihood ratio of the mixture of all patterns against health."""
    count, kinds = patterns.filters.shape
    padded = count + -count % _FEATURES
    filters, residuals = np.zeros((padded, kinds), np.float32), np.zeros((_EYES, padded), np.float32)
    filters[:count] = patterns.filters
    scores, fits = np.empty(len(features)), np.empty((_EYES, kinds), np.float32)
    for start in range(0, len(features), _EYES):
        eyes = min(_EYES, len(features) - start)
        for eye in range(eyes):
            _fill_residual(features[start + eye], design[start + eye], patterns.expected, residuals[eye])
            for kind in range(kinds):
                fits[eye, kind] = -patterns.energies[kind]
        for first in range(0, padded, _FEATURES):
            for eye in range(eyes):
                for kind in range(kinds):
                    fit = fits[eye, kind]
                    for feature in range(_FEATURES):
                        fit += residuals[eye, np.uint64(first + feature)] * filters[np.uint64(first + feature), kind]
                    fits[eye, kind] = fit
        for eye in range(eyes):
            scores[start + eye] = _weigh(
                fits[eye], features[start + eye], residuals[eye], design[start + eye], patterns
            )
    return scores


@inlined
def _fill_residual(features: np.ndarray, terms: np.ndarray, expected: np.ndarray, residual: np.ndarray) -> None:
    for feature in range(len(features)):
        residual[feature] = features[feature]
    for term in range(len(terms)):
        for feature in range(len(features)):
            residual[feature] -= terms[term] * expected[term, feature]


@inlined
def _weigh(
    fits: np.ndarray, features: np.ndarray, residual: np.ndarray, terms: np.ndarray, patterns: Patterns
) -> float:
    log_variance, correction = 0.0, np.float32(0)
    for term in range(len(terms)):
        log_variance += terms[term] * patterns.log_variance[term]
    for feature in range(len(patterns.correction)):
        off_norm_um = features[feature] ** 4 - (features[feature] - residual[feature]) ** 4
        correction += off_norm_um * patterns.weights_per_um[feature] + residual[feature] * patterns.correction[feature]
    precision = np.float32(np.exp(-min(max(log_variance, -WIDEST_LOG_VARIANCE), WIDEST_LOG_VARIANCE)))
    for kind in range(len(fits)):
        fits[kind] = fits[kind] * precision + patterns.log_shares[kind]
    return _log_sum_exp(fits) + correction * np.sqrt(precision)


@numba.njit(fastmath=True)  # Only a rejected scan can bring a NaN here
def _log_sum_exp(values: np.ndarray) -> float:
    # Within 1 of the greatest is near enough, and a maximum is vectorised only for integers.
    whole = np.int32(values[0])
    for place in range(len(values)):
        whole = max(whole, np.int32(values[place]))
    highest = np.float32(whole)
    total = np.float32(0)
    for place in range(len(values)):
        # exp(x) as exp(x / 32) ** 32 by its series, which unlike the library's is vectorised. Good to 1e-5.
        x = max(values[place] - highest, np.float32(-20)) * np.float32(1 / 32)
        power = np.float32(1) + x * (
            np.float32(1) + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24)))
        )
        for _ in range(5):
            power *= power
        total += power
    return float(highest + np.log(total))
