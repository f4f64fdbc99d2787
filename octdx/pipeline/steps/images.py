"""Keeps what each image was reduced to in `work/`, so that an image is decoded once for each version of it.

Such a file is named and laid out like a piece, with a `person_id`, so it is pruned and withdrawn like one.
"""

import json
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from octdx.inputs.images.codecs import pack, unpack
from octdx.inputs.images.looking import MISSING, NOT_WANTED, Look, Named, Refusal, Seen, see
from octdx.inputs.images.paths import find_files
from octdx.pipeline.job import Job
from octdx.pipeline.output import digest
from octdx.pipeline.steps.outdated import Outdated
from octdx.pipeline.workers.version import code_version
from octdx.schema.columns import Image
from octdx.storage import Location, StoredFile
from octdx.storage.arrow import read_arrow, write_arrow

_LISTING_THREADS = 16  # which only wait for the store
_IMAGES_PER_TASK, _FEWEST_TASKS = 32, 16


@dataclass(frozen=True, repr=False)
class Planned:
    image: Named
    files: tuple[StoredFile, ...]  # empty if it is missing
    name: str  # in `work/`


def uses_images(job: Job) -> bool:
    images = {column.name for column in job.condition.images}
    everything = frozenset(column.name for column in job.condition.columns)
    return bool(images and images & job.bundle.scorer.choose_columns(everything))


def plan_images(job: Job, file: Location, parts: range | None) -> list[Planned]:
    """Reads the table, and no image. Those of the withdrawn are left out, and so are never opened."""
    named: list[Named] = []

    def note(column: Image, images: Sequence[Named]) -> list[Seen]:
        named.extend(images)
        return [{} for _ in images]

    for _ in job.reader.read_file(file, parts, note):
        pass
    wanted = list(dict.fromkeys(_not_withdrawn(job, named)))
    with ThreadPoolExecutor(_LISTING_THREADS) as threads:
        found = list(threads.map(find_files, (each.file for each in wanted)))
    context = [code_version(), job.bundle.model_id]
    versions = ([(file.size, file.version) for file in files] for files in found)
    return [
        Planned(image, files, digest([context, image.person, image.column, image.file.url, version]))
        for image, files, version in zip(wanted, found, versions, strict=True)
    ]


def still_to_reduce(images: Iterable[Planned], stored: Collection[str]) -> list[list[Planned]]:
    """In tasks, so that the images of one small table spread over the workers."""
    new = list({each.name: each for each in images if each.files and each.name not in stored}.values())
    size = min(_IMAGES_PER_TASK, len(new) // _FEWEST_TASKS + 1)
    return [new[start : start + size] for start in range(0, len(new), size)]


def reduce_images(job: Job, images: Sequence[Planned]) -> None:
    for each in images:
        _reduce(job, each)


def looking_up(job: Job, images: Iterable[Planned]) -> Look:
    planned: Mapping[Named, Planned] = {each.image: each for each in images}

    def look(column: Image, named: Sequence[Named]) -> list[Seen]:
        if any(each not in planned for each in _not_withdrawn(job, named)):
            raise Outdated("A table names other images than when the run began. Run again.")
        return [_recall(job, planned[each]) if each in planned else NOT_WANTED for each in named]

    return look


def _not_withdrawn(job: Job, named: Sequence[Named]) -> list[Named]:
    gone = job.withdrawn.among(pa.chunked_array([[each.person for each in named]], pa.string())).to_pylist()
    return [each for each, is_gone in zip(named, gone, strict=True) if not is_gone]


def _reduce(job: Job, planned: Planned) -> Seen:
    image = planned.image
    try:
        seen = see(next(each for each in job.condition.images if each.name == image.column), planned.files)
    finally:
        if find_files(image.file) != planned.files:
            raise Outdated("An image changed while it was read. Run again when the export has finished.") from None
    content = json.dumps(seen).encode() if isinstance(seen, Refusal) else pack(seen)
    row = {"person_id": image.person, "refused": isinstance(seen, Refusal), "content": content}
    write_arrow(job.output.piece(planned.name), pa.Table.from_pylist([row | {"checksum": zlib.crc32(content)}]))
    return seen


def _recall(job: Job, planned: Planned) -> Seen:
    """From the image itself if what was kept is gone or damaged."""
    if not planned.files:
        return MISSING
    with suppress(OSError, pa.ArrowException, KeyError, ValueError):
        kept = read_arrow(job.output.piece(planned.name))
        kept.validate(full=True)
        (row,) = kept.to_pylist()
        if row["content"] and zlib.crc32(row["content"]) == row["checksum"]:
            return Refusal(*json.loads(row["content"])) if row["refused"] else unpack(row["content"])
    return _reduce(job, planned)
