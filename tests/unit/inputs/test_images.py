"""From a cell to a file, and from a file to arrays."""

import errno
import gzip
import io
import itertools
import sys

import numpy as np
import pytest

from octdx.errors import ConfigurationError, StoreError
from octdx.inputs.images.codecs import decode, encode
from octdx.inputs.images.looking import MISSING, see
from octdx.inputs.images.paths import find_files, locate_image
from octdx.schema.columns import ARRAYS, VOLUMES, BadImage, Image, Picture
from octdx.storage import Location
from tests.pictured import npy

COLUMN = Image("scan", lambda picture: {**picture.arrays, "mm": picture.voxel_mm or 0}, (*ARRAYS, *VOLUMES))
RAS, MM = np.arange(24, dtype=np.int16).reshape(2, 3, 4), (1.0, 2.0, 3.0)


@pytest.fixture
def nib():
    return pytest.importorskip("nibabel")


def seen(path):
    return see(COLUMN, find_files(Location.of(path)))


@pytest.mark.parametrize(
    ("table", "cell", "expected"),
    [
        ("/study/a.csv", "scans/[1]*.npy", "/study/scans/[1]*.npy"),
        ("/study/a.csv", "..\\scans\\1.NPY", "/scans/1.NPY"),
        ("/study/a.csv", "~ann/1.npy", "/study/~ann/1.npy"),
        ("/study/a.csv", "file:///scans/1.npy", "/scans/1.npy"),
        ("/study/a.csv", "s3://scans/1.npy", "s3://scans/1.npy"),
        ("s3://study/tables/a.csv", "../1.npy", "s3://study/1.npy"),
        ("gs://study/a.csv", "1.npy", "gs://study/1.npy"),
        ("s3://study/a.csv", "/scans/1.npy", None),
        ("s3://study/a.csv", "file:///scans/1.npy", None),
        ("sftp://127.0.0.1/a.csv", "../127.0.0.2/1.npy", None),
        ("/study/a.csv", "http://127.0.0.1/1.npy", None),
        ("/study/a.csv", "simplecache::s3://scans/1.npy", None),
        ("/study/a.csv", "s3://arn:aws:s3:region:1:accesspoint/a/1.npy", None),
        ("/study/a.csv", "\\\\127.0.0.1\\share\\1.npy", None),
        ("/study/a.csv", "1.pickle", None),
    ],
)
def test_where_a_cell_may_point(table, cell, expected):
    if expected:
        assert locate_image(cell, COLUMN, Location(table)).url == expected
    else:
        with pytest.raises(BadImage):
            locate_image(cell, COLUMN, Location(table))


@pytest.mark.parametrize("name", ["absent.npy", "folder.npy", "1.npy/2.npy", "n" * 999 + ".npy", "\0.npy", "1.hdr"])
def test_what_is_no_file_is_missing(name, tmp_path):
    (tmp_path / "folder.npy").mkdir()
    for each in ("1.npy", "1.hdr"):
        (tmp_path / each).touch()
    assert seen(tmp_path / name) == MISSING


def test_a_failing_store_rejects_nothing_and_names_no_path(tmp_path, monkeypatch):
    def fail(file):
        raise OSError(errno.EIO, "", file.url)

    (tmp_path / "Quennell.npy").touch()
    monkeypatch.setattr(Location, "read", fail)
    with pytest.raises(StoreError) as raised:
        seen(tmp_path / "Quennell.npy")
    assert "Quennell" not in f"{raised.value} {raised.value.file}"


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.nii", "a.nii.gz", "a.png", "a.tif"])
def test_what_is_written_reads_back_and_half_of_it_does_not(name):
    pytest.importorskip("nibabel" if "nii" in name else "numpy" if "np" in name else "PIL")
    arrays = {
        "rnfl" if "npz" in name else "": RAS if "nii" in name else np.arange(900, dtype=np.uint16).reshape(45, 20)
    }
    data = encode(name, Picture(arrays, MM))
    np.testing.assert_equal(dict(decode(name, [data]).arrays), arrays)
    with pytest.raises(BadImage, match="damaged"):
        decode(name, [data[: len(data) // 2]])


def test_a_volume_reads_the_same_however_it_is_stored(nib):
    upright = nib.Nifti1Image(RAS, np.diag([*MM, 1]))
    for order, signs in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)):
        picture = decode("a.nii", [upright.as_reoriented(np.column_stack([order, signs])).to_bytes()])
        np.testing.assert_array_equal(picture.arrays[""], RAS)
        assert picture[1:] == (MM, False)


@pytest.mark.parametrize(
    ("code", "stored", "sizes"),
    [
        (b"\0", RAS[::-1], (1, 2, 3)),
        (b"\2", RAS[::-1].transpose(1, 2, 0), (2, 3, 1)),
        (b"3", RAS[::-1, ::-1], (1, 2, 3)),
    ],
)
@pytest.mark.parametrize("name", ["a.hdr", "a.img.gz"])
def test_analyze_is_turned_by_its_code(code, stored, sizes, name, nib, tmp_path):
    image = nib.AnalyzeImage(stored[..., None], None, nib.AnalyzeHeader(endianness=">"))
    image.header.set_zooms((*sizes, 1))
    image.header["orient"] = code
    image.to_filename(tmp_path / name)
    found = seen(tmp_path / name)
    np.testing.assert_equal((found[""], found["mm"]), (RAS, MM))


def test_a_nifti_pair_is_trusted_and_analyze_is_not(nib, tmp_path):
    for kind, assumed in ((nib.Nifti1Pair, False), (nib.AnalyzeImage, True)):
        kind(RAS, np.eye(4)).to_filename(tmp_path / "a.hdr")
        files = [(tmp_path / name).read_bytes() for name in ("a.hdr", "a.img")]
        assert decode("a.hdr", files).orientation_assumed == assumed


def test_volumes_that_are_refused(nib):
    huge = nib.Nifti1Header()
    huge.set_data_shape((9999, 9999, 9999))
    for data, why in (
        (nib.Nifti1Image(RAS, None).to_bytes(), "which way"),
        (nib.Nifti1Image(np.stack([RAS, RAS], axis=3), np.eye(4)).to_bytes(), "not one"),
        (huge.binaryblock, "past the limit"),
    ):
        with pytest.raises(BadImage, match=why):
            decode("a.nii.gz", [gzip.compress(data)])


def test_arrays_that_are_refused():
    np.lib.format.write_array_header_1_0(
        huge := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    )
    for data, why in ((npy(np.array([{}])), "damaged"), (npy(np.array(["1"])), "numbers"), (huge.getvalue(), "limit")):
        with pytest.raises(BadImage, match=why):
            decode("a.npy", [data])


@pytest.mark.parametrize(("name", "module", "extra"), [("a.nii", "nibabel", "mri"), ("a.png", "PIL.Image", "maps")])
def test_a_missing_extra_says_how_to_install_it(name, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigurationError, match=rf"pip install '\.\[{extra}\]'"):
        decode(name, [b""])


def test_metadata_beside_the_arrays_is_passed_over():
    np.savez(file := io.BytesIO(), rnfl=np.ones((2, 2)), device="Spectralis", more={"a": 1})
    assert list(decode("maps.npz", [file.getvalue()]).arrays) == ["rnfl"]
