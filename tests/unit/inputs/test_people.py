import pytest

from octdx.errors import OctdxError
from octdx.inputs.layout import Layout
from octdx.inputs.people import read_people
from octdx.storage import Location


@pytest.fixture
def people(tmp_path):
    def people(text, **layout):
        (tmp_path / "list.csv").write_text(text)
        return read_people(Location.of(tmp_path / "list.csv"), Layout.of(layout)).to_pylist()

    return people


def test_ids_are_typed_as_the_scans_are(people):
    assert people("Patient ID\n 007\n\nZoe\N{COMBINING DIAERESIS}", encoding="utf-16") == ["007", "Zoë"]
    assert people("Withdrawals\nperson_id;when\n7;May\n") == ["7"]
    assert people("person_id\n") == []


@pytest.mark.parametrize("rows", ["NA", "1.23E+11", "7,8", '"7\n8"', '7"'])
def test_an_unreadable_row_is_an_error(people, rows):
    with pytest.raises(OctdxError, match="record 2 has no readable person_id"):
        people(f"person_id\n1\n{rows}\n")


@pytest.mark.parametrize("text", ["007\n008\n", "007\nperson_id\n008\n"])
def test_a_list_needs_its_header_first(people, text):
    with pytest.raises(OctdxError, match=r"first line|too full for a title"):
        people(text)


def test_ids_within_sites_match_or_are_refused(people):
    assert people("person_id,site\n1,A\nB:2,\n", ids_per_site=True) == ["A:1", "B:2"]
    assert people("person_id\n1\n", ids_per_site=True, constants={"site": 3}) == ["3:1"]
    with pytest.raises(OctdxError, match="has no site"):
        people("person_id\n1\n", ids_per_site=True)
