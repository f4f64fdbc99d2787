"""Text as people save it."""

import csv
import gzip
import io
from datetime import date

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.formats import limits, lines
from tests.unit.inputs.reading import pick, read

ROW = st.fixed_dictionaries(
    {
        "person_id": st.text("0123456789Aé-", min_size=2, max_size=5),
        "eye": st.sampled_from(["OD", "OS"]),
        "exam_date": st.none() | st.dates(date(1990, 1, 1), date(2025, 1, 1)),
        "axial_length_mm": st.none() | st.integers(1500, 3500).map(lambda hundredths: hundredths / 100),
        "remark": st.text('ab "\n', max_size=6) | st.sampled_from(["a,b", "a;b", "a\tb", "a,\nb"]),
    }
)


@settings(max_examples=80)
@given(st.lists(ROW, min_size=1, max_size=5), st.data())
def test_random_tables_in_random_dialects_are_read_back(rows, data):
    def choose(*choices):
        return data.draw(st.sampled_from(choices))

    names = data.draw(st.permutations(list(rows[0])))
    end, gap, pad, decimal = choose("\n", "\r\n"), choose("", "NA", "n/a"), choose("", " "), choose(".", ",")
    pattern = choose("%Y-%m-%d", "%Y/%m/%d 09:30", "%d %b %Y", "%B %d, %Y", "%Y%m%d")
    blank = choose([], [[]], [[""] * len(names)])

    def written(value):
        if isinstance(value, float):
            return str(value).replace(".", decimal)
        return gap if value is None else value.strftime(pattern) if isinstance(value, date) else value

    text = io.StringIO()
    quoting = choose(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    writer = csv.writer(text, delimiter=choose(",", ";", "\t", "|"), lineterminator=end, quoting=quoting)
    writer.writerows(choose([], [["Export, 2024; all sites"], []], [["Site", "Leipzig"]]))
    writer.writerow(map(choose(str, str.upper, lambda name: name.replace("_", " ").title()), names))
    for row in rows:
        writer.writerows([[pad + written(row[name]) + pad for name in names], *blank])
    found = read(choose("", "\ufeff") + text.getvalue(), decimal=decimal, keep=["remark"])
    assert found == read(pd.DataFrame(rows), keep=["remark"])
    assert pick(found, "axial_length_mm") == pick(rows, "axial_length_mm")


@pytest.mark.parametrize(
    "above", ["sep=;\n", "IOLMaster 700\nExported;2024-02-01\n\n", "Patient ID;all\n", 'The "big" study, wave 2;;;\n']
)
def test_a_title_is_skipped_also_where_exports_are_joined(above):
    text = f'{above}Pat_ID;Eye_Side;"AL\n(mm)";Name\n007;OD;23.5;Lee\n'
    assert [(row["person_id"], row["axial_length_mm"]) for row in read(text)] == [("007", 23.5)]
    assert pick(read(text.replace("\n(mm)", "") * 2), "reason") == [None, None]


def test_a_record_above_the_header_is_never_taken_for_a_title():
    text = "007,OD,50\nperson_id,eye,age\n008,OD,60\n"
    with pytest.raises(ConfigurationError, match="header_row = 2"):
        read(text)
    assert pick(read(text, header_row=2), "age") == [60]


def test_two_header_rows_are_joined():
    rows = read("Title\nperson_id,age,OD,,OS,\n,,AL,rnfl_t,AL,rnfl_t\n7,50,23,70,24,80\n", header_rows=2)
    assert [(row["eye"], row["axial_length_mm"], row["rnfl_t_um"]) for row in rows] == [("OD", 23, 70), ("OS", 24, 80)]


@pytest.mark.parametrize(
    ("name", "cells", "whole"),
    [
        ("unused", ["123", "1"], True),
        ("rnfl_t_um", ["123.4", "12"], False),
        ("rnfl_t_um", ["123.45", "123.4"], False),
        ("rnfl_t_um", ["123.4", ""], False),
        ("rnfl_t_um", ["123", "12"], False),
        ("rnfl_t_um", ["70"], False),
        ("rnfl_t_um", ["123", "70"], True),  # 700 is too thick
        ("rnfl_t_um", ["123.4", "12.5"], True),
        ("rnfl_t_um", ["123.4", "NA"], True),
        ("rnfl_t_um", ["123.4", '"12"'], True),
        ("exam_date", ["2024-02-1"], False),
        ("exam_date", ["2024-02-01"], True),
        ("label", ["0", "1"], True),
        ("site", ["Leeds", "Lee"], False),
        ("site", ["Leeds", "York", "York"], True),
    ],
)
def test_a_last_line_without_its_break_is_used_only_if_it_is_seen_to_be_whole(name, cells, whole):
    text = f"person_id,eye,{name}\n" + "\n".join(f"p{at},OD,{cell}" for at, cell in enumerate(cells))
    rows, clean = read(text), read(text + "\n")
    assert rows[:-1] == clean[:-1]
    assert rows[-1] == clean[-1] if whole else "add a line break" in rows[-1]["detail"]


def test_a_file_cut_at_any_byte_never_gives_a_wrong_value():
    start, last = "person_id,eye,exam_date,rnfl_t_um\na,OD,2024-02-11,101.2\n", "b12,OS,2024-02-12,123.4"
    whole = read(f"{start}{last}\n")
    for length in range(1, len(last)):
        assert pick(read(start + last[:length]), "reason") == [None, "malformed_row"]
    assert read(start + last) == whole


def test_what_is_appended_after_an_unfinished_line_is_not_read():
    found = lines.Lines(stream := io.BytesIO(b"a\nb,12"), "utf-8", gzipped=False)
    assert list(found) == ["a", "b,12"]
    stream.write(b"3.4\n")
    stream.seek(6)
    assert found.take(100) == b""


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", lambda: b"person_id,eye\n" + b"7,OD\n" * 99 + b"x" * 1_000_001, "characters in a line"),
        ("a.csv", lambda: b"x," * 600_000, "characters in a line"),
        ("a.csv", lambda: b"person_id,eye" + b",x" * limits.COLUMNS + b"\n", "20,000 columns"),
        ("a.csv.gz", lambda: gzip.compress(b"person_id,eye\n" + (b" " * 9999 + b"\n") * 3000), "compressed size"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data())
    with pytest.raises(OctdxError, match=f"past the limit .*{message}"):
        read(tmp_path / name)
