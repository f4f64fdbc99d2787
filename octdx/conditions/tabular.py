"""Reads and screens the numeric columns among which a model chooses, the user's own included."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import Condition
from octdx.conditions.scorer import Scorer
from octdx.errors import ConfigurationError
from octdx.learning.features import reject_absurd, screen_features
from octdx.schema.columns import SURE_CODES, SUSPECT_CODES, Column, Number
from octdx.schema.names import plain
from octdx.schema.scans import Scans

_WORKING_COLUMNS = ("reason", "detail", "scan:hash", "n_scans")


class TabularCondition(Condition):
    features: ClassVar[tuple[Number, ...]]  # of `own_columns`
    usual_features: ClassVar[tuple[str, ...]]  # to name in a message

    def __init__(self, own_features: Iterable[Number] = ()) -> None:
        self.own_features = tuple(own_features)

    @property
    def columns(self) -> tuple[Column, ...]:
        return (*super().columns, *self.own_features)

    @property
    def own_feature_names(self) -> list[str]:
        return [column.name for column in self.own_features]

    def offering(self, names: Iterable[str]) -> Self:
        known = {plain(name) for each in self.features for name in (each.name, *each.aliases)}
        reserved = {plain(name) for each in self.columns for name in (each.name, *each.aliases)}
        reserved |= set(map(plain, (*self.results_table().schema.names, *_WORKING_COLUMNS, "")))
        new = {plain(name): name for name in names if plain(name) not in known}
        for name in new.values():
            self.check_feature(name)
        for name in (name for key, name in new.items() if key in reserved):
            raise ConfigurationError(
                f"{name!r} cannot be a feature: to octdx it is a label, a covariate, a result or another kind of "
                "column. Leave it out."
            )
        return type(self)(map(_own_feature, sorted(new.values())))

    def scored_by(self, scorer: Scorer) -> Self:
        return type(self)(
            _own_feature(name, *limits or ()) for name, limits in sorted(scorer.settings["own_features"].items())
        )

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        for name in (name for name in self.own_feature_names if name not in available):
            raise ConfigurationError(f"The file has no column {name!r}, which is to be a feature. Check its spelling.")
        if not self.own_features and not available & {column.name for column in (*self.features, *self.images)}:
            raise ConfigurationError(
                f"The file has no column that {self.name} is scored by, such as {', '.join(self.usual_features)}. "
                "The layout's `columns` can give their names in the file, and --feature offers any numeric column."
            )
        return set(available)

    def offered(self, batches: Sequence[Scans]) -> list[str]:
        """Name the features that any training file has."""
        present = {name for scans in batches for name in scans.present}
        return [column.name for column in (*self.features, *self.own_features) if column.name in present]

    def screen(self, batches: Sequence[Scans]) -> None:
        for name in self.own_feature_names:
            reject_absurd(batches, name)
        screen_features(batches, self.offered(batches), self.labels_of)

    def labels_of(self, scans: pa.Table) -> np.ndarray:
        """Return the labels, with NaN for a scan that is not learnt from."""
        return np.asarray(scans["label"].to_numpy(), float)


def _own_feature(name: str, *limits: float) -> Number:
    """Declare a user's column. In an unknown unit even 999 can be an ordinary value, so no code is a sure one."""
    return Number(name, *limits, codes=(), suspect_codes=(*SUSPECT_CODES, *SURE_CODES))
