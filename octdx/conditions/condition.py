"""What the pipeline asks of a condition."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from octdx.conditions.earlier_visits import Course, with_earlier_visits
from octdx.conditions.scorer import Circles, Fit, Scorer, TrainingPlan
from octdx.errors import ConfigurationError
from octdx.learning.arrays import Arrays
from octdx.schema.columns import AXIAL_LENGTH, EYE, SHARED_COLUMNS, Column, Image, Picture, Series
from octdx.schema.fields import Field, Table
from octdx.schema.pages import Section
from octdx.schema.scans import Scans
from octdx.schema.stratifiers import ALL, SHARED_STRATIFIERS, Stratifier
from octdx.schema.tables import results_table
from octdx.stats.strata import Label, LoadColumn


class FitOptions(NamedTuple):
    method: str
    specificity: float
    assume_mostly_healthy: bool  # so that unlabelled scans can serve as controls
    prevalence: float  # only for the card's PPV


class ImageFile(NamedTuple):
    """A simulated image. `path` starts at the simulated tables, as in their cells, and its ending sets the format."""

    path: str
    picture: Picture


class Condition(ABC):
    name: ClassVar[str]
    per_eye: ClassVar[bool]  # whether a result is an eye's or a person's
    scans_eyes: ClassVar[bool] = True  # whether the input has an `eye`
    methods: ClassVar[tuple[str, ...]]  # the first is the default
    own_columns: ClassVar[tuple[Column, ...]]
    own_fields: ClassVar[tuple[Field, ...]] = ()
    own_stratifiers: ClassVar[tuple[Stratifier, ...]] = ()
    prevalence: ClassVar[float] = 0.03  # in screening, for the card's PPV
    finds_controls: ClassVar[bool] = False  # among unlabelled scans
    learns_from_sample: ClassVar[bool] = False  # of a large input, by `plan_fit`
    covariate_names: ClassVar[tuple[str, ...]] = ()  # those that any model needs if half of its controls had them
    series: ClassVar[Series | None] = None
    min_quality: ClassVar[float | None] = None
    variants: ClassVar[Mapping[str, tuple[str, str]]] = {"model": ("score", "flagged")}
    # The strata whose performance a summary shows, and their titles.
    headlines: ClassVar[Mapping[tuple[str, str], str]] = {("all", "all"): "all"}
    explained: ClassVar[tuple[str, ...]] = ()  # of its own fields, those that head an explanation
    roc_stratifier: ClassVar[Stratifier] = ALL  # whose strata get a curve each in the report
    routine_reasons: ClassVar[tuple[str, ...]] = ()  # reasons to reject a scan that are no fault of its file
    shapes: ClassVar[tuple[str, ...]] = ("table",)  # what the simulator can write; the first is the default
    courses: ClassVar[Mapping[str, Course]] = {}  # how the simulator changes its measurements between visits

    @property
    def columns(self) -> tuple[Column, ...]:
        eye = [EYE] if self.scans_eyes else []
        return tuple({column.name: column for column in (*SHARED_COLUMNS, *eye, *self.own_columns)}.values())

    @property
    def images(self) -> tuple[Image, ...]:
        return tuple(column for column in self.columns if isinstance(column, Image))

    @property
    def stratifiers(self) -> tuple[Stratifier, ...]:
        return (*self.own_stratifiers, *SHARED_STRATIFIERS)

    @property
    def traits(self) -> list[str]:
        """The input columns, besides the date, that place even an unusable scan in its strata."""
        declared = {column.name for column in self.columns} - {"exam_date"}
        columns = (*(each.column for each in self.stratifiers), AXIAL_LENGTH.name)
        return list(dict.fromkeys(name for name in columns if name in declared))

    def results_table(self, keep: Iterable[str] = ()) -> Table:
        return results_table(self.name, self.per_eye, self.own_fields, tuple(keep))

    def offering(self, names: Iterable[str]) -> Self:
        """Return the condition for fitting with these other numeric columns among its features."""
        if list(names):
            raise ConfigurationError(f"A {self.name} model takes no other features. Leave out --feature.")
        return self

    def check_feature(self, name: str) -> None:  # noqa: B027
        """Raise a ConfigurationError if a file's column of this name must never be a feature."""

    def using(self, method: str) -> Self:
        """Return the condition for fitting by this method, which may decide what is read."""
        return self

    def in_form(self, form: str) -> Self:
        """Return the condition for fitting on this form of its measurements."""
        raise ConfigurationError(f"A {self.name} model has no forms to choose from. Leave out --form.")

    def scored_by(self, scorer: Scorer) -> Self:
        """Return the condition with any columns that this model adds."""
        return self

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        """Choose the columns to read from a training file."""
        return set(available)

    def mark(self, scans: Scans, as_measured: Collection[str], may_lack: Collection[str]) -> dict[str, np.ndarray]:
        """Mark what is odd in a scan, for `find_implausible` to count. The two lists are the layout's."""
        return {}

    def find_implausible(self, marks: Counter[str], usable: int, is_suspect: bool) -> str | None:
        """Say what is wrong with a file whose usable scans have these marks, and the way out."""
        return None

    def name_group(self, label: Label) -> str:
        """Name a stratum of `roc_stratifier` for a legend."""
        return label.name

    def report(self, load: LoadColumn) -> Iterable[Section]:
        """Draw its own part of a run's report. A column that the results lack is all null."""
        return ()

    def sample_circles(self, load: LoadColumn) -> Circles | None:
        """Give the few circles that the results keep, if it measures around one."""
        return None

    @abstractmethod
    def screen(self, batches: Sequence[Scans]) -> None:
        """Reject the training scans that no model could use, before repeats are superseded."""

    @abstractmethod
    def fit(self, batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Fit:
        """Fit on the scans at `order`: positions in the joined batches, sorted by person, visit and eye."""

    def plan_fit(self, outlines: Sequence[Scans], options: FitOptions) -> TrainingPlan:
        """Plan to fit on a sample of these scans, of whose series only the highest points are given."""
        raise NotImplementedError

    @abstractmethod
    def restore(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Scorer: ...

    def migrate(self, settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
        """Bring a model of format 1 to today's format, with its scores unchanged."""
        return settings, arrays

    @abstractmethod
    def simulate(self, people: int, seed: int, shape: str) -> Iterator[pa.Table | ImageFile]:
        """Simulate a cohort as one table for each file, with any images before the table that names them."""

    def simulate_series(self, people: int, seed: int, shape: str, visits: int) -> Iterator[pa.Table]:
        """Simulate the same cohort with earlier visits. Each table is one visit of some people."""
        for latest in self.simulate(people, seed, shape):
            if isinstance(latest, ImageFile) or not self.courses:
                raise ConfigurationError(f"The shape {shape} of {self.name} has one visit only. Leave out --visits.")
            yield from with_earlier_visits(latest, visits, self.courses, seed)
