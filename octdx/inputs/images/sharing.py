"""Finds images that several people name. Nothing shows whose such an image is, so nobody is scored on it."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.schema.columns import PERSON_ID, Picture
from octdx.schema.scans import BAD_IMAGE, as_array

IMAGE_DIGESTS = "scan:images"  # a column that lists the digests of each scan's images
_DETAIL = "another person's row names this image, or a copy of it. Correct the path or the person_id of one of them"


def digest_of(picture: Picture) -> np.ndarray:
    """Hash an image's decoded values, so that a copy under another name or compression gets the same digest."""
    digest = hashlib.sha256()
    for _, array in sorted(picture.arrays.items()):
        digest.update(array.tobytes())
    return np.array(int.from_bytes(digest.digest()[:8]), np.uint64)


def shared_images(rows: pa.Table) -> np.ndarray:
    """Return the digests that occur under more than one person_id in a whole cohort's rows."""
    if IMAGE_DIGESTS not in rows.column_names:
        return np.empty(0, np.uint64)
    lists = as_array(rows[IMAGE_DIGESTS])
    people = rows[PERSON_ID.name].cast(pa.string()).take(pc.list_parent_indices(lists))
    named = pa.table({"digest": pc.list_flatten(lists), "person": people})
    counts = named.group_by("digest", use_threads=False).aggregate([("person", "count_distinct")])
    return np.asarray(counts.filter(pc.field("person_count_distinct") > 1)["digest"].to_numpy())


def reject_shared_images(rows: pa.Table, digests: np.ndarray) -> pa.Table:
    """Give a `reason` and a `detail` to the usable rows that name one of these images."""
    if not len(digests):
        return rows
    lists, is_shared = as_array(rows[IMAGE_DIGESTS]), np.zeros(rows.num_rows, bool)
    is_shared[pc.list_parent_indices(lists).filter(np.isin(pc.list_flatten(lists), digests))] = True
    is_shared &= rows["reason"].is_null().to_numpy()
    for name, text in (("reason", BAD_IMAGE), ("detail", _DETAIL)):
        column = pc.if_else(is_shared, text, rows[name].cast(pa.string())).cast(rows[name].type)
        rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows
