"""Limits the size of an image. A header that claims more is refused before its values are read."""

import math
from collections.abc import Iterable

from octdx.schema.columns import BadImage

FILE_BYTES = 1 << 29  # before and after decompression
VALUES = 1 << 27  # as in 512 x 512 x 512


def refuse_bytes(size: int) -> None:
    if size > FILE_BYTES:
        raise BadImage(f"the file is past the limit of {FILE_BYTES:,} bytes, decompressed")


def refuse_shape(shape: Iterable[int]) -> None:
    if math.prod(map(int, shape)) > VALUES:
        raise BadImage(f"the image is past the limit of {VALUES:,} values")
