import pytest

from octdx.errors import OctdxError
from octdx.inputs.files import find_inputs
from octdx.storage import Location


@pytest.fixture
def folder(tmp_path):
    for name in ("b.CSV", "a.parquet", "x/c.tsv.gz", "x/old.csv", "out/t.parquet", "notes.txt", "_SUCCESS", ".d.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def test_each_file_is_found_once_without_the_excluded_and_the_output(folder):
    found = find_inputs([f"{folder}/x/*", str(folder)], [f"{folder}/**/old*"], [Location.of(folder / "out")])
    assert [file.location.name for file in found.files] == ["a.parquet", "b.CSV", "c.tsv.gz"]
    assert found.unread_files == 1


@pytest.mark.parametrize(("name", "message"), [("gone/*.csv", r"no file\."), ("notes*", "no file that ends in")])
def test_every_input_must_name_a_readable_file(folder, name, message):
    with pytest.raises(OctdxError, match=message):
        find_inputs([str(folder), f"{folder}/{name}"])


def test_workbooks_beside_exports_are_passed_over_unless_an_input_names_them(folder):
    (folder / "x/copy.xlsx").touch()
    found = find_inputs([f"{folder}/x"])
    assert (len(found.files), found.unread_files) == (2, 1)
    found = find_inputs([f"{folder}/x", f"{folder}/x/*.xlsx"])
    assert (len(found.files), found.unread_files) == (3, 0)
    assert [file.location.name for file in find_inputs([f"{folder}/x"], [f"{folder}/x/*sv*"]).files] == ["copy.xlsx"]


def test_other_text_is_read_only_where_the_input_names_its_suffix(folder):
    for name in ("notes.txt", "*.txt"):
        assert [file.location.name for file in find_inputs([f"{folder}/{name}"]).files] == ["notes.txt"]


def test_a_globs_suffix_matches_in_either_case(folder):
    assert [file.location.name for file in find_inputs([f"{folder}/*.csv"]).files] == ["b.CSV"]


def test_a_side_tables_file_is_scans_only_if_there_are_no_others(folder):
    def names(pattern):
        return [file.location.name for file in find_inputs([pattern], side_inputs=[f"{folder}/x/old.csv"]).files]

    assert (names(f"{folder}/x"), names(f"{folder}/x/old.csv")) == (["c.tsv.gz"], ["old.csv"])
