"""Fits the `pattern` score on compensated controls."""

import numpy as np
from sklearn.linear_model import GammaRegressor

from octdx.conditions.glaucoma import geometry
from octdx.conditions.glaucoma.covariates import Inputs
from octdx.conditions.glaucoma.fitting.lesions import KINDS, damage, surviving_gcipl
from octdx.conditions.glaucoma.forms import GCIPL_ALONE, PROFILE
from octdx.conditions.glaucoma.kernel import span_means
from octdx.conditions.glaucoma.patterns import (
    BINS,
    WIDEST_LOG_VARIANCE,
    Alignment,
    PatternModel,
    Patterns,
    align,
    features_of,
)
from octdx.conditions.glaucoma.protocol import Protocol

# Priors, each as a number of imagined eyes in which the effect is absent.
MEAN_PRIOR, VARIANCE_PRIOR, MYOPIA_PRIOR = 10, 30, 1500
# A long eye's bundles cross the sectors' edges, and few such eyes show where. So each mm of myopia is expected to
# add this to the log of their variance. A profile is aligned instead.
MYOPIC_SPREAD = 0.9
NOISE_FLOOR = 0.01  # of the mean variance: no direction is trusted to be quieter than this


def fit_patterns(
    cells: np.ndarray,
    gcipl: np.ndarray | None,
    inputs: Inputs,
    protocol: Protocol,
    covariates: int,
    weights: np.ndarray,
) -> PatternModel:
    """Fit the controls' means and covariance, and weigh each pattern of loss against them.

    The controls' `weights` average 1.
    """
    alignment = _fit_alignment(cells, protocol)
    features = features_of(cells, alignment, gcipl).astype(float)
    design, linear = inputs.design, inputs.linear.astype(float)
    penalty = np.diag([0, *[MEAN_PRIOR] * (linear.shape[1] - 1)])
    weighted = linear.T * weights
    expected = np.linalg.solve(weighted @ linear + penalty, weighted @ features)
    residuals = features - linear @ expected
    covariance = _covariance(residuals * np.sqrt(weights)[:, None])

    healthy, damaged = _damaged_cells(cells, alignment, protocol)
    macula = (None, None) if gcipl is None else (gcipl.mean(keepdims=True), gcipl.mean() * surviving_gcipl())
    losses = features_of(damaged, alignment, macula[1]) - features_of(healthy, alignment, macula[0])
    filters = np.linalg.solve(covariance, losses.T)
    energies = (losses * filters.T).sum(axis=1) / 2
    variances = residual_variance(residuals, filters, energies)
    arrays = (
        np.vstack([expected, np.zeros((design.shape[1] - len(expected), features.shape[1]))]),
        _fit_log_variance(variances, design, protocol, weights),
        np.average(variances, weights=weights, keepdims=True),
        filters,
        energies,
        np.full(KINDS, -np.log(KINDS)),
        np.zeros(features.shape[1]),
        np.zeros(features.shape[1]),
        np.zeros(2**covariates),
    )
    return PatternModel(alignment, Patterns(*(np.ascontiguousarray(array, np.float32) for array in arrays)))


def residuals_of(features: np.ndarray, design: np.ndarray, patterns: Patterns) -> tuple[np.ndarray, np.ndarray]:
    """Return each eye's difference from its norm, and (eyes, 1) how much more than usual such eyes vary."""
    log_variance = (design @ patterns.log_variance).clip(-WIDEST_LOG_VARIANCE, WIDEST_LOG_VARIANCE)
    return features - design.astype(float) @ patterns.expected, np.exp(log_variance)[:, None]


def residual_variance(residuals: np.ndarray, filters: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """Return each eye's variance in the directions that the score looks in, with the wildest few held back."""
    mean_square = filters / (2 * energies + 1e-9) @ filters.T / len(energies)  # over the filters, as a quadratic form
    variances = (residuals @ mean_square * residuals).sum(axis=1)
    return np.asarray(variances.clip(1e-6, np.quantile(variances, 0.99) + 1e-6))


def _covariance(residuals: np.ndarray) -> np.ndarray:
    eyes, count = residuals.shape
    covariance = residuals.T @ residuals / eyes
    # A small sample makes some directions look quiet by chance, and the filters would bet on those.
    return np.asarray(covariance + ((NOISE_FLOOR + count / eyes) * np.trace(covariance) / count + 1e-8) * np.eye(count))


def _fit_log_variance(variances: np.ndarray, design: np.ndarray, protocol: Protocol, weights: np.ndarray) -> np.ndarray:
    """Fit how the variance follows the terms. That of myopia, the last, moves only slowly from its prior."""
    myopia_prior = 0 if protocol.form == PROFILE or protocol.is_one_mean else MYOPIC_SPREAD
    prior = VARIANCE_PRIOR * (10 if protocol.is_one_mean else 1)  # one number says little of an eye's variance
    units = np.append(np.ones(design.shape[1] - 2), np.sqrt(prior / MYOPIA_PRIOR))
    regression = GammaRegressor(alpha=prior / len(design))
    regression.fit(design[:, 1:] * units, variances / np.exp(myopia_prior * design[:, -1]), weights)
    slopes = regression.coef_ * units
    slopes[-1] += myopia_prior
    return np.array([regression.intercept_ - np.log(np.average(variances, weights=weights)), *slopes])


def _fit_alignment(cells: np.ndarray, protocol: Protocol) -> Alignment:
    """Fit how the usual shape changes with each movement of the bundles, beside a change of overall thickness."""
    if protocol.form != PROFILE:
        return Alignment(np.zeros(0, np.float32), np.zeros((0, 2), np.float32))
    shape = (cells.reshape(len(cells), BINS, 2).mean(axis=2).clip(0) ** 0.25).mean(axis=0, dtype=float)
    per_cell = (np.roll(shape, -1) - np.roll(shape, 1)) / 4
    sines = np.sin(2 * np.pi * (np.arange(BINS) + 0.5) / BINS)
    changes = np.array([-per_cell * sines, -per_cell, shape])
    # The floor keeps a mean curve without peaks from making any bump a large movement.
    to_movement = np.linalg.solve(changes @ changes.T + 1e-4 * np.eye(3), changes).T[:, :2]
    return Alignment(shape.astype(np.float32), np.ascontiguousarray(to_movement, np.float32))


def _damaged_cells(cells: np.ndarray, alignment: Alignment, protocol: Protocol) -> tuple[np.ndarray, np.ndarray]:
    """Return the typical healthy eye, and the same after each kind of loss, as the model would measure them."""
    if protocol.form == PROFILE:
        healthy = align(cells, alignment, cells.shape[1]).mean(axis=0)
        return healthy[None], damage(healthy).astype(np.float32)
    healthy = cells.mean(axis=0, keepdims=True)
    if protocol.form == GCIPL_ALONE:
        return healthy, (healthy * surviving_gcipl()[:, None]).astype(np.float32)
    curve = geometry.curves_through(healthy, protocol.arcs)
    spans = geometry.spans_of(protocol.arcs, protocol.points)
    kept = span_means(damage(curve[0]).astype(np.float32), spans) / span_means(curve, spans)
    return healthy, (healthy * kept).astype(np.float32)
