"""The traits of a person and an eye that a healthy profile depends on."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from octdx.schema.scans import Scans

NAMES = ("age", "axial_length_mm", "disc_fovea_distance_mm", "disc_fovea_angle_deg", "sex", "disc_area_mm2")

REACH_SD = 4

Values = Mapping[str, np.ndarray]


class Range(NamedTuple):
    """A covariate in the training data."""

    mean: float
    sd: float
    low: float
    high: float


class Inputs(NamedTuple):
    """Standardised covariates, as the compensation takes them."""

    age: np.ndarray  # (eyes,) years from the training mean
    biometry: np.ndarray  # (eyes, covariates) in SDs

    def take(self, rows: np.ndarray) -> "Inputs":
        return Inputs(self.age[rows], self.biometry[rows])


def values_of(scans: Scans) -> Values:
    """NaN where missing. Sex is 1 for F and 0 for M."""
    sex = np.select([scans.equals("sex", "F"), scans.equals("sex", "M")], [1.0, 0.0], np.nan)
    return {name: sex if name == "sex" else scans.numbers(name) for name in NAMES}


def ranges_of(values: Values) -> dict[str, Range]:
    """The covariates that can be learnt from: known for half of the controls or more, and not constant."""
    ranges = {}
    for name, column in values.items():
        known = column[~np.isnan(column)]
        if len(known) >= len(column) / 2 and np.ptp(known) > 0:
            ranges[name] = Range(float(known.mean()), float(known.std()), float(known.min()), float(known.max()))
    return ranges


def standardise(values: Values, ranges: Mapping[str, Range]) -> Inputs:
    """A missing covariate takes the training mean.

    Ageing goes on in a straight line past the training range. So does the network, but it is trusted only so far.
    """
    eyes = len(values["age"])
    age = values["age"] - ranges["age"].mean if "age" in ranges else np.zeros(eyes)
    names = [name for name in NAMES[1:] if name in ranges]
    biometry = np.empty((eyes, len(names)))
    for place, name in enumerate(names):
        mean, sd, low, high = ranges[name]
        biometry[:, place] = (values[name].clip(low - REACH_SD * sd, high + REACH_SD * sd) - mean) / sd
    return Inputs(np.nan_to_num(age).astype(np.float32), np.nan_to_num(biometry).astype(np.float32))


def notes_on(values: Values, ranges: Mapping[str, Range]) -> Iterator[tuple[str, np.ndarray]]:
    for name, (_, _, low, high) in ranges.items():
        yield f"{name}_imputed", np.isnan(values[name])
        yield f"{name}_out_of_range", (values[name] < low) | (values[name] > high)
