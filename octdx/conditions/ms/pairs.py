"""Brings the two eyes of a visit together."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions.ms.columns import COVARIATES, RULE_LIMITS_UM
from octdx.learning.covariates import values_in
from octdx.schema.visit_order import visit_order_of

MEAN, DIFFERENCE = "mean ", "difference in "  # how a feature's name starts; the measurement's follows


def measurement_of(feature: str) -> str:
    return feature.removeprefix(MEAN if feature.startswith(MEAN) else DIFFERENCE)


class Pairs:
    """Pairs the eyes of each visit, in scans sorted by person, visit and eye. A lone eye is paired with itself."""

    def __init__(self, scans: pa.Table) -> None:
        self.scans = scans
        new_person = pc.not_equal(scans["person_id"][1:], scans["person_id"][:-1]).to_numpy()
        ends_visit = new_person | (np.diff(visit_order_of(scans)) != 0)
        self.last = np.flatnonzero(np.append(ends_visit, True)[: len(scans)])
        self.first = np.append(0, self.last + 1)[:-1]
        self.person = np.append(0, np.cumsum(new_person))[self.first]
        self.has_both = self.first != self.last

    @property
    def visit_of_scan(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.first)), 1 + self.has_both)

    def eyes(self, name: str) -> np.ndarray:
        """Return a column as (2, visits)."""
        return values_in(self.scans, [name])[name][[self.first, self.last]]

    def mean(self, name: str) -> np.ndarray:
        """Average the eyes that have a value."""
        eyes = self.eyes(name)
        return np.asarray((np.fmin(*eyes) + np.fmax(*eyes)) / 2)

    def difference(self, name: str) -> np.ndarray:
        # Rounded, or 96.1 - 90.1 would fall short of 6.
        return np.where(self.has_both, np.abs(np.subtract(*self.eyes(name))).round(6), np.nan)

    def values(self, features: Iterable[str]) -> dict[str, np.ndarray]:
        """Return features and covariates by name, as a classifier takes them."""
        values = {name: self.mean(name) for name in COVARIATES}
        for name in features:
            values[name] = (self.mean if name.startswith(MEAN) else self.difference)(measurement_of(name))
        return values

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each visit's label, with NaN where the eyes' labels conflict, and a mask of those visits."""
        conflicts = self.difference("label") > 0
        return np.where(conflicts, np.nan, self.mean("label")), conflicts

    def inter_eye_rule(self) -> pa.Array:
        over = np.array([self.difference(name) - limit for name, limit in RULE_LIMITS_UM.items()])
        return pa.array((over >= 0).any(axis=0), mask=np.isnan(over).all(axis=0))

    def notes(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each note that either eye has, with a mask of its visits."""
        notes = self.scans["notes"].cast(pa.string())
        texts = pc.unique(notes).drop_null().to_pylist()
        for code in {code for text in texts for code in text.split(";")}:
            has = pc.is_in(notes, pa.array([text for text in texts if code in text.split(";")])).to_numpy()
            yield code, has[self.first] | has[self.last]

    def either(self, name: str) -> pa.ChunkedArray:
        """Take the right eye's value, or where it has none, the left's."""
        column = self.scans[name]
        return column.take(np.where(column.is_valid().to_numpy()[self.first], self.first, self.last))

    def of_visit(self, name: str) -> pa.ChunkedArray:
        """Take either eye's value, but join texts on which the eyes differ, as in "no / yes"."""
        column, either = self.scans[name], self.either(name)
        if column.type != pa.string() or name in ("person_id", "eye", "notes"):
            return either
        right, left = column.take(self.first), column.take(self.last)
        differ = pc.not_equal(right, left).fill_null(False)
        return (
            pc.if_else(differ, pc.binary_join_element_wise(right, left, " / "), either)
            if pc.any(differ).as_py()
            else either
        )
