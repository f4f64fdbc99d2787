"""Part of scoring: keeps what each image was reduced to in `work/`, so that each version of it is decoded once.

Such a file has a `person_id`, as a piece has, so it is pruned and withdrawn like one.
"""

import json
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from octdx.inputs.images.codecs import pack, unpack
from octdx.inputs.images.looking import MISSING, NOT_WANTED, Look, Named, Refusal, Seen, see
from octdx.inputs.images.paths import find_files
from octdx.pipeline.context import ScoringRun
from octdx.pipeline.failures import OutdatedPlanError, catching_file_errors
from octdx.pipeline.manifest import digest
from octdx.pipeline.sources import LoadedSource
from octdx.schema.columns import Image
from octdx.storage import Location, StoredFile, concurrently
from octdx.storage.arrow import read_arrow, write_arrow

SUFFIX = ".arrow"
_IMAGES_PER_TASK, _FEWEST_TASKS = 32, 16


@dataclass(frozen=True, repr=False)
class PlannedImage:
    source: str
    image: Named
    files: tuple[StoredFile, ...]  # empty if it is missing
    name: str  # in `work/`


def uses_images(source: LoadedSource) -> bool:
    images = {column.name for column in source.bundle.condition.images}
    everything = frozenset(column.name for column in source.bundle.condition.columns)
    return bool(images and images & source.bundle.scorer.choose_columns(everything))


def plan_images(
    run: ScoringRun, source: LoadedSource, file: Location, parts: range | None, model: str
) -> list[PlannedImage]:
    """List the images that a table names, without opening any. Those of the withdrawn are left out.

    `model` is a digest of the model and the code that will reduce them.
    """
    named: list[Named] = []

    def note(column: Image, images: Sequence[Named]) -> list[Seen]:
        named.extend(images)
        return [{} for _ in images]

    with catching_file_errors():  # which scoring meets again, at the same place
        for _ in source.reader.read_file(file, parts, note):
            pass
    wanted = list(dict.fromkeys(_not_withdrawn(run, named)))
    found = concurrently(find_files, (each.file for each in wanted))
    versions = ([(file.size, file.version) for file in files] for files in found)
    return [
        PlannedImage(
            source.name, image, files, digest([model, image.person, image.column, image.file.url, version]) + SUFFIX
        )
        for image, files, version in zip(wanted, found, versions, strict=True)
    ]


def still_to_reduce(images: Iterable[PlannedImage], stored: Collection[str]) -> list[list[PlannedImage]]:
    """Divide the new images into tasks, so that even those of one small table spread over the workers."""
    new = list({each.name: each for each in images if each.name not in stored}.values())
    size = min(_IMAGES_PER_TASK, len(new) // _FEWEST_TASKS + 1)
    return [new[start : start + size] for start in range(0, len(new), size)]


def reduce_images(run: ScoringRun, images: Sequence[PlannedImage]) -> None:
    for each in images:
        _reduce(run, each)


def look_up_reduced(run: ScoringRun, images: Iterable[PlannedImage]) -> Look:
    """Make the function by which the reader gets each reduced image from `work/`."""
    planned: Mapping[Named, PlannedImage] = {each.image: each for each in images}

    def look(column: Image, named: Sequence[Named]) -> list[Seen]:
        if any(each not in planned for each in _not_withdrawn(run, named)):
            raise OutdatedPlanError("A table names other images than when the run began. Run again.")
        return [_recall(run, planned[each]) if each in planned else NOT_WANTED for each in named]

    return look


def _not_withdrawn(run: ScoringRun, named: Sequence[Named]) -> list[Named]:
    gone = run.withdrawn.includes(pa.chunked_array([[each.person for each in named]], pa.string())).to_pylist()
    return [each for each, is_gone in zip(named, gone, strict=True) if not is_gone]


def _reduce(run: ScoringRun, planned: PlannedImage) -> Seen:
    image, columns = planned.image, run.sources[planned.source].bundle.condition.images
    try:
        seen = see(next(each for each in columns if each.name == image.column), planned.files)
    finally:
        if find_files(image.file) != planned.files:
            raise OutdatedPlanError(
                "An image changed while it was read. Run again when the export has finished."
            ) from None
    content = json.dumps(seen).encode() if isinstance(seen, Refusal) else pack(seen)
    row = {"person_id": image.person, "refused": isinstance(seen, Refusal), "content": content}
    write_arrow(run.output.work / planned.name, pa.Table.from_pylist([row | {"checksum": zlib.crc32(content)}]))
    return seen


def _recall(run: ScoringRun, planned: PlannedImage) -> Seen:
    """Read what an image was reduced to, or reduce it again if that is gone or damaged."""
    if not planned.files:
        return MISSING
    with suppress(OSError, pa.ArrowException, KeyError, ValueError):
        kept = read_arrow(run.output.work / planned.name)
        kept.validate(full=True)
        (row,) = kept.to_pylist()
        if row["content"] and zlib.crc32(row["content"]) == row["checksum"]:
            return Refusal(*json.loads(row["content"])) if row["refused"] else unpack(row["content"])
    return _reduce(run, planned)
