"""The kernel's work in plain float64 NumPy, written to be read."""

from itertools import groupby

import numpy as np


def warp(age, biometry, model):
    totals = biometry @ model.hidden_weights.astype(float) + model.hidden_bias
    outputs = (totals + np.hypot(totals, 1)) / 2 @ model.output_weights
    along, up = np.split(outputs + model.output_bias, 2)
    reach = len(model.age_slope) // 8
    return (along @ model.basis).clip(-reach, reach), 1 + up @ model.basis


def compensate(curve, age, biometry, model):
    shift, scale = warp(age, biometry, model)
    points = np.arange(len(curve))
    return scale * np.interp(points + shift, points, curve - float(age) * model.age_slope, period=len(curve))


def longest_run_deg(below):
    twice_round = np.concatenate([below, below])
    longest = max((len(list(run)) for is_below, run in groupby(twice_round) if is_below), default=0)
    return min(longest, len(below)) * 360 / len(below)


def arc_mean(curve, start, end):
    angles = np.arange(len(curve)) * 360 / len(curve)
    return curve[(angles - start) % 360 < end - start].astype(float).mean()
