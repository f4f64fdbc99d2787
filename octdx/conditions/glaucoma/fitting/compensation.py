"""Fits the two phases of Li et al. (JMIR Med Inform 2021) on controls: age, and then a network on biometry.

The paper's appendix is not available, so the losses and sizes here are a reconstruction.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize

from octdx.conditions.glaucoma.kernel import BASES, Compensation

AGE_DETAIL = 8  # cycles around the circle at which the age slope's detail is halved
AGE_PRIOR = 1000.0  # squared years; keeps a few controls of one age from giving a wild slope
HIDDEN = 8
WEIGHT_DECAY = 0.5  # per control, so that more of them allow a freer network
SHIFT_UNIT_DEG, SCALE_UNIT = 10, 0.1  # typical sizes, which make the outputs comparable
LOSS_POINTS = 48  # the warp is smooth, so the loss is as well measured on these as on all
SMOOTHING_DEG = 3
ITERATIONS = 80


def fit_compensation(curves: np.ndarray, age: np.ndarray, biometry: np.ndarray, can_shift: bool) -> Compensation:
    """`can_shift` is False for sectors: a mean over 40° cannot be moved by a few."""
    points = curves.shape[1]
    slope = fit_age_slope(curves, age)
    basis = radial_basis(points)
    units = np.repeat([can_shift * SHIFT_UNIT_DEG * points / 360, SCALE_UNIT], BASES)
    loss = WarpLoss(curves - age[:, None] * slope, biometry, basis, units)
    weights = loss.start()
    if biometry.size:
        weights = minimize(loss, weights, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x
    hidden_weights, hidden_bias, output_weights = loss.unpack(weights)
    output_weights = output_weights * units
    output_bias = -_squareplus(biometry @ hidden_weights + hidden_bias).mean(axis=0) @ output_weights
    arrays = (np.ones(points), slope, hidden_weights, hidden_bias, output_weights, output_bias, basis)
    return Compensation(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def fit_age_slope(curves: np.ndarray, age: np.ndarray) -> np.ndarray:
    """Least squares at every point, with a Lagrange multiplier on the slope's curvature around the circle."""
    age = age - age.mean()
    pointwise = age @ curves / (age @ age + AGE_PRIOR)
    # On a circle, that penalised problem separates by frequency.
    spectrum = np.fft.rfft(pointwise)
    damping = 1 + (np.arange(len(spectrum)) / AGE_DETAIL) ** 4
    return np.fft.irfft(spectrum / damping, len(pointwise)).astype(np.float32)


def radial_basis(points: int) -> np.ndarray:
    """(BASES, points): von Mises bumps that sum to 1 at every point."""
    distance = 2 * np.pi * (np.arange(points) / points - np.arange(BASES)[:, None] / BASES)
    bumps = np.exp((np.cos(distance) - 1) * (BASES / np.pi) ** 2 / 2)
    return np.asarray(bumps / bumps.sum(axis=0))


def _squareplus(totals: np.ndarray) -> np.ndarray:
    """A smooth hinge. Unlike tanh it does not level off, so the warp goes on growing in the longest eyes."""
    return (totals + np.sqrt(totals**2 + 1)) / 2


class WarpLoss:
    """The share of the variance between controls that is left after the warp, and its gradient.

    Shrinking curves, or stretching their quiet parts over their variable ones, would also lower the variance,
    and would hide defects. So each difference is measured as it was on the scan: divided by the scale, and
    weighted by the length of scan that it covers. The hidden layer is centred, which makes the controls' mean
    shift 0 and their mean scale 1.
    """

    def __init__(self, aged: np.ndarray, biometry: np.ndarray, basis: np.ndarray, units: np.ndarray) -> None:
        eyes, self.points = aged.shape
        # Interpolation averages noise, which would reward any shift of half a point. Smooth it away first.
        smooth = gaussian_filter1d(aged, SMOOTHING_DEG * self.points / 360, axis=1, mode="wrap")
        self.values, self.rises = smooth.ravel(), (np.roll(smooth, -1, axis=1) - smooth).ravel()
        self.row_starts = self.points * np.arange(eyes)[:, None]
        self.at = np.arange(0, self.points, self.points // LOSS_POINTS)
        self.total_variance = (smooth[:, self.at].var(axis=0, dtype=float).sum() + 1) * eyes
        self.biometry = biometry.astype(float)
        self.shifts, self.scales = (unit[:, None] * basis[:, self.at] for unit in np.split(units, 2))
        steepness = (np.roll(basis, -1, axis=1) - np.roll(basis, 1, axis=1)) / 2
        self.stretches = units[:BASES, None] * steepness[:, self.at]
        self.decay = WEIGHT_DECAY / eyes

    def start(self) -> np.ndarray:
        """No warp at all, from a fixed random hidden layer."""
        hidden = np.random.default_rng(0).normal(0, 0.3, (self.biometry.shape[1] + 1) * HIDDEN)
        return np.concatenate([hidden, np.zeros(HIDDEN * 2 * BASES)])

    def unpack(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hidden, output = np.split(weights, [-HIDDEN * 2 * BASES])
        return hidden[:-HIDDEN].reshape(-1, HIDDEN), hidden[-HIDDEN:], output.reshape(HIDDEN, 2 * BASES)

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        hidden_weights, hidden_bias, output_weights = self.unpack(weights)
        totals = self.biometry @ hidden_weights + hidden_bias
        active = _squareplus(totals)
        centred = active - active.mean(axis=0)
        along, up = np.split(centred @ output_weights, 2, axis=1)
        position, scale = self.at + along @ self.shifts, 1 + up @ self.scales
        whole = np.floor(position)
        left = self.row_starts + whole.astype(np.int64) % self.points
        rise = self.rises[left]
        read = self.values[left] + rise * (position - whole)
        stretch = 1 + along @ self.stretches
        covered = np.abs(stretch) / self.total_variance
        template = (covered * read / scale).sum(axis=0) / (covered / scale**2).sum(axis=0)  # the best mean curve
        residual = read - template / scale

        d_read = 2 * covered * residual
        d_stretch = np.sign(stretch) * residual**2 / self.total_variance
        d_along = (d_read * rise) @ self.shifts.T + d_stretch @ self.stretches.T
        d_outputs = np.hstack([d_along, (d_read * template / scale**2) @ self.scales.T])
        d_centred = d_outputs @ output_weights.T
        d_hidden = (d_centred - d_centred.mean(axis=0)) * active / (2 * active - totals)
        gradient = np.concatenate(
            [(self.biometry.T @ d_hidden).ravel(), d_hidden.sum(axis=0), (centred.T @ d_outputs).ravel()]
        )
        loss = (d_read * residual).sum() / 2 + self.decay * weights @ weights
        return float(loss), gradient + 2 * self.decay * weights
