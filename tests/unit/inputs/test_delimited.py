import csv
import io
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.formats import lines
from octdx.inputs.formats.quotes import is_open
from tests.unit.inputs.reading import pick, read

HEADER = "person_id,name,eye,age\n"


@pytest.mark.parametrize("block", [1, 25, 1 << 24])
def test_bad_lines_reject_only_their_rows_however_the_blocks_fall(block, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block)
    rows = read(f'\n{HEADER}a,OD,1\nb,"Lee, A",OD,2\n\n,,,\nc,Lee, A,OD,3\nd,,OD,x\n{HEADER}e,O"Hara,OS,5\nf,')
    assert [(row["source_row"], row["person_id"], row["reason"] or row["age"]) for row in rows] == [
        (1, None, "malformed_row"),
        (2, "b", 2),
        (3, None, "malformed_row"),
        (4, "d", "unreadable_value"),
        (5, "e", 5),
        (6, None, "malformed_row"),
    ]


@given(st.lists(st.text('"x ,', max_size=4), min_size=1, max_size=5))
def test_stray_quotes_never_swallow_a_row_or_move_a_value(names):
    rows = read(HEADER + "".join(f"p{at},{name},OD,{at}\n" for at, name in enumerate(names)))
    assert len(rows) == len(names)
    assert all(row["reason"] or (row["person_id"], row["age"]) == (f"p{at}", at) for at, row in enumerate(rows))


@pytest.mark.parametrize("block", [1, 25, 1 << 24])
def test_quoted_line_breaks_are_read_and_stray_quotes_spoil_only_their_lines(block, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block)
    strays = 'c,"Lee,OD,3\nd,,OD,4\ne,Kim",OD,5\nf,"Wu,OD,6\ng,"Li, A",OD,7\n'
    text = f'a,"one\n\ntwo, ""2""\n",OD,1\nb,"x\r\ny",OD,2\n{strays}'
    rows = read(HEADER + text * 12, keep=["name"])
    bad = "malformed_row"
    assert [row["reason"] or row["age"] for row in rows] == [1, 2, bad, 4, bad, bad, 7] * 12
    assert (rows[-7]["keep:name"], rows[-1]["source_row"]) == ('one\n\ntwo, "2"', 84)


@pytest.mark.slow
@given(st.lists(st.text('"x,\n', max_size=5), min_size=1, max_size=12), st.integers(1, 40), st.integers(1, 8))
def test_a_file_that_is_cut_at_any_block_gives_the_rows_of_the_whole(names, block, cut):
    text = HEADER + "p,,OD,1\n" * 70 + "".join(f"p{at},{name},OD,{at}\n" for at, name in enumerate(names))
    with patch.object(lines, "BLOCK_BYTES", block):
        parts = [read(text, parts=blocks, keep=["name"]) for blocks in (range(cut), range(cut, 1000))]
    assert parts[0] + parts[1] == read(text, keep=["name"])


@given(st.text('"x,', max_size=9))
def test_a_line_is_open_exactly_where_a_parser_reads_on(line):
    records = list(csv.reader(io.StringIO(f"a,{line}\nb\n")))
    assert is_open(f"a,{line}", ",") == is_open(line, ",") == (len(records) == 1)


@given(st.text('"x, ', max_size=7))
def test_a_line_has_the_same_cells_in_a_plain_block_and_beside_an_odd_line(name):
    text = f"{HEADER}a,{name},OD,1\n"
    assert read(text, keep=["name"])[0] == read(text + "odd\n", keep=["name"])[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_whole_wherever_a_read_ends(encoding, end, monkeypatch):
    monkeypatch.setattr(lines, "_LINE_BYTES", 2)
    written = ["é", "", "abcé", "ab", "ééé", "a"]
    assert list(lines.Lines(io.BytesIO(end.join(written).encode(encoding)), encoding, gzipped=False)) == written


def test_a_second_header_in_another_order_fails_the_file():
    with pytest.raises(OctdxError, match="Record 2 is a second header"):
        read("person_id,eye,age,quality\na,OD,20,30\nperson_id,eye,quality,age\nb,OD,30,20\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_setting(tmp_path, encoding):
    (file := tmp_path / "a.csv").write_text("person_id,eye\nZoë,OD\n", encoding)
    with pytest.raises(ConfigurationError, match="encoding = "):
        read(file)
    assert pick(read(file, encoding=encoding), "person_id") == ["Zoë"]
