"""Reads the input as fitting or scoring would, for `octdx check`. It goes on past errors, and writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition
from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.columns.column_map import map_columns
from octdx.inputs.columns.header import header_scorer
from octdx.inputs.covariates.loading import SideFiles
from octdx.inputs.file_checks import check_files, count_rows
from octdx.inputs.files import InputFiles, find_inputs
from octdx.inputs.formats import open_parser
from octdx.inputs.formats.parser import Parser
from octdx.inputs.layout import TableLayout
from octdx.inputs.reader import Reader
from octdx.learning.covariates import Covariates, values_in
from octdx.models import Bundle
from octdx.operations.check.advice import Advice, Draft, advise
from octdx.operations.check.drafts import draft_layout
from octdx.operations.check.names import looks_like_record
from octdx.operations.check.survey import Survey
from octdx.pipeline.findings import warn_of_unread_files
from octdx.pipeline.observer import Observer
from octdx.schema.columns import EYE, SEX, is_measurement
from octdx.schema.scans import Scans
from octdx.scoring.carrying import carry_across, needing
from octdx.scoring.conflicts import check_conflicts
from octdx.scoring.contradictions import reconcile_files
from octdx.scoring.corrections import FileOrder
from octdx.scoring.measuring import measure_scans, narrow_rows
from octdx.scoring.visits import choose_scans
from octdx.storage import Location, explaining_store_errors

_ROWS_NAMED = 5


class RejectedRows(NamedTuple):
    """The rows that have one reason and detail."""

    reason: str
    detail: str
    rows: int
    file: str  # the first that has such rows
    first_rows: list[int]


class JoinSummary(NamedTuple):
    """What one side table holds, and how many scans it matches."""

    name: str
    columns: list[str]
    rows: int
    rejected: list[RejectedRows]
    matched: int  # scans


@dataclass(repr=False)
class Inspection:
    """All that `octdx check` found."""

    surveys: dict[tuple[str, ...], Survey] = field(default_factory=dict)  # by header
    side_surveys: dict[str, Survey] = field(default_factory=dict)  # of each table's first file
    scans: int = 0
    rejected: list[RejectedRows] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)  # the reader's
    joins: list[JoinSummary] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: list[OctdxError] = field(default_factory=list)  # each would stop `fit` and `score`
    draft: str | None = None  # a layout, if the given one is not enough

    @property
    def exit_status(self) -> int:
        return max((problem.exit_status for problem in self.problems), default=0)


class Inspector:
    """Inspects input with a reader. If a `bundle` is given, `reader` must be that model's."""

    def __init__(self, reader: Reader, bundle: Bundle | None = None) -> None:
        self._reader, self._bundle, self._found = reader, bundle, Inspection()
        self._advice: dict[str | None, list[Advice]] = defaultdict(list)
        self._loaded: list[SideFiles] = []

    def inspect(self, patterns: Iterable[str], observer: Observer, exclude: Iterable[str] = ()) -> Inspection:
        reader = self._reader
        with explaining_store_errors():
            inputs = find_inputs(patterns, exclude, (), reader.condition.images, reader.layout.side_inputs)
        return self.conclude(carry_across(self.read(inputs, observer)))

    def read(self, inputs: InputFiles, observer: Observer) -> list[Scans]:
        """Survey the files, and give their scans without the measurements."""
        reader, found = self._reader, self._found
        found.warnings += warn_of_unread_files(inputs.unread_files + sum(side.unread_files for side in reader.sides))
        self._loaded = [side for side in reader.sides if self._loads(side)]
        files = inputs.files
        if len(self._loaded) < len(reader.sides):
            files = files[:1]  # each would fail for the same reason
        batches: list[Scans] = []
        for done, file in enumerate(files, start=1):
            with self._noting_problems():
                batches += self._read(file.location)
            observer.progress(done, len(files))
        return batches

    def conclude(self, batches: list[Scans]) -> Inspection:
        """Check the scans that were read, once values have been carried between them."""
        reader, found = self._reader, self._found
        narrow = self._complete(batches)
        counts = count_rows(*narrow)
        if narrow or not found.problems:
            with self._noting_problems():
                check_files(counts, reader.condition)
        if narrow:
            scans = pa.concat_tables(narrow)
            with self._noting_problems():
                scans = reconcile_files(scans, FileOrder.of_rows(scans, reader.layout))
            found.rejected = _grouped(rejects := choose_scans(scans).rejects)
            with self._noting_problems():
                check_conflicts(rejects, counts)
        for side in self._loaded:
            rows, matched = side.table.rows, found.scans - found.notes.pop(f"{side.name}_unmatched", 0)
            rejected = _grouped(rows.filter(rows["reason"].is_valid()))
            found.joins.append(JoinSummary(side.name, list(side.table.columns), rows.num_rows, rejected, matched))
        found.draft = draft_layout(reader.layout, self._advice) if any(self._advice.values()) else None
        return found

    def _loads(self, side: SideFiles) -> bool:
        """Survey a side table, and return whether it can be loaded."""
        for file in side.files[:1]:
            self._advise(side.name, file.location, side.layout)
            self._survey_side(side, file.location)
        with self._noting_problems():
            return side.table is not None
        return False

    def _survey_side(self, side: SideFiles, file: Location) -> None:
        score_header = header_scorer(side.condition.columns, side.layout)
        with suppress(OctdxError), open_parser(file, side.layout, score_header) as parser:
            if _lacks_header(parser, side.condition, side.layout):
                return
            survey = Survey(parser.header, [file.url])
            survey.record_origins(side.map_columns_in(parser), self._reader, None)
            self._found.side_surveys[side.name] = survey

    def _read(self, file: Location) -> list[Scans]:
        reader = self._reader
        with self._advising_on_failure(file), reader.open(file) as parser:
            if _lacks_header(parser, reader.condition, reader.layout):
                reader.select(parser)  # which refuses it, and quotes nothing
            survey = self._found.surveys.setdefault(tuple(parser.header), Survey(parser.header))
            survey.files.append(file.url)
            if len(survey.files) == 1:
                self._advise(None, file, reader.layout)
                # In case the file is refused, when there is no selection.
                survey.record_origins(map_columns(parser, reader.condition, reader.layout, ()), reader, None)
                selection = reader.select(parser)
                survey.origins.clear()
                survey.record_origins(selection.column_map, reader, selection)
            return [self._screen(scans, survey) for scans in reader.read(parser, file.url)]

    def _screen(self, scans: Scans, survey: Survey) -> Scans:
        """Reject what cannot be used, and let go of the measurements."""
        condition = self._reader.condition
        survey.add(scans, condition.series.name if condition.series else None)
        if self._bundle:
            measure_scans(self._bundle, scans)
        else:
            condition.screen([scans])
        measured = [each.name for each in condition.columns if is_measurement(each)]
        return replace(scans, table=scans.table.drop_columns(measured), series=None, images={})

    def _complete(self, batches: list[Scans]) -> list[pa.Table]:
        """Count the scans and their notes, and give their rows for the file checks."""
        covariates = [] if self._bundle else _likely_covariates(self._reader.condition, batches)
        for scans in batches:
            self._found.scans += len(scans)
            self._found.notes += Counter({code: int(rows.sum()) for code, rows in scans.notes.items()})
        return [narrow_rows(needing(covariates, self._reader.layout, scans)) for scans in batches]

    def _advise(self, table: str | None, file: Location, layout: TableLayout) -> None:
        """Draft for the file with one header row and with two, and keep the draft that finds more columns."""
        options = [layout, *([layout.model_copy(update={"header_rows": 2})] if layout.header_rows == 1 else [])]
        drafts = [_draft(file, self._reader.condition, each) for each in options]
        best = max(drafts, key=lambda draft: draft.columns_found)
        if best is not drafts[0]:
            self._advice[table].append(Advice("header_rows", 2, "two rows name the columns"))
        self._advice[table] += best.advice

    @contextmanager
    def _advising_on_failure(self, file: Location) -> Iterator[None]:
        """Draft for the first file even if its header cannot be found, which a second header row may explain."""
        try:
            yield
        except ConfigurationError:
            if not self._found.surveys and not self._found.problems:
                self._advise(None, file, self._reader.layout)
            raise

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        """Record an error in the block, once, and go on."""
        try:
            yield
        except OctdxError as error:
            if str(error) not in map(str, self._found.problems):
                self._found.problems.append(error)


def _likely_covariates(condition: Condition, batches: Sequence[Scans]) -> list[str]:
    """Name the covariates that a model would need if it were fitted on these scans."""
    names = list(condition.covariate_names)
    usable = [scans.table.select(names).filter(scans.rejections.usable) for scans in batches if names]
    if not sum(map(len, usable)):
        return []
    return list(Covariates.of(values_in(pa.concat_tables(usable), names)).ranges)


def _draft(file: Location, condition: Condition, layout: TableLayout) -> Draft:
    # Reading the file itself reports what goes wrong here.
    with suppress(OctdxError), open_parser(file, layout, header_scorer(condition.columns, layout)) as parser:
        has_joined_record = any(map(looks_like_record, parser.header_rows[1:]))
        if not has_joined_record and not _lacks_header(parser, condition, layout):
            return advise(parser, condition, layout)
    return Draft([], -1)


def _lacks_header(parser: Parser, condition: Condition, layout: TableLayout) -> bool:
    """Return whether the row that was taken for the header is somebody's values, which must not be shown."""
    score = header_scorer(condition.columns, layout)(parser.header)
    has_traits = all(any(column.value_of(name.strip()) for name in parser.header) for column in (EYE, SEX))
    return score == 0 and (has_traits or any(map(looks_like_record, parser.header_rows)))


def _grouped(rejects: pa.Table) -> list[RejectedRows]:
    groups = []
    for cause in rejects.group_by(["reason", "detail"]).aggregate([]).to_pylist() if rejects.num_rows else ():
        own = rejects.filter(pc.equal(rejects["detail"], cause["detail"]))
        files = own["source_file"].cast(pa.string())
        file = pc.min(files).as_py()
        rows = pc.unique(own["source_row"].filter(pc.equal(files, file))).sort()
        groups.append(
            RejectedRows(cause["reason"], cause["detail"], own.num_rows, file, rows[:_ROWS_NAMED].to_pylist())
        )
    return sorted(groups, key=lambda group: (-group.rows, group.detail))
