"""A run's manifest.json: what the run holds, and what a later run needs to know. It holds no id or file name."""

import hashlib
import json
from datetime import date, datetime
from typing import Any, NamedTuple, TypedDict

from pydantic import BaseModel, ConfigDict

from octdx.pipeline.findings import Finding
from octdx.schema.carrying import Origin
from octdx.scoring.analysis import Analysis
from octdx.stats.totals import Totals

FORMAT_VERSION = 2


def digest(value: Any) -> str:
    """Hash any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class ReadFailure(NamedTuple):
    """Why a file could not be read."""

    message: str
    is_of_layout: bool
    is_of_store: bool  # which may hand the file over next time, although it has not changed


class FileReceipt(NamedTuple):
    """What became of the rows of one file, or of the part of it that is in one piece."""

    key: str  # a digest of the file's path, size and version, since a file can be named after a person
    parts: tuple[int, int] | None  # a range of row groups or blocks of lines; None for the whole file
    row_counts: list[tuple[str | None, str | None, int, str | None, str | None]]  # each a RowCount without its file
    failure: ReadFailure | None = None


class PieceBlock(NamedTuple):
    end: int  # the offset in the piece's file
    checksum: int


class PieceReceipt(_Record):
    """A scored piece."""

    source: str
    fingerprint: str  # of all that its rows depend on and that is known before they are read
    people_digest: str = ""  # of its people's rows in side tables
    left_out: list[int] = []  # hashes of the entries in the `withdrawn` list that its rows were left out for
    named_by_code: list[int] = []  # hashes of the ids that the list names only by a code, which other files may lack
    files: list[FileReceipt]
    origins: dict[str, list[Origin]] = {}  # that its rows have, for each lasting value
    carried_digest: str = ""  # of the values that its rows took from other scans
    blocks: list[PieceBlock] = []
    name: str | None = None  # of its file in `work/`; None for a piece without rows
    size: int = 0
    has_near_miss: bool = False  # whether one of its ids is almost one on the `withdrawn` list

    @property
    def failures(self) -> list[ReadFailure]:
        return [file.failure for file in self.files if file.failure]


class PieceIndex(_Record):
    """A run's pieces. The next run takes them from here, without opening them."""

    scoring_digests: dict[str, str] = {}  # by source: of its model and layout, `keep` and the code that scores
    lists_digest: str = ""  # of the `withdrawn` list and the side tables that the pieces were checked against
    receipts: list[PieceReceipt] = []
    images: list[str] = []  # the files in `work/` that hold reduced images
    held: list[str] = []  # the keys of the held files
    doubtful: list[str] = []  # of those, the ones that the file checks refused

    @property
    def work_files(self) -> set[str]:
        return {*(receipt.name for receipt in self.receipts if receipt.name), *self.images}


class InputRecord(_Record):
    """What a run was made from."""

    rows_read: int
    pieces_scored: int = 0
    pieces_reused: int = 0
    index: PieceIndex = PieceIndex.model_construct()
    # A later run that has either digest has nothing new. A run that only withdraws people has neither.
    sources_digest: str | None = None  # known before anything is read
    contents_digest: str | None = None  # known once the pieces are scored
    findings: list[Finding] = []


class WithdrawnRecord(_Record):
    """The `withdrawn` list that a run was made with."""

    id_layout: dict[str, Any]  # the keys of the cohort's layout that shape its ids
    digest: str  # of the list that was last applied
    is_named: bool = False  # whether the programme named a list, even an empty one
    ids: list[int] = []  # a hash of each id that a later list must have
    spellings: list[int] = []  # and of each entry that was written in another way than its id
    # Of a list without such hashes: a later one must start with this many ids, which have this digest in any order.
    length: int = 0
    members_digest: str = ""


class Delivery(NamedTuple):
    """A run that brought new results."""

    number: int  # among the cohort's
    at: datetime


class Move(NamedTuple):
    """A span of deliveries in which a site's scans measured differently."""

    since: int
    measurement: str
    change: float
    until: int | None = None  # the first delivery after it


class SiteRecord(_Record):
    source: str
    site: str | None
    deliveries: list[Delivery] = []  # its latest
    is_silent: bool = False  # which has been told
    moves: list[Move] = []


class Sites(_Record):
    """What the runs so far have seen of each site."""

    deliveries: int  # the number of the cohort's latest
    sites: list[SiteRecord]


class RunFacts(TypedDict):
    """A run's figures in the `runs` and `status` tables."""

    rows_read: int
    rows_used: int
    rows_rejected: int
    pieces_scored: int
    pieces_reused: int
    simulated: bool
    latest_exam_date: date | None


class Manifest(_Record):
    format_version: int = FORMAT_VERSION
    octdx_version: str
    cohort: str
    run_id: str
    finished_at: datetime
    condition: str
    model_id: str
    keep: tuple[str, ...]
    tables: list[str]  # the published ones
    partitions: int
    sizes: dict[str, int]  # of every other file in the run's folder, by its path there
    analysis: Analysis
    totals: Totals
    side_tables: list[str]
    findings: list[Finding]
    withdrawn: WithdrawnRecord
    input: InputRecord
    sites: Sites | None = None

    @property
    def facts(self) -> RunFacts:
        return RunFacts(
            rows_read=self.input.rows_read,
            rows_used=self.totals.rows_used,
            rows_rejected=self.totals.rows_rejected,
            pieces_scored=self.input.pieces_scored,
            pieces_reused=self.input.pieces_reused,
            simulated=self.totals.simulated,
            latest_exam_date=self.totals.latest_exam_date,
        )
