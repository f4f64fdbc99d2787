import pytest

from octdx.errors import ConfigurationError
from tests.unit.inputs.reading import pick, read


@pytest.mark.parametrize("name", ["axial_length_mm", " Axial Length [mm] ", "AXIAL.LENGTH", "AL"])
def test_names_match_whatever_their_case_and_punctuation(name):
    (row,) = read(f"{name},Pat-ID:,Laterality,RNFL T (µm)\n23.5,007,l,71\n")
    assert (row["axial_length_mm"], row["person_id"], row["eye"], row["rnfl_t_um"]) == (23.5, "007", "OS", 71)


def test_a_layouts_name_beats_the_own_name_which_beats_an_alias():
    text = "person_id,eye,AL,axial_length_mm,biometer\na,OD,21,22,23\n"
    assert pick(read(text), "axial_length_mm") == [22]
    assert pick(read(text, columns={"axial_length_mm": "Biometer"}), "axial_length_mm") == [23]


def test_a_column_that_the_layout_claims_is_not_also_read_by_its_name():
    (row,) = read("person_id,eye,age,rnfl_1\na,OD,30,99\n", columns={"quality": "age", "rnfl_clock_1_um": "rnfl_1"})
    assert (row["age"], row["quality"], row["rnfl_clock_1_um"]) == (None, 30, 99)


def test_a_file_with_octdxs_own_name_is_read_beside_those_with_the_layouts():
    assert pick(read("person_id,eye\na,OD\n", columns={"eye": "Side"}), "eye") == ["OD"]
    with pytest.raises(ConfigurationError, match="no such column"):  # but another id would be another person
        read("PatientID,eye\na,OD\n", columns={"person_id": "Study no."})


@pytest.mark.parametrize("names", ["x,y", "age,age_at_scan"])
def test_a_misspelt_layout_name_never_falls_back_to_another_column(names):
    with pytest.raises(ConfigurationError, match="no such column"):
        read(f"person_id,eye,{names}\na,OD,40,50\n", columns={"age": "age_at_scann"})


@pytest.mark.parametrize("names", ["age,age", "Age,AGE", "al,axial_length"])
def test_a_repeated_name_is_refused(names):
    with pytest.raises(ConfigurationError, match="Columns 3 and 4"):
        read(f"person_id,eye,{names}\na,OD,22,23\n")


def test_the_layout_settles_a_repeat_and_unread_columns_may_repeat():
    assert pick(read("person_id,eye,Age,AGE,x,x\na,OD,1,2,3,4\n", columns={"age": "AGE"}), "age") == [2]


def test_a_file_without_a_header_is_refused_without_quoting_it():
    with pytest.raises(ConfigurationError, match="no column person_id") as error:
        read("Zebedee,OD\nb,OS\n")
    assert "Zebedee" not in str(error.value)


def test_carried_columns_stay_text():
    (row,) = read("person_id,eye,Ward\na,OD,01\n", keep=["ward", "absent"])
    assert (row["keep:ward"], row["keep:absent"]) == ("01", None)


@pytest.mark.parametrize(
    ("name", "layout"), [("DOB", {}), ("DOB", {"ignore": ["birth_date"]}), ("geb", {"columns": {"birth_date": "Geb."}})]
)
def test_birth_dates_cannot_be_carried(name, layout):
    with pytest.raises(ConfigurationError, match="Birth dates"):
        read(f"person_id,eye,{name}\na,OD,1950-01-01\n", keep=[name], **layout)
