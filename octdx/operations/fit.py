"""Fits a model: reads the training scans as scoring would, and hands the usable ones to the condition."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from threadpoolctl import threadpool_limits

from octdx.conditions import Fit, FitOptions, find_condition
from octdx.errors import ConfigurationError, suggest
from octdx.inputs.file_checks import check_files, count_rows
from octdx.inputs.files import find_inputs
from octdx.inputs.layout import Layout
from octdx.inputs.reader import Reader
from octdx.models import HOLDS_ROWS, Bundle, refuse_to_overwrite
from octdx.pipeline.findings import warn_of_unread_files
from octdx.pipeline.observer import Observer
from octdx.schema.scans import Scans
from octdx.scoring.carrying import carry_across, needing
from octdx.scoring.conflicts import check_conflicts
from octdx.scoring.contradictions import reconcile_files
from octdx.scoring.corrections import FileOrder
from octdx.scoring.deciding import decide_people
from octdx.scoring.following import with_ageing
from octdx.scoring.measuring import IDENTITY, measure_scans, narrow_rows, reader_for
from octdx.scoring.out_of_fold import with_fit_scores
from octdx.scoring.training import remember_training
from octdx.scoring.visits import choose_scans
from octdx.storage import Location, StoredFile, explaining_store_errors


@dataclass(frozen=True, repr=False)
class Fitted:
    bundle: Bundle
    rows_read: int
    rejects: pa.Table
    set_aside: pa.Table  # the controls that are plainly not healthy
    warnings: Sequence[str] = ()


@dataclass(frozen=True, repr=False)
class Trainer:
    """Reads training scans and makes a model of them. It is made by `fitting` or `adapting`."""

    reader: Reader
    screen: Callable[[Sequence[Scans]], None]
    learn: Callable[[Sequence[Scans], np.ndarray], Fit]
    method: str
    original: Bundle | None = None

    @classmethod
    def fitting(
        cls,
        name: str,
        layout: Layout,
        method: str | None = None,
        specificity: float = 0.95,
        assume_mostly_healthy: bool = False,
        prevalence: float | None = None,
        features: Sequence[str] = (),
        form: str | None = None,
    ) -> Trainer:
        condition = find_condition(name).offering([features] if isinstance(features, str) else features)
        prevalence = condition.prevalence if prevalence is None else prevalence
        if assume_mostly_healthy and not condition.finds_controls:
            raise ConfigurationError(f"A {name} model needs labels, so leave out --assume-mostly-healthy.")
        method = condition.methods[0] if method is None else method
        if method not in condition.methods:
            raise ConfigurationError(f"There is no method {method!r}. {suggest(method, condition.methods)}")
        if not 0.5 <= specificity < 1:
            raise ConfigurationError(f"Specificity is a share from 0.5 up to 1, such as 0.95, and not {specificity:g}.")
        if not 0 < prevalence < 1:
            raise ConfigurationError(f"Prevalence is a share between 0 and 1, such as 0.03, and not {prevalence:g}.")
        condition = (condition if form is None else condition.in_form(form)).using(method)
        learn = partial(condition.fit, options=FitOptions(method, specificity, assume_mostly_healthy, prevalence))
        reader = Reader(condition, layout, condition.choose_columns)
        return cls(reader, condition.screen, learn, method)

    @classmethod
    def adapting(cls, original: Bundle, layout: Layout) -> Trainer:
        def screen(batches: Sequence[Scans]) -> None:
            for scans in batches:
                measure_scans(original, scans)  # rejects what the model cannot score
            original.scorer.screen(batches)

        # Another device is the point, so the original's is not held against the layout's.
        reader = reader_for(replace(original, device=None), layout, carrying=True)
        return cls(reader, screen, original.scorer.adapt, original.method, original)

    def fit(self, batches: Sequence[Scans]) -> Fitted:
        condition, original = self.reader.condition, self.original
        if batches := carry_across(batches):
            self.screen(batches)
        narrow = [narrow_rows(scans) for scans in batches]
        rows_read = check_files(counts := count_rows(*narrow), condition)
        rows = pa.concat_tables(narrow)
        file_order = FileOrder.of_rows(rows, self.reader.layout)
        order, rejects = choose_scans(reconcile_files(rows, file_order))
        check_conflicts(rejects, counts)
        # On one thread sums keep their order, so the same data gives the same model on any number of cores.
        with threadpool_limits(1):
            fit = self.learn(batches, order)
        scorer = fit.scorer
        # Only now is it known which covariates the model needs, and so whether it could score these files.
        marked = (needing(scorer.covariates, self.reader.layout, scans) for scans in batches)
        check_files(count_rows(*map(narrow_rows, marked)), condition)
        set_aside = rows.select(IDENTITY).take(order[:0] if fit.set_aside is None else order[fit.set_aside])
        simulated = bool(pc.any(rows["simulated"]).as_py())
        layout = self.reader.layout
        device = layout.device or (original.device if original else None)
        origin = original.model_id if original else None
        method = scorer.method or self.method
        bundle = Bundle(condition.scored_by(scorer), scorer, method, device, simulated, layout.min_quality, origin)
        with threadpool_limits(1):
            measured = with_fit_scores(pa.concat_tables(measure_scans(bundle, each) for each in batches), order, fit)
            measured = file_order.reject_corrected(measured)
            scans, results = measured.take(choose_scans(measured)[0]), decide_people(bundle, measured).results
            fit = with_ageing(fit, bundle, scans, original)
            bundle = replace(bundle, scorer=remember_training(condition, fit, scans, results, set_aside))
        return Fitted(bundle, rows_read, rejects, set_aside, fit.warnings)

    def fit_files(
        self, patterns: Iterable[str], model: Location, observer: Observer, exclude: Iterable[str] = ()
    ) -> Fitted:
        with explaining_store_errors():
            refuse_to_overwrite(model)
            inputs = find_inputs(patterns, exclude, (), self.reader.condition.images, self.reader.layout.side_inputs)
            batches = observer.step("read", partial(self._read, inputs.files, observer))
            fitted = observer.step("fit", partial(self.fit, batches))
            observer.step("save", partial(fitted.bundle.save, model, _as_csv(fitted.set_aside, inputs.files)))
        warnings = [*fitted.warnings, *self.reader.warnings(), *warn_of_unread_files(inputs.unread_files)]
        if fitted.bundle.scorer.holds_training_rows:
            warnings.append(f"This model {HOLDS_ROWS}.")
        return replace(fitted, warnings=warnings)

    def _read(self, files: Sequence[StoredFile], observer: Observer) -> list[Scans]:
        batches: list[Scans] = []
        for done, file in enumerate(files, start=1):
            batches += self.reader.read_file(file.location)
            observer.progress(done, len(files))
        return batches


def _as_csv(set_aside: pa.Table, files: Sequence[StoredFile]) -> bytes | None:
    """List the scans by row and by their file's place in alphabetical order.

    No withdrawal reaches a model's folder, so it holds neither ids nor the names of files, which may be people's.
    """
    if not set_aside.num_rows:
        return None
    names = pa.array(sorted(file.location.url for file in files))
    numbers = pc.add(pc.index_in(set_aside["source_file"].cast(pa.string()), names), 1)
    listed = set_aside.select(["source_row", "eye"]).add_column(0, "file_number", numbers)
    pyarrow.csv.write_csv(listed, text := pa.BufferOutputStream())
    return bytes(text.getvalue())
