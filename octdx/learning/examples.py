"""Labelled rows of features, as every step of fitting takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from octdx.errors import ConfigurationError, OctdxError
from octdx.learning.covariates import Values
from octdx.schema.scans import as_array


def person_numbers(scans: pa.Table) -> np.ndarray:
    """From 0, in the order in which people first appear."""
    return np.asarray(as_array(scans["person_id"]).dictionary_encode().indices.to_numpy())


@dataclass(frozen=True, repr=False)
class Examples:
    names: tuple[str, ...]
    features: np.ndarray  # (rows, names), none missing
    label: np.ndarray  # integers; 0 is a control
    person: np.ndarray  # integers
    covariates: Values
    pictures: Values = field(default_factory=dict)  # (rows, pixels), for a recipe that makes features of them

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        covariates, pictures = (
            {name: values[rows] for name, values in each.items()} for each in (self.covariates, self.pictures)
        )
        return Examples(self.names, self.features[rows], self.label[rows], self.person[rows], covariates, pictures)

    @property
    def is_control(self) -> np.ndarray:
        return np.asarray(self.label == 0)

    @property
    def people(self) -> int:
        return len(np.unique(self.person))

    @property
    def values(self) -> Values:
        """Features, covariates and pictures by name, as a classifier takes them."""
        return {**self.covariates, **self.pictures, **dict(zip(self.names, self.features.T, strict=True))}

    def only(self, places: Sequence[int] | np.ndarray) -> "Examples":
        """With the features at these places."""
        return replace(self, names=tuple(self.names[at] for at in places), features=self.features[:, places])

    def varying(self) -> "Examples":
        return self.only(np.flatnonzero(np.ptp(self.features, axis=0) > 0))

    def require_people(self, label: int, fewest: int, advice: str) -> None:
        if (people := self[self.label == label].people) < fewest:
            found = "fewer" if people else "none"  # a small count could reach a log
            raise OctdxError(
                f"This needs usable scans with label {label} from at least {fewest} people, "
                f"and there are {found}. {advice}"
            )

    def refuse_reversed_labels(self, directions: np.ndarray, advice: str) -> None:
        """A classifier would learn those just as well, and then flag the healthy.

        `directions` is 1 for a feature that rises with the disease, -1 for one that falls, and 0 where unknown.
        """
        sickness = (self.features / self.features.std(axis=0)) @ directions
        if directions.any() and np.corrcoef(sickness, self.label)[0, 1] < -min(0.6, 4 / np.sqrt(self.people)):
            raise ConfigurationError(
                f"The controls look worse than the cases, so the labels look reversed. {advice}: correct them, or "
                "the layout's `codes`."
            )
