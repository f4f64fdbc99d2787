"""A model's training controls in a few numbers: what drift, and one person's features, are measured against."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Values = Mapping[str, np.ndarray]  # NaN where missing

CENTILES = (1, 5, 50, 95, 99)
FEWEST_CONTROLS = 10
FLAG_RATE = "flag_rate"


class Quantity(NamedTuple):
    name: str
    kind: str
    sd: float  # among the controls


@dataclass(frozen=True)
class Reference:
    """Plain JSON. A measurement has its mean, its slope on each covariate, and the SD and centiles of the rest."""

    people: int
    false_alarms: float
    covariates: dict[str, dict[str, float]]
    measurements: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, measurements: Values, covariates: Values, people: int, false_alarms: float) -> Reference:
        moments = {
            name: {"mean": float(np.nanmean(values)), "sd": float(np.nanstd(values))}
            for name, values in covariates.items()
            if _can_describe(values)
        }
        reference = cls(people, false_alarms, moments, {})
        for name, values in measurements.items():
            if _can_describe(values):
                terms = np.column_stack([np.ones(len(values)), *reference.centred(covariates).values()])
                terms, values = terms[~np.isnan(values)], values[~np.isnan(values)]
                mean, *slopes = fitted = np.linalg.lstsq(terms, values)[0].tolist()
                rest = values - terms @ fitted
                reference.measurements[name] = {
                    "mean": mean,
                    "slopes": dict(zip(moments, slopes, strict=True)),
                    "sd": float(np.sqrt(np.square(rest).sum() / max(1, len(rest) - len(fitted))))
                    or float(values.std()),
                    "centiles": np.percentile(rest, CENTILES).tolist(),
                }
        return reference

    def centred(self, values: Values) -> Values:
        """Subtract the controls' means from the covariates. One that is missing is taken as average."""
        centred = ((name, values[name] - held["mean"]) for name, held in self.covariates.items())
        return {name: np.where(np.isnan(each), 0, each) for name, each in centred}

    def expected(self, name: str, centred: Values) -> np.ndarray:
        """Predict a measurement in controls of the same age, sex and biometry."""
        held = self.measurements[name]
        return np.asarray(held["mean"] + sum(slope * centred[each] for each, slope in held["slopes"].items()))

    @property
    def columns(self) -> list[str]:
        """The columns of the results that `departures` needs."""
        return [*self.measurements, *self.covariates, "flagged"]

    @property
    def quantities(self) -> list[Quantity]:
        """All that is watched for drift."""
        return [
            *(Quantity(name, "measurement", held["sd"]) for name, held in self.measurements.items()),
            *(Quantity(name, "covariate", held["sd"]) for name, held in self.covariates.items()),
            Quantity(FLAG_RATE, FLAG_RATE, float(np.sqrt(self.false_alarms * (1 - self.false_alarms)))),
        ]

    def departures(self, values: Values) -> Iterator[tuple[Quantity, np.ndarray]]:
        """Compute how far each row lies from the controls, in each quantity."""
        centred = self.centred(values)
        for quantity in self.quantities:
            if quantity.kind == "measurement":
                yield quantity, values[quantity.name] - self.expected(quantity.name, centred)
            elif quantity.kind == "covariate":
                yield quantity, values[quantity.name] - self.covariates[quantity.name]["mean"]
            else:
                yield quantity, values["flagged"] - self.false_alarms


def _can_describe(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return len(known) >= FEWEST_CONTROLS and bool(np.ptp(known) > 0)
