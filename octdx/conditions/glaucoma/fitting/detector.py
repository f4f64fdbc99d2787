"""Fits the `pattern` score on compensated controls, and refines it on labelled cases where there are any."""

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import GammaRegressor, LogisticRegression

from octdx.conditions.glaucoma import geometry
from octdx.conditions.glaucoma.fitting.lesions import KINDS, damage
from octdx.conditions.glaucoma.kernel import span_means
from octdx.conditions.glaucoma.norms import Detector
from octdx.conditions.glaucoma.patterns import (
    BINS,
    WIDEST_LOG_VARIANCE,
    Alignment,
    Patterns,
    align,
    evidence,
    features_of,
)
from octdx.conditions.glaucoma.protocol import Protocol

# Priors, each as a number of imagined eyes in which the effect is absent.
MEAN_PRIOR, VARIANCE_PRIOR, SHARE_PRIOR, CORRECTION_PRIOR = 10, 30, 200, 300
NOISE_FLOOR = 0.01  # of the mean variance: no direction is trusted to be quieter than this
FEWEST_CASES = 10


def fit_detector(cells: np.ndarray, design: np.ndarray, protocol: Protocol, covariates: int) -> Detector:
    """From controls alone."""
    alignment = _fit_alignment(cells, protocol)
    features = features_of(cells, alignment).astype(float)
    linear = design[:, :-1].astype(float)
    penalty = np.diag([0, *[MEAN_PRIOR] * (linear.shape[1] - 1)])
    expected = np.linalg.solve(linear.T @ linear + penalty, linear.T @ features)
    residuals = features - linear @ expected
    covariance = _covariance(residuals)

    healthy, damaged = _damaged_cells(cells, alignment, protocol)
    losses = features_of(damaged, alignment) - features_of(healthy, alignment)
    filters = np.linalg.solve(covariance, losses.T)
    energies = (losses * filters.T).sum(axis=1) / 2
    variances = restlessness(residuals, filters, energies)
    arrays = (
        np.vstack([expected, np.zeros(features.shape[1])]),
        _fit_log_variance(variances, design),
        variances.mean(keepdims=True),
        filters,
        energies,
        np.full(KINDS, -np.log(KINDS)),
        np.zeros(features.shape[1]),
        np.zeros(2**covariates),
    )
    return Detector(alignment, Patterns(*(np.ascontiguousarray(array, np.float32) for array in arrays)))


def learn_from_cases(detector: Detector, cells: np.ndarray, design: np.ndarray, is_case: np.ndarray) -> Detector:
    """Which patterns are common, and what they all miss. It sees only residuals, so age can never count as disease."""
    if is_case.sum() < FEWEST_CASES:
        return detector
    alignment, patterns = detector
    features = features_of(cells, alignment)
    residuals, variance = residuals_of(features, design, patterns)
    fits = (residuals[is_case] @ patterns.filters - patterns.energies) / variance[is_case]
    log_shares = patterns.log_shares
    for _ in range(20):  # expectation-maximisation
        counts = softmax(fits + log_shares, axis=1).sum(axis=0) + SHARE_PRIOR / KINDS
        log_shares = np.log(counts / counts.sum())
    patterns = patterns._replace(log_shares=log_shares.astype(np.float32))

    standard = residuals / np.sqrt(variance)
    whiten = np.linalg.cholesky(np.linalg.inv(_covariance(standard[~is_case])))
    # The score so far is magnified, which all but frees its weight from the penalty.
    inputs = np.column_stack([100 * evidence(features, design, patterns), standard @ whiten])
    weights = LogisticRegression(C=1 / CORRECTION_PRIOR, solver="newton-cholesky").fit(inputs, is_case).coef_[0]
    # Where the labels hardly follow the score, they are more likely wrong than the patterns are.
    correction = whiten @ weights[1:] / max(100 * weights[0], 0.25)
    return Detector(alignment, patterns._replace(correction=correction.astype(np.float32)))


def residuals_of(features: np.ndarray, design: np.ndarray, patterns: Patterns) -> tuple[np.ndarray, np.ndarray]:
    """Each eye's difference from its norm, and (eyes, 1) how much more than usual such eyes vary."""
    log_variance = (design @ patterns.log_variance).clip(-WIDEST_LOG_VARIANCE, WIDEST_LOG_VARIANCE)
    return features - design.astype(float) @ patterns.expected, np.exp(log_variance)[:, None]


def restlessness(residuals: np.ndarray, filters: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """Each eye's variance in the directions that the score looks in, with the wildest few held back."""
    variances = (np.square(residuals @ filters) / (2 * energies + 1e-9)).mean(axis=1)
    return np.asarray(variances.clip(1e-6, np.quantile(variances, 0.99) + 1e-6))


def _covariance(residuals: np.ndarray) -> np.ndarray:
    eyes, count = residuals.shape
    covariance = residuals.T @ residuals / eyes
    # A small sample makes some directions look quiet by chance, and the filters would bet on those.
    return np.asarray(covariance + ((NOISE_FLOOR + count / eyes) * np.trace(covariance) / count + 1e-8) * np.eye(count))


def _fit_log_variance(variances: np.ndarray, design: np.ndarray) -> np.ndarray:
    regression = GammaRegressor(alpha=VARIANCE_PRIOR / len(design)).fit(design[:, 1:].astype(float), variances)
    return np.array([regression.intercept_ - np.log(variances.mean()), *regression.coef_])


def _fit_alignment(cells: np.ndarray, protocol: Protocol) -> Alignment:
    """Least squares on the usual shape's change with each movement, beside a change of overall thickness."""
    if protocol.form != geometry.PROFILE:
        return Alignment(np.zeros(0, np.float32), np.zeros((0, 2), np.float32))
    shape = (cells.reshape(len(cells), BINS, 2).mean(axis=2).clip(0) ** 0.25).mean(axis=0, dtype=float)
    per_cell = (np.roll(shape, -1) - np.roll(shape, 1)) / 4
    sines = np.sin(2 * np.pi * (np.arange(BINS) + 0.5) / BINS)
    changes = np.array([-per_cell * sines, -per_cell, shape])
    # The floor keeps a mean curve without peaks from making any bump a large movement.
    to_movement = np.linalg.solve(changes @ changes.T + 1e-4 * np.eye(3), changes).T[:, :2]
    return Alignment(shape.astype(np.float32), np.ascontiguousarray(to_movement, np.float32))


def _damaged_cells(cells: np.ndarray, alignment: Alignment, protocol: Protocol) -> tuple[np.ndarray, np.ndarray]:
    """The typical healthy eye, and the same after each kind of loss, as the model would measure them."""
    if protocol.form == geometry.PROFILE:
        healthy = align(cells, alignment, cells.shape[1]).mean(axis=0)
        return healthy[None], damage(healthy).astype(np.float32)
    healthy = cells.mean(axis=0, keepdims=True)
    curve = geometry.interpolate(healthy, geometry.centres_of(protocol.arcs), protocol.points)
    spans = geometry.spans_of(protocol.arcs, protocol.points)
    kept = span_means(damage(curve[0]).astype(np.float32), spans) / span_means(curve, spans)
    return healthy, (healthy * kept).astype(np.float32)
