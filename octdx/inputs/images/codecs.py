"""Converts between an image file's bytes and its arrays, by the ending of its name."""

import gzip
import io
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from octdx.errors import OctdxError
from octdx.inputs.formats.parser import needing_extra
from octdx.inputs.images.limits import FILE_BYTES, refuse_bytes, refuse_shape
from octdx.inputs.images.volumes import decode_volume, encode_volume
from octdx.schema.columns import PHOTOGRAPHS, VOLUMES, BadImage, Picture


def decode(name: str, files: Sequence[bytes]) -> Picture:
    """Decode one file, or a header and its data."""
    try:
        picture = _decode(name.lower(), files)
    except BadImage, OctdxError, MemoryError:
        raise
    except Exception:  # all is in memory, so the fault is the file's, and each decoder has its own errors
        raise BadImage("the file is damaged, unfinished or not what its name says") from None
    if any(array.dtype.kind not in "biuf" for array in picture.arrays.values()):
        raise BadImage("the file holds something other than real numbers")
    return picture


def encode(name: str, picture: Picture) -> bytes:
    """Encode for any ending but Analyze's."""
    if name.endswith(".gz"):
        return gzip.compress(encode(name.removesuffix(".gz"), picture), compresslevel=1, mtime=0)
    if name.endswith(".nii"):
        return encode_volume(picture)
    if name.endswith(".npz"):
        return pack(picture.arrays)
    stream = io.BytesIO()
    if name.endswith(".npy"):
        np.save(stream, picture.arrays[""], allow_pickle=False)
    else:
        kind = _pillow().registered_extensions()[name[name.rindex(".") :]]
        _pillow().fromarray(picture.arrays[""]).save(stream, kind)
    return stream.getvalue()


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Write an .npz, in which equal arrays give equal bytes."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in sorted(arrays.items()):
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.asarray(array, order="C"), allow_pickle=False)
    return stream.getvalue()


def unpack(data: bytes) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        refuse_bytes(sum(each.file_size for each in archive.infolist()))
        members = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
    # Text or objects beside the arrays are somebody's metadata, and are never unpickled.
    return {name: _array(member) for name, member in members.items() if _header(member)[2].kind not in "OSU"}


def _decode(name: str, files: Sequence[bytes]) -> Picture:
    if name.endswith(".gz"):
        files = [gzip.GzipFile(fileobj=io.BytesIO(each)).read(FILE_BYTES + 1) for each in files]
        refuse_bytes(max(map(len, files)))
    if name.endswith(VOLUMES):
        return decode_volume(files[0], files[-1])
    if name.endswith(PHOTOGRAPHS):
        return Picture({"": _photograph(files[0])})
    return Picture(unpack(files[0]) if name.endswith(".npz") else {"": _array(files[0])})


def _header(data: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy, stream = np.lib.format, io.BytesIO(data)
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return read_header(stream)


def _array(data: bytes) -> np.ndarray:
    refuse_shape(_header(data)[0])
    return np.asarray(np.lib.format.read_array(io.BytesIO(data), allow_pickle=False))


def _photograph(data: bytes) -> np.ndarray:
    """Decode to (rows, columns), or (rows, columns, 3) in colour."""
    with _pillow().open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF")) as image:
        refuse_shape((*image.size, len(image.getbands())))
        if getattr(image, "n_frames", 1) > 1:
            raise BadImage("the file holds several images")
        is_grey = image.mode in ("L", "F") or image.mode.startswith("I")
        return np.array(image if is_grey else image.convert("RGB"))


def _pillow() -> Any:
    with needing_extra("maps", "PNG, JPEG and TIFF images"):
        import PIL.Image

    return PIL.Image
