"""Learns healthy ageing from controls with repeat visits, some of whom may be progressing unnoticed.

The controls are taken as a mixture of stable and progressing series. Two steps alternate: weighted least squares for
the rates, the effect of quality and the noise's covariance, and a Gauss-Newton step for the few other numbers.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from octdx.conditions.following import Panel
from octdx.progression.ageing import Ageing, VisitCovariates
from octdx.progression.series import VisitSeries

_ROUNDS = 10
_LONGEST_STEP = 0.7
_NUDGE = 1e-4
# Beyond these, ordinary scans would pass for bad ones.
_LEAST_BAD_VARIANCE, _MOST_BAD_ODDS = 6, 0.15
# What the rate, the quality and low quality are shrunk by: as many visits' worth of evidence that they do nothing.
_RIDGE = np.diag([1e-6, 1, 10])


class _Numbers(NamedTuple):
    """The numbers that are found by Gauss-Newton. The first seven are logarithms."""

    noise_scale: float
    dof: float
    bad_odds: float
    bad_excess: float  # of a bad scan's variance
    shared_spread: float  # the SD of a series' pace of ageing
    own_spread: float  # the SD of each measurement's own slope, in noise SDs a year
    progressing_odds: float
    noise_by_quality: float = 0
    noise_by_age: float = 0
    noise_by_length: float = 0
    rate_by_age: float = 0
    rate_by_length: float = 0


# Short series say little of the spread of slopes. Its prior is the RNFL's published one: 0.23 around 0.54 µm a year.
_PRIOR = np.array(_Numbers(*np.log([1, 12, 0.02, 4, 0.43, 0.03, 0.02])))
_BAD_ODDS = _Numbers._fields.index("bad_odds")
_PRIOR_SD = np.array(_Numbers(3, 1, 1, 0.8, 0.2, 0.5, 1, 0.4, 0.2, 0.2, 0.3, 0.2))


def learn_ageing(panel: Panel, visits: VisitSeries) -> Ageing:
    ageing, numbers = _first_guess(visits), _PRIOR.copy()
    covariates = ageing.covariates(visits)
    for _ in range(_ROUNDS):
        numbers += _newton_step(panel, visits, covariates, ageing, numbers)
        numbers[_BAD_ODDS] = min(numbers[_BAD_ODDS], np.log(_MOST_BAD_ODDS))
        ageing = _least_squares(panel, visits, covariates, _with_numbers(ageing, numbers), numbers)
        numbers[0] = 0  # the noise's covariance now holds its scale
    return _with_doubt(_with_numbers(ageing, numbers), visits)


def _with_doubt(ageing: Ageing, visits: VisitSeries) -> Ageing:
    """Widen the spread of healthy slopes by the error of the learnt rates, which a long series would take for loss."""
    information = (visits.centred(visits.years[:, None], np.ones(len(visits.years))) ** 2).sum()
    # Every series shares the one error, so it does not average out. Where it outgrows the spread, allow up to two SEs.
    allowance = np.clip(1 / information / np.exp(_Numbers(*_PRIOR).own_spread) ** 2, 1, 4)
    return replace(ageing, spread=ageing.spread * (1 + 1 / len(visits)) + allowance * ageing.noise / information)


def _first_guess(visits: VisitSeries) -> Ageing:
    """Start from medians of the changes between successive visits, which failed scans hardly move."""
    is_repeat = np.diff(visits.stretch) == 0
    changes, years = np.diff(visits.values, axis=0)[is_repeat], np.diff(visits.years)[is_repeat, None]
    rate = np.median(changes, axis=0) / (np.median(years) or years.mean())
    sd = np.quantile(np.abs(changes - years * rate), 0.84, axis=0) / 2
    sd = np.maximum(sd, _least_noise(visits))
    known = [each[~np.isnan(each)] for each in (visits.quality, *visits.traits.T)]
    centre = np.array([each.mean() if len(each) else 0 for each in known])
    scale = np.array([1 / each.std() if len(each) and np.ptp(each) else 0 for each in known])
    none = np.zeros((2, len(rate)))
    return Ageing(centre, scale, rate, np.zeros(2), np.diag(0 * sd), none, np.diag(sd**2), np.zeros(3), np.zeros(3))


def _least_noise(visits: VisitSeries) -> np.ndarray:
    """Give an SD far below any real noise, so that a measurement that never changes divides nothing by 0."""
    return np.asarray(1e-3 * visits.values.std(axis=0) + 1e-9)


def _with_numbers(ageing: Ageing, numbers: np.ndarray) -> Ageing:
    each = _Numbers(*np.exp(numbers[:7]), *numbers[7:])
    noise = each.noise_scale * ageing.noise
    return replace(
        ageing,
        noise=noise,
        spread=each.shared_spread**2 * np.outer(ageing.rate, ageing.rate)
        + np.diag(each.own_spread**2 * noise.diagonal()),
        tails=np.array([each.dof, each.bad_odds, _LEAST_BAD_VARIANCE + each.bad_excess]),
        noise_effects=numbers[7:10].copy(),
        rate_effects=numbers[10:].copy(),
    )


def _newton_step(
    panel: Panel, visits: VisitSeries, covariates: VisitCovariates, ageing: Ageing, numbers: np.ndarray
) -> np.ndarray:
    """Step towards the likeliest numbers. The series' own gradients give the curvature (the BHHH method)."""

    def log_likelihoods(tried: np.ndarray) -> np.ndarray:
        model, log_odds = _with_numbers(ageing, tried), _Numbers(*tried).progressing_odds
        found = model.weigh(panel, visits, model.unexplained(visits, covariates), model.weights(covariates))
        mixture = np.logaddexp(0, found.log_ratio + log_odds) - np.logaddexp(0, log_odds)
        return np.asarray(found.log_stable + mixture - visits.n_changes / 2 * np.linalg.slogdet(model.noise)[1])

    here = log_likelihoods(numbers)
    gradients = np.array([log_likelihoods(numbers + each) - here for each in _NUDGE * np.eye(len(numbers))]) / _NUDGE
    curvature = gradients @ gradients.T + np.diag(_PRIOR_SD**-2)
    ascent = gradients.sum(axis=1) - (numbers - _PRIOR) / _PRIOR_SD**2
    if numbers[_BAD_ODDS] >= np.log(_MOST_BAD_ODDS) and ascent[_BAD_ODDS] > 0:
        curvature[_BAD_ODDS, _BAD_ODDS] *= 1e9  # which holds it at its limit
    step = np.linalg.solve(curvature, ascent)
    return np.asarray(step / max(1, np.abs(step).max() / _LONGEST_STEP))


def _least_squares(
    panel: Panel, visits: VisitSeries, covariates: VisitCovariates, ageing: Ageing, numbers: np.ndarray
) -> Ageing:
    """Fit the rates and the noise again, with little weight on bad scans, noisy series and progressing ones."""
    weights = ageing.weights(covariates)
    found = ageing.weigh(panel, visits, ageing.unexplained(visits, covariates), weights)
    is_stable = np.exp(-np.logaddexp(0, found.log_ratio + _Numbers(*numbers).progressing_odds))
    weights *= (1 - found.is_bad_if_stable * (1 - 1e-3)) / visits.for_visits(found.noise_variance)
    counted = weights * visits.for_visits(is_stable)

    causes = visits.centred(np.column_stack([visits.years * ageing.pace(covariates), covariates.quality]), weights)
    values = visits.centred(visits.values, weights)
    effects = np.linalg.solve(causes.T * counted @ causes + _RIDGE, causes.T * counted @ values)

    # Part of each series' own slope is no noise, but its own pace of ageing.
    residuals, time = values - causes @ effects, visits.centred(visits.years[:, None], weights)
    (to_axes, spread), information = ageing.axes, visits.sum(weights[:, None] * time**2)
    share = spread * information / (1 + spread * information)
    slopes = share * (visits.sum(weights[:, None] * time * residuals) @ to_axes) / information
    on_axes = residuals @ to_axes - time * visits.for_visits(slopes)
    scatter = on_axes.T * counted @ on_axes + np.diag(is_stable @ share)
    from_axes = np.linalg.inv(to_axes)
    noise = from_axes.T @ scatter @ from_axes / (is_stable @ visits.n_changes)
    # Few controls make measurements look more closely tied than they are.
    noise += np.diag(noise.diagonal() * len(noise) / visits.n_changes.sum() + _least_noise(visits) ** 2)
    # Only its shape is taken from here, since leaving out bad scans biases its size.
    size = np.exp((np.linalg.slogdet(ageing.noise)[1] - np.linalg.slogdet(noise)[1]) / len(noise))
    noise = size * noise + np.diag(_least_noise(visits) ** 2)
    return replace(ageing, rate=effects[0], quality_effects=effects[1:], noise=noise)
