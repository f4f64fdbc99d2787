"""Loads a cohort's sources: for each, its model and a reader of its files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.reader import Reader
from octdx.models import Bundle, load_bundle
from octdx.programme import Cohort, SourceSettings
from octdx.schema.fields import SOURCE
from octdx.schema.tables import MODEL_ID
from octdx.scoring.measuring import reader_for
from octdx.storage import Location, concurrently


@dataclass(frozen=True, repr=False)
class LoadedSource:
    """Some of a cohort's files, which are read with one layout and scored with one model."""

    name: str
    settings: SourceSettings
    bundle: Bundle
    reader: Reader

    def add_origin(self, rows: pa.Table) -> pa.Table:
        """Say in each row which source and model it is from."""
        first = np.zeros(len(rows), np.int8)
        for name, value in ((SOURCE.name, self.name), (MODEL_ID.name, self.bundle.model_id)):
            rows = rows.append_column(name, pa.DictionaryArray.from_arrays(first, [value]))
        return rows


def load_models(cohort: Cohort) -> dict[str, Bundle]:
    """Load each model that a source uses, by its place."""
    places = list(dict.fromkeys(source.model for source in cohort.all_sources("").values()))
    bundles = concurrently(lambda place: load_bundle(Location.of(place)), places)
    if len(conditions := sorted({bundle.condition.name for bundle in bundles})) > 1:
        raise ConfigurationError(
            f"The sources have models for {' and '.join(conditions)}. Make a cohort for each condition."
        )
    return dict(zip(places, bundles, strict=True))


def load_sources(
    name: str, cohort: Cohort, models: Mapping[str, Bundle], keep: Sequence[str]
) -> dict[str, LoadedSource]:
    """Make a reader for each source of the cohort with this name."""
    sources = cohort.all_sources(name)

    def load(own: str) -> LoadedSource:
        settings, bundle = sources[own], models[sources[own].model]
        with naming_source(own, len(sources)):
            return LoadedSource(own, settings, bundle, reader_for(bundle, settings.layout, keep, carrying=True))

    return dict(zip(sources, concurrently(load, list(sources)), strict=True))


@contextmanager
def naming_source(name: str, sources: int) -> Iterator[None]:
    """Say which source an error is about, if the cohort has several."""
    try:
        yield
    except OctdxError as error:
        if sources == 1:
            raise
        raise type(error)(f"Source {name}: {error}", error.file) from None
