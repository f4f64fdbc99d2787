import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from octdx import ConfigurationError, OctdxError
from octdx.storage import Location, concurrently, explaining_store_errors, list_files
from octdx.storage.arrow import read_arrow, write_arrow


@pytest.fixture(params=["disk", "s3"])
def root(request, tmp_path):
    return Location.of(tmp_path if request.param == "disk" else request.getfixturevalue("bucket"))


def names(root, pattern=""):
    return [file.location.url.removeprefix(f"{root}/") for file in list_files(Location.of(f"{root}/{pattern}"))]


@pytest.mark.parametrize(
    ("where", "base", "url"),
    [
        ("b/../c", "/a", "/a/c"),
        ("/b/", "s3://bucket/a", "/b"),
        ("../b", "s3://bucket/a", "s3://bucket/b"),
        ("s3://other/b/", "/a", "s3://other/b"),
        ("file:///b", "/a", "/b"),
    ],
)
def test_relative_paths_start_at_the_base(where, base, url):
    assert Location.of(where, Location.of(base)).url == url


def test_the_top_folder_has_children_like_any_other():
    assert Location.of("/") / "a" == Location.of("/a")


def test_an_unknown_protocol_is_a_configuration_error():
    with pytest.raises(ConfigurationError, match="s4://"):
        Location.of("s4://bucket/a").exists()


def test_a_failed_write_leaves_the_old_object_and_no_draft(root):
    (file := root / "folder/table").write(b"old")
    with pytest.raises(ZeroDivisionError), file.replacing() as draft:
        draft.write_bytes(b"half")
        raise ZeroDivisionError
    assert file.read() == b"old"
    assert root.fs.find(root.path) == [file.path]


def test_create_never_overwrites(root):
    (root / "a").create(b"first")
    with pytest.raises(FileExistsError):
        (root / "a").create(b"second")
    assert (root / "a").read() == b"first"


def test_a_swap_needs_the_content_that_its_writer_saw(root):
    file = root / "folder/pointer"
    swaps = [(b"0", b"1"), (None, b"1"), (None, b"2"), (b"0", b"2"), (b"1", b"3")]
    assert [file.swap(old, new) for old, new in swaps] == [False, True, False, False, True]
    assert file.read() == b"3"


def test_of_many_swaps_at_once_on_a_disk_one_wins(tmp_path):
    (file := Location.of(tmp_path / "pointer")).write(b"old")
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: file.swap(b"old", b"%d" % number), range(8)))
    assert won.count(True) == 1 and file.read() == b"%d" % won.index(True)


def test_copying_and_removing_take_brackets_literally(root):
    (root / "a[1]/f").write(b"meant")
    (root / "a1/f").write(b"other")
    (root / "copy").copy_from(root / "a[1]/f")
    (root / "a[1]/f").remove()
    assert (root / "copy").read() == b"meant"
    assert names(root) == ["a1/f", "copy"]


def test_files_folders_and_globs(root):
    shown = ["in/a.csv", "in/b1.csv", "in/b[1].csv", "in/x/a.csv", "in/x/y/a.txt"]
    for name in (*shown, "in/.a.csv", "in/~$a.csv", "in/.trash/a.csv", "in2/a.csv", "v1.0/bare"):
        (root / name).write(b"1")
    expected = {
        "in": shown,
        "in/*.csv": shown[:3],
        "in/**/*.csv": shown[:4],
        "in/b[1].csv": ["in/b[1].csv"],
        "in/b[0-9].csv": ["in/b1.csv"],
        "in/?": shown[3:],
        "*/a.csv": ["in/a.csv", "in2/a.csv"],
        "in/a": [],
        "in/x/a.csv": ["in/x/a.csv"],
        "v1.0": ["v1.0/bare"],
        "v1.0/bare": ["v1.0/bare"],
        "absent/*.csv": [],
    }
    assert {pattern: names(root, pattern) for pattern in expected} == expected


def test_linked_folders_are_listed(tmp_path):
    root = Location.of(tmp_path)
    (root / "archive/a.csv").write(b"1")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/old").symlink_to(tmp_path / "archive")
    assert names(root, "in") == ["in/old/a.csv"]


def test_a_version_changes_with_the_content(root):
    (root / "a").write(b"1")
    (file,) = list_files(root)
    assert not file.has_changed()
    (root / "a").write(b"2")
    assert file.has_changed()


def test_a_fetched_file_is_the_listed_version_or_none(root):
    (root / "a").write(b"1")
    (file,) = list_files(root)
    fetched = file.fetch()
    (root / "a").write(b"2")
    assert (fetched, fetched.read(), fetched.open().read(), file.fetch()) == (root / "a", b"1", b"1", None)
    (root / "a").remove()
    assert file.fetch() is None


@pytest.mark.parametrize("content", [b"", b"012345"])
def test_part_of_a_file_can_be_read(root, content):
    (root / "a").write(content)
    for start, end in [(None, None), (-2, None), (-9, None), (1, 3), (2, 2), (4, 9), (None, 2), (3, None), (7, None)]:
        assert (root / "a").read(start, end) == content[start:end]


@pytest.mark.parametrize("padding", [1, 1 << 20], ids=["fetched whole", "fetched in parts"])
def test_part_of_a_working_file_can_be_read(root, padding):
    table = pa.table({"a": [bytes(padding)] * 3, "b": list("xyz")})
    write_arrow(root / "piece", table)
    assert read_arrow(root / "piece") == table
    assert read_arrow(root / "piece", ["b"]).to_pydict() == {"b": ["x", "y", "z"]}


def test_a_stores_error_keeps_the_files_name_out_of_its_message(root):
    with pytest.raises(OctdxError, match="No such file") as failure, explaining_store_errors():
        (root / "Quennell.csv").read()
    assert "Quennell" not in str(failure.value)


def test_concurrent_calls_overlap_and_keep_their_order():
    everyone = threading.Barrier(20, timeout=60)
    assert concurrently(lambda number: (everyone.wait(), number)[1], iter(range(20))) == list(range(20))


def test_a_failure_among_concurrent_calls_is_raised():
    with pytest.raises(ZeroDivisionError):
        concurrently(lambda number: 1 / number, [2, 1, 0, 3])
