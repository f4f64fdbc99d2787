"""Fits the two phases of Li et al. (JMIR Med Inform 2021) on control profiles: age, and then a network on biometry.

The paper's appendix is not available, so the losses and sizes here are a reconstruction.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from octdx.conditions.glaucoma.fitting.warp_loss import WarpLoss, squareplus
from octdx.conditions.glaucoma.kernel import BASES, Compensation

AGE_DETAIL = 8  # cycles around the circle at which the age slope's detail is halved
AGE_PRIOR = 1000.0  # squared years; keeps a few controls of one age from giving a wild slope
SHIFT_UNIT_DEG, SCALE_UNIT = 10, 0.1  # typical sizes, which make the outputs comparable
ITERATIONS = 80


class WeightedEyes(NamedTuple):
    """A few of the controls, which stand for them all."""

    curves: np.ndarray
    age: np.ndarray
    biometry: np.ndarray
    weights: np.ndarray  # which average 1


def fit_compensation(
    curves: np.ndarray, age: np.ndarray, biometry: np.ndarray, few: WeightedEyes | None = None
) -> Compensation:
    """Fit the age slope of whole profiles, and then the network that shifts and scales them.

    With `few`, the network is trained on those alone.
    """
    points = curves.shape[1]
    slope = fit_age_slope(curves, age)
    basis = radial_basis(points)
    units = np.repeat([SHIFT_UNIT_DEG * points / 360, SCALE_UNIT], BASES)
    few_curves, few_ages, few_biometry, eye_weights = few or (curves, age, biometry, None)
    loss = WarpLoss(few_curves - few_ages[:, None] * slope, few_biometry, basis, units, eye_weights)
    weights = loss.start()
    if biometry.size:
        weights = minimize(loss, weights, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x
    hidden_weights, hidden_bias, output_weights = loss.unpack(weights)
    output_weights = output_weights * units
    output_bias = -squareplus(biometry @ hidden_weights + hidden_bias).mean(axis=0) @ output_weights
    arrays = (np.ones(points), slope, hidden_weights, hidden_bias, output_weights, output_bias, basis)
    return Compensation(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def fit_age_slope(curves: np.ndarray, age: np.ndarray) -> np.ndarray:
    """Fit least squares at every point, with a Lagrange multiplier on the slope's curvature around the circle."""
    age = age - age.mean()
    pointwise = age @ curves / (age @ age + AGE_PRIOR)
    # On a circle, that penalised problem separates by frequency.
    spectrum = np.fft.rfft(pointwise)
    damping = 1 + (np.arange(len(spectrum)) / AGE_DETAIL) ** 4
    return np.fft.irfft(spectrum / damping, len(pointwise)).astype(np.float32)


def radial_basis(points: int) -> np.ndarray:
    """Return von Mises bumps that sum to 1 at every point: (BASES, points)."""
    distance = 2 * np.pi * (np.arange(points) / points - np.arange(BASES)[:, None] / BASES)
    bumps = np.exp((np.cos(distance) - 1) * (BASES / np.pi) ** 2 / 2)
    return np.asarray(bumps / bumps.sum(axis=0))
