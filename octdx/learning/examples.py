"""Holds labelled rows of features, as every step of fitting takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from octdx.errors import OctdxError
from octdx.learning.covariates import Values
from octdx.schema.scans import as_array


def person_numbers(scans: pa.Table) -> np.ndarray:
    """Number the people from 0, in the order in which they first appear."""
    return np.asarray(as_array(scans["person_id"]).dictionary_encode().indices.to_numpy())


@dataclass(frozen=True, repr=False)
class Examples:
    names: tuple[str, ...]
    features: np.ndarray  # (rows, names), none missing
    label: np.ndarray  # integers; 0 is a control
    person: np.ndarray  # integers
    covariates: Values
    pictures: Values = field(default_factory=dict)  # (rows, pixels), for a recipe that makes features of them
    carried: Values = field(default_factory=dict)  # what follows the rows into folds, and is never learnt from
    directions: Mapping[str, int] = field(default_factory=dict)  # 1 if disease raises a feature, and -1 if it lowers it

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: np.ndarray) -> Examples:
        covariates, pictures, carried = (
            {name: values[rows] for name, values in each.items()}
            for each in (self.covariates, self.pictures, self.carried)
        )
        features, label, person = self.features[rows], self.label[rows], self.person[rows]
        return Examples(self.names, features, label, person, covariates, pictures, carried, self.directions)

    @property
    def signs(self) -> np.ndarray:
        """Return each feature's direction, or 0 where it is unknown."""
        return np.array([self.directions.get(name, 0) for name in self.names])

    @property
    def is_control(self) -> np.ndarray:
        return np.asarray(self.label == 0)

    @property
    def people(self) -> int:
        return len(np.unique(self.person))

    @property
    def values(self) -> Values:
        """Return features, covariates and pictures by name, as a classifier takes them."""
        return {**self.covariates, **self.pictures, **dict(zip(self.names, self.features.T, strict=True))}

    def only(self, places: Sequence[int] | np.ndarray) -> Examples:
        """Keep the features at these places."""
        return replace(self, names=tuple(self.names[at] for at in places), features=self.features[:, places])

    def varying(self) -> Examples:
        return self.only(np.flatnonzero(np.ptp(self.features, axis=0) > 0))

    def require_people(self, label: int, fewest: int, advice: str) -> None:
        if (people := self[self.label == label].people) < fewest:
            found = "fewer" if people else "none"  # a small count could reach a log
            raise OctdxError(
                f"This needs usable scans with label {label} from at least {fewest} people, "
                f"and there are {found}. {advice}"
            )
