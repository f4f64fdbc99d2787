"""Fits a model: reads the training scans as scoring would, and hands the usable ones to the condition."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from octdx.conditions import find_condition
from octdx.errors import ConfigurationError, suggest
from octdx.inputs.files import find_inputs
from octdx.inputs.formats import open_source
from octdx.inputs.layout import Layout
from octdx.inputs.reader import Reader
from octdx.models import Bundle, refuse_to_overwrite
from octdx.pipeline.checks import check_files, tally
from octdx.pipeline.observer import Observer
from octdx.pipeline.rows import narrow_rows, settle_visits
from octdx.pipeline.summary import warn_of_other_formats
from octdx.schema.scans import Scans
from octdx.storage import Location, StoredFile, explaining_store_errors


@dataclass(frozen=True, repr=False)
class Fitted:
    bundle: Bundle
    rows_read: int
    rejects: pa.Table
    warnings: Sequence[str] = ()


class Trainer:
    def __init__(self, condition: str, method: str | None, specificity: float, layout: Layout) -> None:
        self.condition, self.specificity = find_condition(condition), specificity
        self.method = method or self.condition.methods[0]
        if self.method not in self.condition.methods:
            raise ConfigurationError(f"There is no method {method!r}. {suggest(self.method, self.condition.methods)}")
        if not 0.5 <= specificity < 1:
            raise ConfigurationError(f"Specificity is a share from 0.5 up to 1, such as 0.95, and not {specificity:g}.")
        self.reader = Reader(self.condition, layout, self.condition.choose_columns)

    def fit(self, batches: Sequence[Scans]) -> Fitted:
        if batches:
            self.condition.screen(batches)
        narrow = [narrow_rows(scans) for scans in batches]
        rows_read = check_files((each for rows in narrow for each in tally(rows)), self.condition)
        rows = pa.concat_tables(narrow)
        order, rejects = settle_visits(rows)
        # On one thread sums keep their order, so the same data gives the same model on any number of cores.
        with threadpool_limits(1):
            scorer = self.condition.fit(batches, order, self.method, self.specificity)
        simulated = bool(pc.any(rows["simulated"]).as_py())
        return Fitted(
            Bundle(self.condition, scorer, self.method, self.reader.layout.device, simulated),
            rows_read,
            rejects,
        )

    def fit_files(self, patterns: Iterable[str], model: Location, observer: Observer) -> Fitted:
        with explaining_store_errors():
            refuse_to_overwrite(model)
            inputs = find_inputs(patterns)
            batches = observer.step("read", partial(self._read, inputs.files, observer))
            fitted = observer.step("fit", partial(self.fit, batches))
            observer.step("save", partial(fitted.bundle.save, model))
        return replace(fitted, warnings=warn_of_other_formats(inputs.passed_over))

    def _read(self, files: Sequence[StoredFile], observer: Observer) -> list[Scans]:
        batches: list[Scans] = []
        for done, file in enumerate(files, start=1):
            with open_source(file.location, self.reader.layout.encoding) as source:
                batches += self.reader.read(source, file.location.url)
            observer.progress(done, len(files))
        return batches
