"""Fits a model: reads the training scans as scoring would, and hands the usable ones to the condition.

A large input is read on the workers, and the model learns from a sample of its people. Every scan is still checked.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from octdx.conditions import Fit, FitOptions, TrainingPlan, find_condition
from octdx.errors import ConfigurationError, suggest
from octdx.inputs.file_checks import check_files, count_rows
from octdx.inputs.files import find_inputs
from octdx.inputs.formats.parser import Parser
from octdx.inputs.layout import Layout
from octdx.inputs.reader import Reader
from octdx.learning.sample import Sample
from octdx.learning.threads import one_thread
from octdx.memory import release_memory
from octdx.models import HOLDS_ROWS, Bundle, refuse_to_overwrite
from octdx.operations.fit.reading import LargeInput, ReadPiece, Screen, read_whole
from octdx.pipeline.context import PIECE_BYTES
from octdx.pipeline.findings import warn_of_unread_files
from octdx.pipeline.observer import Observer
from octdx.pipeline.steps.plan import cut_files
from octdx.pipeline.steps.score import read_slices
from octdx.pipeline.workers import Workers
from octdx.pipeline.workers.cluster import Cluster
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
from octdx.scoring.training_sample import DRAWN_BY, MOST_SCANS, draw_sample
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
class _Checked:
    """Every scan that was read, whole or in outline, once its file has passed the checks."""

    batches: Sequence[Scans]
    file_order: FileOrder
    order: np.ndarray  # the positions of the scans to use, sorted by person, visit and eye
    rejects: pa.Table


class _Chosen(NamedTuple):
    """The whole scans to learn from."""

    batches: Sequence[Scans]
    order: np.ndarray
    sample: Sample | None


@dataclass(frozen=True, repr=False)
class Trainer:
    """Reads training scans and makes a model of them. It is made by `fitting` or `adapting`."""

    reader: Reader
    screen: Screen
    learn: Callable[[Sequence[Scans], np.ndarray], Fit]
    plan: Callable[[Sequence[Scans]], TrainingPlan]  # in place of those two, for a large input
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
        options = FitOptions(method, specificity, assume_mostly_healthy, prevalence)
        learn, plan = partial(condition.fit, options=options), partial(condition.plan_fit, options=options)
        reader = Reader(condition, layout, condition.choose_columns)
        return cls(reader, condition.screen, learn, plan, method)

    @classmethod
    def adapting(cls, original: Bundle, layout: Layout) -> Trainer:
        def plan(outlines: Sequence[Scans]) -> TrainingPlan:
            own = original.scorer.plan_adaptation(outlines)
            return own._replace(screen=partial(_screen_for, original, own.screen))

        # Another device is the point, so the original's is not held against the layout's.
        reader = reader_for(replace(original, device=None), layout, carrying=True)
        screen = partial(_screen_for, original, original.scorer.screen)
        return cls(reader, screen, original.scorer.adapt, plan, original.method, original)

    def fit_parsed(self, parser: Parser) -> Fitted:
        """Fit on a frame, in this process."""
        return self._fit([lambda reader: reader.read(parser, None)], nullcontext(Workers()), Observer())

    def fit_files(
        self, patterns: Iterable[str], model: Location, observer: Observer, exclude: Iterable[str] = ()
    ) -> Fitted:
        with explaining_store_errors():
            refuse_to_overwrite(model)
            inputs = find_inputs(patterns, exclude, (), self.reader.condition.images, self.reader.layout.side_inputs)
            pieces = [partial(read_slices, slices=each) for each in cut_files(inputs.files, PIECE_BYTES)]
            fitted = self._fit(pieces, Cluster(), observer)
            observer.step("save", partial(fitted.bundle.save, model, _as_csv(fitted.set_aside, inputs.files)))
        warnings = [*fitted.warnings, *self.reader.warnings(), *warn_of_unread_files(inputs.unread_files)]
        if fitted.bundle.scorer.holds_training_rows:
            warnings.append(f"This model {HOLDS_ROWS}.")
        return replace(fitted, warnings=warnings)

    def _fit(self, pieces: Sequence[ReadPiece], cluster: AbstractContextManager[Workers], observer: Observer) -> Fitted:
        most = MOST_SCANS["everyone"] if self.reader.condition.learns_from_sample else math.inf
        batches = observer.step("read", partial(read_whole, self.reader, pieces, most, observer))
        if batches is not None:
            return observer.step("fit", partial(self._fit_whole, batches))
        with cluster as workers:
            large = observer.step("outline", partial(LargeInput, self.reader, pieces, workers, observer))
            plan = self.plan(large.outlines)
            observer.step("screen", partial(large.screen, plan.screen))
            checked = self._check(large.outlines)
            chosen = observer.step("sample", partial(_take_sample, large, plan, checked.order))
        return observer.step("fit", partial(self._learn, checked, chosen, lambda: plan.learn(*chosen)))

    def _fit_whole(self, batches: Sequence[Scans]) -> Fitted:
        if batches := carry_across(batches):
            self.screen(batches)
        checked = self._check(batches)
        return self._learn(checked, _Chosen(batches, checked.order, None), partial(self.learn, batches, checked.order))

    def _check(self, batches: Sequence[Scans]) -> _Checked:
        """Refuse the files that a run would, and choose the scans to use."""
        narrow = [narrow_rows(scans) for scans in batches]
        check_files(counts := count_rows(*narrow), self.reader.condition)
        rows = pa.concat_tables(narrow)
        file_order = FileOrder.of_rows(rows, self.reader.layout)
        order, rejects = choose_scans(reconcile_files(rows, file_order))
        check_conflicts(rejects, counts)
        return _Checked(batches, file_order, order, rejects)

    def _learn(self, checked: _Checked, chosen: _Chosen, learn: Callable[[], Fit]) -> Fitted:
        condition, layout, original = self.reader.condition, self.reader.layout, self.original
        batches, order, sample = chosen
        release_memory()
        with one_thread():
            fit = learn()
        release_memory()
        scorer = fit.scorer
        # Only now is it known which covariates the model needs, and so whether it could score these files.
        narrow = [narrow_rows(needing(scorer.covariates, layout, scans)) for scans in checked.batches]
        rows_read = check_files(count_rows(*narrow), condition)
        identities = pa.concat_tables(scans.table.select(IDENTITY) for scans in batches)
        set_aside = identities.take(order[:0] if fit.set_aside is None else order[fit.set_aside])
        simulated = any(pc.any(rows["simulated"]).as_py() for rows in narrow)
        device = layout.device or (original.device if original else None)
        origin = original.model_id if original else None
        method = scorer.method or self.method
        bundle = Bundle(condition.scored_by(scorer), scorer, method, device, simulated, layout.min_quality, origin)
        with one_thread():
            measured = with_fit_scores(pa.concat_tables(measure_scans(bundle, each) for each in batches), order, fit)
            measured = checked.file_order.reject_corrected(measured)
            scans, results = measured.take(choose_scans(measured)[0]), decide_people(bundle, measured).results
            fit = with_ageing(fit, bundle, scans, original, sample)
            bundle = replace(bundle, scorer=remember_training(condition, fit, scans, results, set_aside, sample))
        return Fitted(bundle, rows_read, checked.rejects, set_aside, fit.warnings)


def _screen_for(original: Bundle, screen: Screen, batches: Sequence[Scans]) -> None:
    for scans in batches:
        measure_scans(original, scans)  # rejects what the model cannot score
    screen(batches)


def _take_sample(large: LargeInput, plan: TrainingPlan, order: np.ndarray) -> _Chosen:
    usable = pa.concat_tables(scans.table.select(DRAWN_BY) for scans in large.outlines).take(order)
    is_rare = np.concatenate(list(map(plan.is_rare, large.outlines)))
    sample, is_drawn = draw_sample(usable, is_rare[order])
    wanted = np.zeros(len(is_rare), bool)
    wanted[order[is_drawn]] = True
    return _Chosen(large.take(wanted), np.flatnonzero(wanted).searchsorted(order[is_drawn]), sample)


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
