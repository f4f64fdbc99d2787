import pytest
from hypothesis import given
from hypothesis import strategies as st

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.formats import delimited
from tests.unit.inputs.reading import pick, read

HEADER = "person_id,name,eye,age\n"


@pytest.mark.parametrize("block", [1, 25, 1 << 24])
def test_bad_lines_reject_only_their_rows_however_the_blocks_fall(block, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", block)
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
    try:
        rows = read(HEADER + "".join(f"p{at},{name},OD,{at}\n" for at, name in enumerate(names)))
    except OctdxError as error:
        assert "quote is still open" in str(error)
    else:
        assert len(rows) == len(names)
        assert all(row["reason"] or (row["person_id"], row["age"]) == (f"p{at}", at) for at, row in enumerate(rows))


def test_two_stray_quotes_fail_the_file_at_the_first():
    with pytest.raises(OctdxError, match="record 2 "):
        read(f'{HEADER}a,,OD,1\nb,"Lee,OD,2\nc,Kim",OD,3\n')


def test_a_second_header_in_another_order_fails_the_file():
    with pytest.raises(OctdxError, match="Record 2 is a second header"):
        read("person_id,eye,age,quality\na,OD,20,30\nperson_id,eye,quality,age\nb,OD,30,20\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_setting(tmp_path, encoding):
    (file := tmp_path / "a.csv").write_text("person_id,eye\nZoë,OD\n", encoding)
    with pytest.raises(ConfigurationError, match="encoding = "):
        read(file)
    assert pick(read(file, encoding=encoding), "person_id") == ["Zoë"]
