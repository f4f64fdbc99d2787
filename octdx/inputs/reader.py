"""Reads any file or frame into batches of scans, under one layout."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa

from octdx.conditions import Condition
from octdx.inputs.columns.header import header_scorer
from octdx.inputs.columns.selection import ChooseColumns, Selection, select
from octdx.inputs.covariates.loading import SideFiles
from octdx.inputs.covariates.redcap import is_redcap, read_demographics
from octdx.inputs.formats import open_parser
from octdx.inputs.formats.header_row import HeaderScorer
from octdx.inputs.formats.parser import Parser, Records
from octdx.inputs.images.looking import Look, look_now
from octdx.inputs.layout import Layout
from octdx.inputs.layout.checks import check_layout
from octdx.inputs.scan_builder import ScanBuilder
from octdx.inputs.small_files import SmallFiles
from octdx.schema.scans import Scans
from octdx.storage import Location


@dataclass(frozen=True, repr=False)
class Reader:
    """Reads one condition's scans. `choose_columns` picks those that the model needs from those available."""

    condition: Condition
    layout: Layout
    choose_columns: ChooseColumns
    keep: tuple[str, ...] = ()
    carrying: bool = False  # whether the caller goes on to carry values between scans, and then checks the files
    sides: tuple[SideFiles, ...] = field(init=False)  # listed once, so that all of a run sees the same versions

    def __post_init__(self) -> None:
        check_layout(self.layout, self.condition)
        sides = (SideFiles.of(name, self.layout, self.condition, self.keep) for name in self.layout.covariates)
        object.__setattr__(self, "sides", tuple(sides))

    def open(self, file: Location, parts: range | None = None) -> AbstractContextManager[Parser]:
        return open_parser(file, self.layout, self._score_header, parts)

    @cached_property
    def _score_header(self) -> HeaderScorer:
        return header_scorer(self.condition.columns, self.layout)

    def read_file(
        self, file: Location, parts: range | None = None, look: Look = look_now, small_files: SmallFiles | None = None
    ) -> Iterator[Scans]:
        """Yield a file's scans in batches. A small file's may be left in `small_files`."""
        with self.open(file, parts) as parser:
            yield from self.read(parser, file.url, look, small_files)

    def joined_digest(self, people: pa.Array) -> str:
        """Return a digest of the side tables' rows for these people. It is empty without side tables."""
        digests = b"".join(side.table.digest(people) for side in self.sides)
        return hashlib.sha256(digests).hexdigest()[:32] if self.sides else ""

    def warnings(self) -> list[str]:
        """Warn of side tables' rows and files that were not used, which no scan's notes may show."""
        unused = [(side, side.table.rows.num_rows - side.table.rows["reason"].null_count) for side in self.sides]
        return [
            f"Side table {side.name} has {what}. `octdx check` lists what it holds."
            for side, rows in unused
            for count, what in ((rows, "rows that cannot be used"), (side.unread_files, "files that are not read"))
            if count
        ]

    def select(self, parser: Parser) -> Selection:
        """Decide which of the file's columns to read."""
        joined = {name for side in self.sides for name in side.table.columns}
        return select(parser, self.condition, self.layout, self.choose_columns, self.keep, joined, self.carrying)

    def read(
        self, parser: Parser, file: str | None, look: Look = look_now, small_files: SmallFiles | None = None
    ) -> Iterator[Scans]:
        """Yield the scans of an open file or a frame in batches. `file` is None for a frame."""
        header, known = (*parser.header, repr(parser.labels)), small_files.builders if small_files else {}
        if header not in known:
            known[header] = ScanBuilder(self.condition, self.layout, self.keep, self.sides, self.select(parser))
        builder = known[header]
        if is_redcap(parser.header):
            with self.open(Location(file)) if file else nullcontext(parser) as whole:
                builder = replace(builder, other_forms=read_demographics(whole, self.condition, self.layout))

        def scans_of(records: Records) -> Iterator[Scans]:
            if small_files and file and small_files.hold(builder, file, records):
                return iter(())
            named = pa.array([file], pa.string()).dictionary_encode()
            return builder.scans(records, named.take(np.zeros(len(records.numbers), np.int32)), look)

        # Unlike a loop, these hold nothing of one batch while the next is decoded, so its memory is reused.
        return chain.from_iterable(map(scans_of, builder.selection.column_map.batches(parser)))
