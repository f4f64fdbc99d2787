"""Step 1: lists the input, and cuts it into pieces. Files that the current run has scored stay in their pieces."""

import hashlib
import math
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise, starmap
from pathlib import Path

from pydantic_core import to_json

from octdx.errors import ConfigurationError
from octdx.inputs.files import InputFiles, LeftOut, find_inputs
from octdx.inputs.formats import PLAIN_TEXT, is_parquet, is_readable, lines, opened
from octdx.inputs.formats.parquet import row_group_sizes
from octdx.pipeline.context import ScoringRun, StepRunner
from octdx.pipeline.failures import catching_file_errors, expecting_no_change
from octdx.pipeline.findings import UNREAD_FILES, Finding
from octdx.pipeline.manifest import Manifest, PieceIndex, PieceReceipt, digest
from octdx.pipeline.sources import LoadedSource, naming_source
from octdx.pipeline.steps.images import PlannedImage, plan_images, uses_images
from octdx.pipeline.workers.version import code_version
from octdx.programme import Programme
from octdx.storage import StoredFile, concurrently

FILES_PER_PIECE = 256  # of small files, on average

# The source that a piece's rows can depend on, besides the folder of its own condition.
SCORING_SOURCE = (
    "schema/**/*",
    "inputs/**/*",
    "learning/**/*",
    "conditions/*",
    "stats/ranks.py",
    "compiling.py",
    "models.py",
    "scoring/measuring.py",
    "scoring/carrying.py",
    "scoring/visits.py",
    "pipeline/steps/carry.py",
    "pipeline/pieces.py",
    "pipeline/file_states.py",
    "pipeline/sources.py",
    "pipeline/withdrawn_list.py",
    "pipeline/steps/images.py",
    "pipeline/steps/score.py",
)


@dataclass(frozen=True, repr=False)
class FileSlice:
    file: StoredFile
    parts: range | None = None  # row groups or blocks of lines; None for the whole file


@dataclass(frozen=True, repr=False)
class Piece:
    source: str
    slices: tuple[FileSlice, ...]
    images: tuple[PlannedImage, ...]
    fingerprint: str  # of all that its rows depend on and that is known before they are read


@dataclass(frozen=True, repr=False)
class Plan:
    run: ScoringRun
    pieces: list[Piece]
    index: PieceIndex  # the current run's, without the pieces of sources that are now scored in another way
    lists_digest: str  # of the `withdrawn` list and the side tables
    left_out: dict[str, tuple[str, LeftOut]]  # the files that are not read, each with its source
    findings: list[Finding]

    @property
    def images(self) -> list[PlannedImage]:
        return [image for piece in self.pieces for image in piece.images if image.files]

    @property
    def digest(self) -> str:
        """A digest of all that the run would be made from, as far as that is known without reading it."""
        return self.digest_with([self.lists_digest, *(piece.fingerprint for piece in self.pieces)])

    def digest_with(self, parts: Sequence[str]) -> str:
        """Hash these parts with all else that the tables depend on: the code, the settings and the files left out."""
        settings = [to_json(self.run.analysis).decode(), self.run.seen.write_csv()]
        return digest([code_version(), settings, sorted(self.left_out.items()), parts])


def make_plan(
    run: ScoringRun, programme: Programme, current: Manifest | None, steps: StepRunner, piece_bytes: int
) -> Plan:
    return steps.do("plan", lambda: _plan(run, programme, current, piece_bytes))


def file_key(file: StoredFile) -> str:
    return digest([file.location.url, file.size, file.version])


@cache
def scoring_version(condition: str) -> str:
    """Hash the source that can change a piece of this condition, so that other upgrades score nothing again."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in scoring_source(condition))).hexdigest()


def scoring_source(condition: str) -> list[Path]:
    package = Path(__file__).parents[2]
    found = {path for pattern in (*SCORING_SOURCE, f"conditions/{condition}/**/*") for path in package.glob(pattern)}
    return sorted(path for path in found if path.suffix in (".py", ".toml"))


def _plan(run: ScoringRun, programme: Programme, current: Manifest | None, piece_bytes: int) -> Plan:
    inputs = list_sources(run, programme)
    scoring = {
        name: digest([name, _model_digest(source), source.reader.layout.model_dump_json(), run.keep, piece_bytes])
        for name, source in run.sources.items()
    }
    index = current.input.index if current else PieceIndex()
    receipts = [each for each in index.receipts if index.scoring_digests[each.source] == scoring.get(each.source)]
    index = index.model_copy(update={"scoring_digests": scoring, "receipts": receipts})

    pieces = [
        _piece(run, source, slices, scoring[name])
        for name, source in run.sources.items()
        for slices in _group(inputs[name].files, [each for each in receipts if each.source == name], piece_bytes)
    ]
    lists = digest([run.withdrawn.digest(), *map(file_key, run.side_files)])
    read = {file.location.url for own in inputs.values() for file in own.files}
    left_out = {
        url: (name, why) for name, own in inputs.items() for url, why in own.left_out.items() if url not in read
    }
    findings = [UNREAD_FILES] if any(each.unread_files for each in inputs.values()) else []
    return Plan(run, pieces, index, lists, left_out, findings)


def list_sources(run: ScoringRun, programme: Programme) -> dict[str, InputFiles]:
    """List each source's files. None may be in two sources, since nothing says how to read it then."""
    # These may lie in an input folder.
    other_files = [
        programme.withdrawn,
        programme.seen,
        *(each.standard_population for each in programme.cohorts.values()),
    ]

    def list_source(source: LoadedSource) -> InputFiles:
        given, images = source.settings, source.bundle.condition.images
        sides, lists = given.layout.side_inputs, filter(None, other_files)
        with naming_source(source.name, len(run.sources)):
            return find_inputs(given.input, given.exclude, run.output.own_folders, images, sides, lists)

    inputs = dict(zip(run.sources, concurrently(list_source, list(run.sources.values())), strict=True))
    source_of: dict[str, str] = {}
    for name, url in ((name, file.location.url) for name, own in inputs.items() for file in own.files):
        if source_of.setdefault(url, name) != name:
            raise ConfigurationError(
                f"Sources {source_of[url]} and {name} both name a file. Add it to the `exclude` of one of them.", url
            )
    return inputs


def _group(listed: Sequence[StoredFile], receipts: Sequence[PieceReceipt], piece_bytes: int) -> list[list[FileSlice]]:
    """Divide one source's files among pieces. A scored piece whose files are all still there stays as it is."""
    files = {file_key(file): file for file in listed}
    intact = [receipt.files for receipt in receipts if all(each.key in files for each in receipt.files)]
    known = {each.key for own in intact for each in own}
    groups = [
        *([FileSlice(files[each.key], each.parts and range(*each.parts)) for each in own] for own in intact),
        *cut_files([file for key, file in files.items() if key not in known], piece_bytes),
    ]
    return sorted(groups, key=lambda slices: slices[0].file.location.url)  # and a file's own pieces stay in order


def _piece(run: ScoringRun, source: LoadedSource, slices: Sequence[FileSlice], scoring_digest: str) -> Piece:
    images = tuple(_images_in(run, source, slices)) if uses_images(source) else ()
    contents = [(file_key(each.file), str(each.parts)) for each in slices]
    fingerprint = digest([scoring_digest, contents, *(each.name for each in images)])
    return Piece(source.name, tuple(slices), images, fingerprint)


def _model_digest(source: LoadedSource) -> str:
    """Hash a source's model, and the code that applies it."""
    return digest([scoring_version(source.bundle.condition.name), source.bundle.digest])


def _images_in(run: ScoringRun, source: LoadedSource, slices: Sequence[FileSlice]) -> Iterator[PlannedImage]:
    for each in slices:
        with expecting_no_change(each.file):
            yield from plan_images(run, source, each.file.location, each.parts, _model_digest(source))


def cut_files(files: Sequence[StoredFile], piece_bytes: int) -> Iterator[list[FileSlice]]:
    """Cut large files into several pieces, and join small ones."""
    small_bytes = piece_bytes / 16  # of narrow rows, that is already tens of thousands
    large = [file for file in files if file.size > small_bytes]
    yield from ([each] for each in chain.from_iterable(concurrently(lambda file: _slices(file, piece_bytes), large)))
    joined: list[FileSlice] = []
    for file in (file for file in files if file.size <= small_bytes):
        joined.append(FileSlice(file))
        # Some names always end a piece, so that most of a failed run's pieces are cut alike after a file is mended.
        ends_piece = zlib.crc32(file.location.url.encode()) % FILES_PER_PIECE == 0
        if ends_piece or sum(each.file.size for each in joined) >= piece_bytes / 8:
            yield joined
            joined = []
    if joined:
        yield joined


def _slices(file: StoredFile, piece_bytes: int) -> list[FileSlice]:
    if file.size > piece_bytes and is_parquet(file.location):
        with catching_file_errors():  # which scoring the whole file meets again
            return [FileSlice(file, groups) for groups in _row_group_ranges(file, piece_bytes)] or [FileSlice(file)]
    if file.size > piece_bytes and is_readable(file.location, PLAIN_TEXT):
        return [FileSlice(file, blocks) for blocks in _block_ranges(file, piece_bytes)]
    return [FileSlice(file)]


def _row_group_ranges(file: StoredFile, piece_bytes: int) -> Iterator[range]:
    with expecting_no_change(file), opened(file.location) as stream:
        sizes = row_group_sizes(stream)
    start, held = 0, 0
    for end, size in enumerate(sizes, start=1):
        held += size
        if held >= piece_bytes or end == len(sizes):
            yield range(start, end)
            start, held = end, 0


def _block_ranges(file: StoredFile, piece_bytes: int) -> Iterator[range]:
    """Cut a text file into few ranges, since each has to pass over the lines before it. The last has no end."""
    blocks = math.ceil(file.size / lines.BLOCK_BYTES)
    count = max(1, min(blocks, math.isqrt(file.size // (2 * piece_bytes))))
    return starmap(range, pairwise([*(blocks * number // count for number in range(count)), sys.maxsize]))
