"""Cuts the input into pieces, each named by all that its result depends on."""

import math
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap

from octdx.inputs.formats import PLAIN_TEXT, is_parquet, is_readable, lines, opened
from octdx.inputs.formats.parquet import row_group_sizes
from octdx.pipeline.job import Job
from octdx.pipeline.output import digest
from octdx.pipeline.steps.images import Planned, plan_images, uses_images
from octdx.pipeline.steps.outdated import unchanging
from octdx.pipeline.workers.version import code_version
from octdx.storage import StoredFile

PIECE_BYTES = 32 << 20
FILES_PER_BUNDLE = 256  # on average


@dataclass(frozen=True, repr=False)
class Slice:
    file: StoredFile
    parts: range | None = None  # None for the whole file


@dataclass(frozen=True, repr=False)
class Piece:
    slices: tuple[Slice, ...]
    fingerprint: str
    stored: tuple[str, ...]  # the names in `work/` with this fingerprint, of which one may be reusable
    images: tuple[Planned, ...] = ()


def plan(job: Job, files: Sequence[StoredFile], piece_bytes: int = PIECE_BYTES) -> list[Piece]:
    context = [code_version(), job.bundle.model_id, job.reader.layout.model_dump_json(), job.reader.keep]
    stored = defaultdict(list)
    for name in job.output.piece_names():
        stored[name.partition("-")[0]].append(name)
    sides = {file.location for file in job.side_files}  # which may lie among the scans
    pieces, has_images = [], uses_images(job)
    for slices in _cut([file for file in files if file.location not in sides], piece_bytes):
        sources = [(each.file.location.url, each.file.size, each.file.version, str(each.parts)) for each in slices]
        images = tuple(_images_in(job, slices)) if has_images else ()
        fingerprint = digest([context, sources, *(each.name for each in images)])
        pieces.append(Piece(tuple(slices), fingerprint, tuple(stored[fingerprint]), images))
    return pieces


def sources_digest(job: Job, pieces: Sequence[Piece]) -> str:
    """Of all that the run would be made from, as far as that is known without reading it."""
    sides = [(file.location.url, file.size, file.version) for file in job.side_files]
    return digest([[piece.fingerprint for piece in pieces], sides, job.analysis.to_json(), job.withdrawn.digest()])


def _images_in(job: Job, slices: Sequence[Slice]) -> Iterator[Planned]:
    for each in slices:
        with unchanging(each.file):
            yield from plan_images(job, each.file.location, each.parts)


def _cut(files: Sequence[StoredFile], piece_bytes: int) -> Iterator[list[Slice]]:
    bundle: list[Slice] = []
    for file in files:
        if file.size > piece_bytes and is_parquet(file.location):
            yield from ([Slice(file, groups)] for groups in _row_group_ranges(file, piece_bytes))
        elif file.size > piece_bytes and is_readable(file.location, PLAIN_TEXT):
            yield from ([Slice(file, blocks)] for blocks in _block_ranges(file, piece_bytes))
        elif file.size > piece_bytes / 16:  # of narrow rows, that is already tens of thousands
            yield [Slice(file)]
        else:
            bundle.append(Slice(file))
            # Some names always end a bundle, so a new file changes the bundles near it and no others.
            ends_bundle = zlib.crc32(file.location.url.encode()) % FILES_PER_BUNDLE == 0
            if ends_bundle or sum(each.file.size for each in bundle) >= piece_bytes / 8:
                yield bundle
                bundle = []
    if bundle:
        yield bundle


def _row_group_ranges(file: StoredFile, piece_bytes: int) -> Iterator[range]:
    with unchanging(file), opened(file.location) as stream:
        sizes = row_group_sizes(stream)
    start, held = 0, 0
    for end, size in enumerate(sizes, start=1):
        held += size
        if held >= piece_bytes or end == len(sizes):
            yield range(start, end)
            start, held = end, 0


def _block_ranges(file: StoredFile, piece_bytes: int) -> Iterator[range]:
    """Few, since each piece has to pass over the lines before its own. The last goes on to the end of the file."""
    blocks = math.ceil(file.size / lines.BLOCK_CHARACTERS)
    count = max(1, min(blocks, math.isqrt(file.size // (2 * piece_bytes))))
    return starmap(range, pairwise([*(blocks * number // count for number in range(count)), sys.maxsize]))
