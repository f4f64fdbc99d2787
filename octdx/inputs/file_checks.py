"""Judges the input's files by their row counts: a file of 20 or more scans alone, and smaller ones by site."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.conditions import Condition
from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.marks import ABSENT, BLANK, IF_LACKING, REPEATED, UNREAD
from octdx.inputs.refusals import (
    FEWEST_ROWS_TO_JUDGE,
    Counts,
    find_gaps,
    find_implausible,
    find_invalid,
    find_merged_repeats,
    find_uncarried,
    find_unclear,
    find_unmatched,
)
from octdx.schema.columns import EXAM_DATE, SCAN_DIAMETER
from octdx.schema.rows import MARKS, REJECTION, SCAN_HASH, to_frame
from octdx.schema.scans import add_note
from octdx.schema.visit_order import TIMES

type FileName = str | None  # None for a frame
type Refusals = dict[FileName, OctdxError]

_EXAM = ["person_id", "eye", *TIMES]
COMPARED = [*_EXAM, SCAN_HASH, "reason"]  # the columns that `find_repeats` needs


class RowCount(NamedTuple):
    """The number of a file's rows that have one rejection, site and set of marks. `reason` is None for usable rows."""

    file: FileName
    reason: str | None
    detail: str | None
    rows: int
    marks: str | None = None  # the reader's, joined by `;`. None for rows that were not judged
    site: str | None = None

    @property
    def has_unread_column(self) -> bool:
        return any(mark.startswith(f"{UNREAD} ") for mark in (self.marks or "").split(";"))


def count_rows(*batches: pa.Table) -> list[RowCount]:
    """Count measured scans by file, rejection, marks and site."""
    if not batches:
        return []
    keys = ["source_file", *REJECTION.names, MARKS.name, "site"]
    rows = pa.concat_tables(batch.select(keys) for batch in batches).unify_dictionaries()  # each batch has its own
    counts = _counted(rows)
    if any(count.has_unread_column for count in counts):
        repeats = find_repeats(pa.concat_tables(batch.select(COMPARED) for batch in batches))
        marks = add_note(rows[MARKS.name], repeats, REPEATED)
        return _counted(rows.set_column(keys.index(MARKS.name), MARKS.name, marks))
    return counts


def _counted(rows: pa.Table) -> list[RowCount]:
    return [
        RowCount(row["source_file"], row["reason"], row["detail"], row["count_all"], row[MARKS.name] or "", row["site"])
        for row in rows.group_by(rows.column_names, use_threads=False).aggregate([([], "count_all")]).to_pylist()
    ]


def find_repeats(rows: pa.Table) -> np.ndarray:
    """Mark the usable scans whose exam has another one, which is no mere copy."""
    is_usable = pl.col("reason").is_null()
    has_others = pl.col(SCAN_HASH).n_unique().over(*_EXAM, is_usable.alias("usable")) > 1
    return to_frame(rows, COMPARED).select(is_usable & has_others).to_series().to_numpy()


def check_files(counts: Iterable[RowCount], condition: Condition) -> int:
    """Refuse input without rows, or with a file that is mostly invalid or implausible. Return the rows read."""
    checks = FileChecks(condition, list(counts))
    checks.check_side_tables()
    refusals = checks.find_refusals()
    checks.check_whole_input(apart_from=refusals if len(refusals) < len(checks.files) else ())
    for error in refusals.values():
        raise error
    return sum(own.rows for own in checks.files.values())


@dataclass(repr=False)
class FileChecks:
    """Judges a cohort's files. Where there is a current run, it matters what that made of each."""

    condition: Condition
    counts: list[RowCount]
    sources: Mapping[FileName, str] = field(default_factory=dict)  # by file, if there are several
    published: Collection[FileName] = ()
    refused_before: Collection[FileName] = ()
    repeats: Mapping[FileName, int] | None = None  # each file's repeated scans, if more files were compared
    files: dict[FileName, Counts] = field(init=False)

    def __post_init__(self) -> None:
        self._sites: dict[FileName, dict[str | None, Counts]] = defaultdict(lambda: defaultdict(Counts))
        for each in self.counts:
            _add(self._sites[each.file][each.site], each)
        self.files = {file: Counts.joining(sites.values()) for file, sites in self._sites.items()}
        for file, counts in self.files.items() if self.repeats is not None else ():
            counts.marks[REPEATED] = (self.repeats or {}).get(file, 0)

    def find_refusals(self) -> Refusals:
        """Give each refused file's error. A file keeps the first that is found."""
        refusals: Refusals = {}
        for rule in (self._alone(), self._small_files(refusals), self._small_shares(refusals), self._lacking(refusals)):
            for file, error in rule:
                refusals.setdefault(file, type(error)(str(error), file))
        return refusals

    def check_side_tables(self) -> None:
        """Raise if a side table matches nothing in its source. That explains the gaps that it leaves in each file."""
        for files in self._by_source(apart_from=()):
            if error := find_unmatched(Counts.joining(files.values())):
                raise error

    def check_whole_input(self, apart_from: Collection[FileName] = ()) -> None:
        """Raise what is no single file's fault, but a whole source's."""
        if not self.files:
            raise OctdxError("The input has no rows. Check that the export ran.")
        for files in self._by_source(apart_from):
            if error := find_gaps(Counts.joining(files.values()), "the input"):
                raise error

    def _by_source(self, apart_from: Collection[FileName]) -> list[dict[FileName, Counts]]:
        sources: dict[str | None, dict[FileName, Counts]] = defaultdict(dict)
        for file, own in self.files.items():
            if file not in apart_from:
                sources[self.sources.get(file)][file] = own
        return list(sources.values())

    def _alone(self) -> Iterator[tuple[FileName, OctdxError]]:
        for file, own in self.files.items():
            error = find_unclear(own.causes) or find_uncarried(own)
            if not error and own.rows >= FEWEST_ROWS_TO_JUDGE:
                error = self._find_fault(own, "a file" if file else "the input")
                for site, share in self._sites[file].items():
                    error = error or find_implausible(share, self.condition, _describe("a file's scans", site))
            if error:
                yield file, error

    def _small_files(self, refused: Refusals) -> Iterator[tuple[FileName, OctdxError]]:
        for files in self._by_source(refused):
            by_site: dict[str | None, dict[FileName, Counts]] = defaultdict(dict)
            for file, own in files.items():
                if own.rows < FEWEST_ROWS_TO_JUDGE:
                    by_site[_main_site(self._sites[file])][file] = own
            for site, small in by_site.items():
                yield from self._together(small, _describe("the small files", site), are_whole_files=True)

    def _small_shares(self, refused: Refusals) -> Iterator[tuple[FileName, OctdxError]]:
        """Judge together the few scans that one site has in each of several larger files."""
        for files in self._by_source(refused):
            by_site: dict[str, dict[FileName, Counts]] = defaultdict(dict)
            for file, own in files.items():
                for site, share in self._sites[file].items():
                    if site and share.rows < FEWEST_ROWS_TO_JUDGE <= own.rows:
                        by_site[site][file] = share
            for site, shares in by_site.items():
                yield from self._together(shares, _describe("several files' scans", site), are_whole_files=False)

    def _together(
        self, files: Mapping[FileName, Counts], where: str, are_whole_files: bool
    ) -> Iterator[tuple[FileName, OctdxError]]:
        """Judge the published, the refused and the new files apart, so that many sound ones hide no bad delivery."""

        def fault(names: list[FileName], fewest: int = FEWEST_ROWS_TO_JUDGE) -> OctdxError | None:
            counts = Counts.joining(files[name] for name in names)
            if are_whole_files:
                return self._find_fault(counts, where, fewest)
            return find_implausible(counts, self.condition, where, fewest)

        published = [name for name in files if name in self.published]
        suspect = [name for name in files if name in self.refused_before]
        new = [name for name in files if name not in self.published and name not in self.refused_before]
        # A few new files are refused if they look wrong, and are so in the company of the earlier ones.
        of_new = fault(new) or (fault(new, fewest=1) and (fault([*new, *suspect]) or fault([*new, *published])))
        for names, error in ((new, of_new), (suspect, fault(suspect, fewest=1)), (published, fault(published))):
            if error:
                invalid = [name for name in names if self._find_invalid(files[name], fewest=1)]
                is_of_invalid = are_whole_files and self._find_invalid(Counts.joining(files[n] for n in names), 1)
                yield from ((name, error) for name in (invalid if is_of_invalid else names))

    def _find_fault(self, counts: Counts, where: str, fewest: int = FEWEST_ROWS_TO_JUDGE) -> OctdxError | None:
        return (
            self._find_invalid(counts, fewest)
            or find_gaps(counts, where, fewest)
            or find_merged_repeats(counts, where)
            or find_implausible(counts, self.condition, where, fewest)
        )

    def _find_invalid(self, counts: Counts, fewest: int) -> OctdxError | None:
        return find_invalid(counts.causes, self.condition.routine_reasons, fewest)

    def _lacking(self, refused: Refusals) -> Iterator[tuple[FileName, OctdxError]]:
        """Compare dates across the cohort, and diameters within a source, since not every device exports them."""
        sources = self._by_source(refused)
        yield from self._lacking_among({file: own for files in sources for file, own in files.items()}, EXAM_DATE.name)
        for files in sources:
            yield from self._lacking_among(files, SCAN_DIAMETER)

    def _lacking_among(self, files: Mapping[FileName, Counts], name: str) -> Iterator[tuple[FileName, OctdxError]]:
        """Refuse the files that lack what others have, or the newcomers that have what the published ones lack."""
        absent, blank = f"{ABSENT} {name}", f"{BLANK} {name}"
        having = [file for file, own in files.items() if own.marks[absent] + own.marks[blank] < own.usable]
        lacking = [
            file
            for file, own in files.items()
            if own.marks[absent] or own.marks[blank] == own.usable >= FEWEST_ROWS_TO_JUDGE
        ]
        harm = (
            f'so {IF_LACKING[name]}. If its column has another name, add to the layout: columns = {{ {name} = "its '
            f'name" }}. If that is meant, add: may_be_empty = ["{name}"]'
        )
        if any(file in self.published for file in lacking) and not any(file in self.published for file in having):
            error = ConfigurationError(f"A new file has {name}, but a published one has not, {harm}")
            yield from ((file, error) for file in having)
        elif having:
            error = ConfigurationError(f"A file has no {name}, though others have, {harm}")
            yield from ((file, error) for file in lacking)


def _main_site(sites: Mapping[str | None, Counts]) -> str | None:
    return max(sorted(filter(None, sites)), key=lambda site: sites[site].rows, default=None)


def _add(counts: Counts, each: RowCount) -> None:
    counts.causes[each.reason, each.detail] += each.rows
    if each.marks is None:
        return
    marks: Counter[str] = counts.rejected_marks if each.reason else counts.marks
    marks.update(dict.fromkeys(each.marks.split(";"), each.rows))
    if each.reason:
        counts.rejected += each.rows
    else:
        counts.usable += each.rows


def _describe(scans: str, site: str | None) -> str:
    return f"{scans} from site {site}" if site else scans
