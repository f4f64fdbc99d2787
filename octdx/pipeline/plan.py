"""Step 1: cuts the input into pieces, each named by all that its result depends on."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from octdx.inputs.formats import is_parquet, opened
from octdx.inputs.formats.parquet import row_group_sizes
from octdx.pipeline.job import Job
from octdx.storage import StoredFile

PIECE_BYTES = 32 << 20
FILES_PER_BUNDLE = 64  # on average


@dataclass(frozen=True, repr=False)
class Slice:
    file: StoredFile
    row_groups: range | None = None  # None for the whole file


@dataclass(frozen=True, repr=False)
class Piece:
    slices: tuple[Slice, ...]
    fingerprint: str


def plan(job: Job, files: Sequence[StoredFile], piece_bytes: int = PIECE_BYTES) -> list[Piece]:
    context = [_code_digest(), job.bundle.model_id, job.reader.layout.model_dump_json(), job.reader.keep]
    pieces = []
    for slices in _cut(files, piece_bytes):
        parts = [(each.file.location.url, each.file.size, each.file.version, str(each.row_groups)) for each in slices]
        pieces.append(Piece(tuple(slices), hashlib.sha256(json.dumps([context, parts]).encode()).hexdigest()[:32]))
    return pieces


def _cut(files: Sequence[StoredFile], piece_bytes: int) -> Iterator[list[Slice]]:
    bundle: list[Slice] = []
    for file in files:
        if file.size > piece_bytes and is_parquet(file.location):
            yield from ([Slice(file, groups)] for groups in _row_group_ranges(file, piece_bytes))
        elif file.size > piece_bytes / 8:
            yield [Slice(file)]
        else:
            bundle.append(Slice(file))
            # Some names always end a bundle, so a new file changes the bundles near it and no others.
            ends_bundle = zlib.crc32(file.location.url.encode()) % FILES_PER_BUNDLE == 0
            if ends_bundle or sum(each.file.size for each in bundle) >= piece_bytes:
                yield bundle
                bundle = []
    if bundle:
        yield bundle


def _row_group_ranges(file: StoredFile, piece_bytes: int) -> Iterator[range]:
    with opened(file.location) as stream:
        sizes = row_group_sizes(stream)
    start, held = 0, 0
    for end, size in enumerate(sizes, start=1):
        held += size
        if held >= piece_bytes or end == len(sizes):
            yield range(start, end)
            start, held = end, 0


@cache
def _code_digest() -> str:
    """Stands for octdx's version, and also changes when the code does and the version does not."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
