"""What the pipeline asks of a fitted model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.conditions.explaining import features_against_controls
from octdx.conditions.following import Panel
from octdx.errors import ConfigurationError
from octdx.learning.sample import Sample
from octdx.schema.pages import Explanation, Section
from octdx.schema.scans import Scans
from octdx.stats.rarity import Tail
from octdx.stats.reference import Reference

USUAL_SPECIFICITY = 0.95


class Decision(NamedTuple):
    """Results, and any scans left unused, with `reason` and `detail`.

    A result that rests on more than one scan says how many in a column `n_scans`.
    """

    results: pa.Table
    unused: pa.Table | None = None


class Circles(NamedTuple):
    """Some results' thickness around the optic disc, before and after compensation."""

    rows: np.ndarray  # their positions among the results
    angles: np.ndarray
    raw: np.ndarray  # (rows, angles)
    compensated: np.ndarray


class Fit(NamedTuple):
    """A new model, and what its user should know about the training scans."""

    scorer: Scorer
    set_aside: np.ndarray | None = None  # a mask over the training scans: controls that are plainly not healthy
    warnings: Sequence[str] = ()  # these reach logs, so they hold no id, measurement or small count
    used_unlabelled: bool = False
    # Each variant's score and flag for the training scans, from models that never saw their person. NaN is none.
    out_of_fold: Mapping[str, np.ndarray] | None = None


class TrainingPlan(NamedTuple):
    """How to learn from a sample, once all the scans together have settled what they must, such as their form."""

    screen: Callable[[Sequence[Scans]], None]  # judges each scan alone, so that any worker can screen any batch
    learn: Callable[[Sequence[Scans], np.ndarray, Sample | None], Fit]  # as `Condition.fit` does
    is_rare: Callable[[Scans], np.ndarray]  # marks the scans that a sample should have more than their share of


class Scorer[SettingsT: Mapping[str, Any]](ABC):  # each kind of model declares its settings as a TypedDict
    """A fitted model. `settings` (JSON) and `arrays` are all there is to it."""

    method: str | None = None  # where the data left the fit another method than the one asked for
    holds_training_rows = False
    # Numeric columns of its results, published or not: what is watched for drift, and tells a training scan.
    measurements: Sequence[str] = ("score",)
    covariates: Sequence[str] = ()

    def __init__(self, settings: SettingsT, arrays: Mapping[str, np.ndarray]) -> None:
        # Copies, so that the arrays are alike however they arrived: Numba compiles again for read-only ones.
        self.settings, self.arrays = settings, {name: array.copy() for name, array in arrays.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settings, self.arrays)

    @abstractmethod
    def choose_columns(self, available: frozenset[str]) -> set[str]:
        """Choose the columns to read from a file. Raise a ConfigurationError if it cannot be scored.

        A model that chooses no image when every column is available must never choose one.
        """

    @abstractmethod
    def measure(self, scans: Scans) -> dict[str, Any]:
        """Give narrow columns with a value for each scan, `notes` among them, and reject what cannot be scored.

        A row's values depend on that row alone, and those of rejected rows are ignored.
        """

    def decide(self, measured: pa.Table) -> Decision:
        """Make results of whole people's usable scans, in the order given.

        There is one scan for each eye and visit, sorted by person, visit and eye. By default, each is a result.
        """
        return Decision(measured)

    def panels(self, device: str | None) -> Sequence[Panel]:
        """List the measured columns that can be followed from visit to visit, the most telling panel first."""
        return ()

    def form_of_scan(self) -> pl.Expr:
        """Give a value that two measured scans must share for their measurements to be compared."""
        return pl.repeat(0, pl.len())

    def describe(self) -> dict[str, str]:
        """Say what the user should know about the fit."""
        return {}

    def describe_method(self) -> str:
        """Say how a score is made, in sentences for a paper's Methods."""
        adjusted = f", adjusted for {', '.join(self.covariates)}" if self.covariates else ""
        return f"The score was computed from {', '.join(self.measurements)}{adjusted}."

    def card(self) -> Iterable[Section]:
        return ()

    @property
    def threshold(self) -> float | None:
        """The score above which a result is flagged, if it has one."""
        return self.settings.get("threshold")

    def threshold_of(self, result: Mapping[str, Any]) -> float | None:
        """Return the threshold that one result was held to."""
        return self.threshold

    def tail_of(self, result: Mapping[str, Any]) -> Tail:
        """Return the summary of the controls' scores that one result is compared with. It may be empty."""
        return list(self.settings.get("tail", []))

    @property
    def false_alarms(self) -> float:
        """The share of controls that it is expected to flag."""
        return float(1 - self.settings.get("specificity", USUAL_SPECIFICITY))

    @property
    def reference(self) -> Reference | None:
        """A summary of its training controls. It is None only while the model is being fitted."""
        return Reference(**self.settings["reference"]) if "reference" in self.settings else None

    def learnt_from(self, training: pa.Table) -> np.ndarray:
        """Mark the labelled training scans, or their results, that it was fitted on."""
        return np.ones(training.num_rows, bool)

    def explain(self, result: Mapping[str, Any], scans: Scans, position: int) -> Explanation:
        """Show why a result is what it is. Its scan, or one of them, is at `position`."""
        return features_against_controls(self.reference, result) if self.reference else Explanation("")

    def compensated_columns(self) -> list[str]:
        """Name the columns that `compensate` gives."""
        raise ConfigurationError("Only a glaucoma model compensates thickness. Name one with --model.")

    def compensate(self, scans: Scans) -> np.ndarray:
        """Take the covariates out of each scan's measurements. A scan that it rejects is a row of NaN."""
        raise NotImplementedError

    def circles(self, scans: Scans, positions: np.ndarray, results: pa.Table) -> Circles:
        """Give the circles of these results, whose scans are at `positions`. A scan that has changed is left out."""
        raise NotImplementedError

    def screen(self, batches: Sequence[Scans]) -> None:  # noqa: B027 (most models reject none)
        """Reject the scans that it could score but cannot be adapted on, before repeats are superseded."""

    def adapt(self, batches: Sequence[Scans], order: np.ndarray) -> Fit:
        """Make a new model for the site or device of the controls at `order`, which is as in `Condition.fit`."""
        raise ConfigurationError("This kind of model cannot be adapted. Fit a new one.")

    def plan_adaptation(self, outlines: Sequence[Scans]) -> TrainingPlan:
        """Do for `adapt` what `Condition.plan_fit` does for `fit`."""
        raise NotImplementedError
