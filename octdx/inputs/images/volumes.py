"""Decodes NIfTI and Analyze volumes, turned so that their axes run to the right, the front and the top."""

import io
from typing import Any

import numpy as np

from octdx.inputs.formats.parser import needing_extra
from octdx.inputs.images.limits import refuse_shape
from octdx.schema.columns import BadImage, Picture

# Where the axes run, by Analyze 7.5's `orient`. Programs disagree on the meaning of code 5.
_ANALYZE_AXES = {0: "LAS", 1: "LSA", 2: "ASL", 3: "LPS", 4: "LIA"}
_MM = {"unknown": 1, "mm": 1, "meter": 1000, "micron": 0.001}
_UNORIENTED = "the header does not say which way the volume lies. Save it as NIfTI with a qform or sform"


def decode_volume(head: bytes, data: bytes) -> Picture:
    """Decode a volume. A single file is both `head` and `data`."""
    nib = _nibabel()
    kind = next(
        each for each in (nib.Nifti2Header, nib.Nifti1Header, nib.Spm2AnalyzeHeader) if each.may_contain_header(head)
    )
    header = kind(head[: kind.sizeof_hdr], check=False)  # nibabel's checks would quietly make up a voxel size
    shape = header.get_data_shape()
    refuse_shape(shape)
    if len(shape) < 3 or set(shape[3:]) - {1}:
        raise BadImage("the file is not one three-dimensional volume")
    if head is data and header.get_data_offset() < kind.sizeof_hdr:
        raise ValueError
    is_nifti = isinstance(header, nib.Nifti1Header)
    affine = _nifti_affine(header) if is_nifti else _analyze_affine(header)
    if not np.isfinite(affine).all() or not np.linalg.det(affine[:3, :3]):
        raise BadImage("the header gives no voxel size")
    turn = nib.io_orientation(affine)
    values = nib.apply_orientation(header.data_from_fileobj(io.BytesIO(data)).reshape(shape[:3]), turn)
    right, front, top = nib.affines.voxel_sizes(affine)[np.argsort(turn[:, 0])].tolist()
    return Picture({"": values}, (right, front, top), orientation_assumed=not is_nifti)


def encode_volume(picture: Picture) -> bytes:
    return bytes(_nibabel().Nifti1Image(picture.arrays[""], np.diag([*(picture.voxel_mm or (1, 1, 1)), 1])).to_bytes())


def _nibabel() -> Any:
    with needing_extra("mri", "NIfTI and Analyze volumes"):
        import nibabel

    return nibabel


def _nifti_affine(header: Any) -> np.ndarray:
    if not (header["sform_code"] or header["qform_code"]):
        raise BadImage(_UNORIENTED)
    header["pixdim"][0] = header["pixdim"][0] or 1  # the standard's reading of 0
    return np.asarray(header.get_best_affine() * _MM[header.get_xyzt_units()[0]])


def _analyze_affine(header: Any) -> np.ndarray:
    """Read `orient`, which nibabel ignores. So do many programs that write it, so it counts as assumed."""
    code, sizes = header["orient"].tobytes()[0], np.array(header.get_zooms()[:3])
    # Some write the code as a digit, and some mirror left and right with a negative size.
    axes = _ANALYZE_AXES.get(code if code < ord("0") else code - ord("0"))
    if axes is None or any(size < 0 and axis != "L" for size, axis in zip(sizes, axes, strict=True)):
        raise BadImage(_UNORIENTED)
    affine = np.diag([0.0, 0, 0, 1])
    for own, (world, sign) in enumerate(_nibabel().orientations.axcodes2ornt(tuple(axes))):
        affine[int(world), own] = sign * sizes[own]
    return affine
