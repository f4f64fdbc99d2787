"""What the pipeline asks of a condition and of its fitted models."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.learning.card import Section
from octdx.schema.columns import EYE, SHARED_COLUMNS, Column, Series
from octdx.schema.scans import Scans
from octdx.schema.stratifiers import SHARED_STRATIFIERS, Stratifier
from octdx.schema.tables import Field, Table, results_table

USUAL_SPECIFICITY = 0.95


class FitOptions(NamedTuple):
    method: str
    specificity: float
    assume_mostly_healthy: bool  # so that unlabelled scans can serve as controls
    prevalence: float  # only for the card's PPV


class Decision(NamedTuple):
    """Results, and any scans left unused, with `reason` and `detail`.

    A result that rests on more than one scan says how many in a column `n_scans`.
    """

    results: pa.Table
    unused: pa.Table | None = None


class Scorer(ABC):
    """A fitted model. `settings` (JSON) and `arrays` are all there is to it."""

    method: str | None = None  # where the data left the fit another method than the one asked for
    holds_training_rows = False

    def __init__(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        # Copies, so that the arrays are alike however they arrived: Numba compiles again for read-only ones.
        self.settings, self.arrays = dict(settings), {name: array.copy() for name, array in arrays.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settings, self.arrays)

    @abstractmethod
    def choose_columns(self, available: frozenset[str]) -> set[str]:
        """The condition's columns to read from a file, or a ConfigurationError if it cannot be scored."""

    @abstractmethod
    def measure(self, scans: Scans) -> dict[str, Any]:
        """Narrow columns with a value for each scan, `notes` among them. Rejects what cannot be scored.

        A row's values depend on that row alone, and those of rejected rows are ignored.
        """

    @abstractmethod
    def decide(self, measured: pa.Table) -> Decision:
        """Results from whole people's usable scans, in the order given.

        There is one scan for each eye and visit, sorted by person, visit and eye.
        """

    def describe(self) -> dict[str, str]:
        """What the user should know about the fit."""
        return {}

    def card(self) -> Iterable[Section]:
        return ()

    def adapt(self, batches: Sequence[Scans], order: np.ndarray) -> "Scorer":
        """A new model, moved to the site or device of the controls at `order`, as in `Condition.fit`."""
        raise ConfigurationError("This kind of model cannot be adapted. Fit a new one.")


class Condition(ABC):
    name: ClassVar[str]
    per_eye: ClassVar[bool]  # whether a result is an eye's or a person's
    methods: ClassVar[tuple[str, ...]]  # the first is the default
    own_columns: ClassVar[tuple[Column, ...]]
    own_fields: ClassVar[tuple[Field, ...]] = ()
    own_stratifiers: ClassVar[tuple[Stratifier, ...]] = ()
    prevalence: ClassVar[float] = 0.03  # in screening, for the card's PPV
    finds_controls: ClassVar[bool] = False  # among unlabelled scans
    series: ClassVar[Series | None] = None
    min_quality: ClassVar[float | None] = None
    variants: ClassVar[Mapping[str, tuple[str, str]]] = {"model": ("score", "flagged")}
    # The strata whose performance a summary shows, and their titles.
    headlines: ClassVar[Mapping[tuple[str, str], str]] = {("all", "all"): "all"}
    routine_reasons: ClassVar[tuple[str, ...]] = ()  # reasons to reject a scan that are no fault of its file
    shapes: ClassVar[tuple[str, ...]] = ("table",)  # what the simulator can write; the first is the default

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple({column.name: column for column in (*SHARED_COLUMNS, EYE, *self.own_columns)}.values())

    @property
    def stratifiers(self) -> tuple[Stratifier, ...]:
        return (*self.own_stratifiers, *SHARED_STRATIFIERS)

    def results_table(self, keep: Iterable[str] = ()) -> Table:
        return results_table(self.name, self.per_eye, self.own_fields, keep)

    def offering(self, names: Iterable[str]) -> Self:
        """The condition for fitting with these other numeric columns among its features."""
        if list(names):
            raise ConfigurationError(f"A {self.name} model takes no other features. Leave out --feature.")
        return self

    def scored_by(self, scorer: Scorer) -> Self:
        """The condition with any columns that this model adds."""
        return self

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        """The columns to read from a training file."""
        return set(available)

    @abstractmethod
    def screen(self, batches: Sequence[Scans]) -> None:
        """Reject the training scans that no model could use, before repeats are superseded."""

    @abstractmethod
    def fit(self, batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Scorer:
        """Fit on the scans at `order`: positions in the joined batches, sorted by person, visit and eye."""

    @abstractmethod
    def restore(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Scorer: ...

    @abstractmethod
    def simulate(self, people: int, seed: int, shape: str) -> Iterator[pa.Table]:
        """A cohort in input columns, as one table for each file."""
