"""The kernel's work in plain float64 NumPy, written to be read."""

from itertools import groupby

import numpy as np
from scipy.special import logsumexp


def warp(age, biometry, model):
    totals = biometry @ model.hidden_weights.astype(float) + model.hidden_bias
    outputs = (totals + np.hypot(totals, 1)) / 2 @ model.output_weights
    along, up = np.split(outputs + model.output_bias, 2)
    reach = len(model.age_slope) // 8
    return (along @ model.basis).clip(-reach, reach), 1 + up @ model.basis


def compensate(curve, age, biometry, model):
    shift, scale = warp(age, biometry, model)
    points = np.arange(len(curve))
    return scale * np.interp(
        points + shift, points, curve * model.gain - float(age) * model.age_slope, period=len(curve)
    )


def longest_run_deg(below):
    twice_round = np.concatenate([below, below])
    longest = max((len(list(run)) for is_below, run in groupby(twice_round) if is_below), default=0)
    return min(longest, len(below)) * 360 / len(below)


def arc_mean(curve, start, end):
    angles = np.arange(len(curve)) * 360 / len(curve)
    return curve[(angles - start) % 360 < end - start].astype(float).mean()


def align(cells, alignment):
    shape = cells.astype(float).reshape(-1, 2).mean(axis=1) ** 0.25
    opening, turn = ((shape - alignment.usual_shape) @ alignment.to_movement).clip(-12, 12)
    edges = np.linspace(0, 96, 49) + opening * np.sin(np.linspace(0, 2 * np.pi, 49)) + turn
    area = np.interp(edges, np.arange(-96, 193), np.cumsum([0, *np.tile(cells.astype(float), 3)]))
    return np.diff(area) / np.diff(edges)


def evidence(features, design, patterns):
    residual = features - design.astype(float) @ patterns.expected
    variance = np.exp(np.clip(design @ patterns.log_variance, -1.2, 1.2))
    fits = (residual @ patterns.filters - patterns.energies) / variance
    from_cases = (features**4 - (features - residual) ** 4) @ patterns.weights_per_um + residual @ patterns.correction
    return logsumexp(fits + patterns.log_shares) + from_cases / np.sqrt(variance)
