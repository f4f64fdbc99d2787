"""Fetches, decodes and reduces the images of the rows that are still usable."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from octdx.inputs.images.codecs import decode, pack
from octdx.inputs.images.limits import refuse_bytes
from octdx.inputs.images.paths import find_files, keeping_paths_private, locate_image
from octdx.inputs.images.sharing import IMAGE_DIGESTS, digest_of
from octdx.schema.columns import PERSON_ID, BadImage, Image, Reduced
from octdx.schema.scans import BAD_IMAGE, MISSING_IMAGE, NOT_SCANNED, Rejections
from octdx.storage import Location, StoredFile

ROWS_WITH_IMAGES = 256  # in a batch
_MOST_THREADS = 4  # each holds a whole volume
_DIGEST = ":digest"  # among an image's reduced arrays, until they reach the table


class Named(NamedTuple):
    person: str
    column: str
    file: Location


class Refusal(NamedTuple):
    reason: str
    detail: str


Seen = Reduced | Refusal
Look = Callable[[Image, Sequence[Named]], Iterable[Seen]]

MISSING = Refusal(MISSING_IMAGE, "there is no such file. A relative path starts at the cohort file")
NOT_WANTED = Refusal(NOT_SCANNED, "the image was not needed")  # which is no fault of the file


def see(column: Image, files: Sequence[StoredFile]) -> Seen:
    if not files:
        return MISSING
    try:
        refuse_bytes(max(file.size for file in files))
        with keeping_paths_private():
            contents = [file.location.read() for file in files]
        picture = decode(files[0].location.name, contents)
        reduced = {**column.reduce(picture), _DIGEST: digest_of(picture)}
    except BadImage as error:
        return Refusal(BAD_IMAGE, str(error))
    return {name: np.array(array, order="C") for name, array in reduced.items()}  # a view would keep the whole alive


def look_now(column: Image, images: Sequence[Named]) -> list[Seen]:
    """Reduce the images in this process, and keep nothing."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        return list(threads.map(lambda image: see(column, find_files(image.file)), images))


def looking_only_at(person: str) -> Look:
    return lambda column, images: [
        look_now(column, [image])[0] if image.person == person else NOT_WANTED for image in images
    ]


def read_images(
    table: pa.Table, columns: Iterable[Image], rejections: Rejections, file: str | None, look: Look
) -> tuple[pa.Table, dict[str, list[Reduced | None]]]:
    """Return the table and each column's reduced images. A digest replaces each path, which can name a person."""
    images: dict[str, list[Reduced | None]] = {}
    digests: list[list[int]] = [[] for _ in range(table.num_rows if columns else 0)]
    for column in columns:
        seen = _seen(table, column, rejections.usable, Location(file) if file else None, look)
        for refusal in sorted({each for each in seen if isinstance(each, Refusal)}):
            rows = np.array([isinstance(each, Refusal) and each == refusal for each in seen])
            rejections.add(rows, refusal.reason, f"{column.name}: {refusal.detail}")
        own: list[Reduced | None] = [None] * table.num_rows
        for row, each in enumerate(seen):
            if each and not isinstance(each, Refusal):
                own[row] = {name: array for name, array in each.items() if name != _DIGEST}
                digests[row].append(each[_DIGEST].item())
        images[column.name] = own
        cells = pa.array([hashlib.sha256(pack(each)).hexdigest() if each else None for each in own], pa.string())
        table = table.set_column(table.column_names.index(column.name), column.name, cells)
    if images:
        table = table.append_column(IMAGE_DIGESTS, pa.array(digests, pa.list_(pa.uint64())))
    return table, images


def _seen(table: pa.Table, column: Image, usable: np.ndarray, file: Location | None, look: Look) -> list[Seen | None]:
    seen: dict[int, Seen] = {}
    named: dict[int, Named] = {}
    people, cells = table[PERSON_ID.name].to_pylist(), table[column.name].to_pylist()
    for row in (row for row in np.flatnonzero(usable).tolist() if cells[row]):
        try:
            named[row] = Named(people[row], column.name, locate_image(cells[row], column, file))
        except BadImage as error:
            seen[row] = Refusal(BAD_IMAGE, str(error))
    seen.update(zip(named, look(column, list(named.values())), strict=True))
    return [seen.get(row) for row in range(table.num_rows)]
