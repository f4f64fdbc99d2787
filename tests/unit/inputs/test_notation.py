"""Units, signs, missing-value codes, sites, rows for both eyes, and presets."""

import pandas as pd
import pytest

from octdx.conditions import REGISTRY, find_condition
from octdx.errors import ConfigurationError
from octdx.inputs.layout import Layout
from octdx.inputs.layout.presets import keys_of, preset_names
from octdx.schema.columns import EYE
from tests.toy import Asymmetry
from tests.unit.inputs.reading import frame, outcomes, pick, read


def test_units_and_signs_give_exactly_the_clean_values():
    clean = frame(rnfl_t_um=[95.3], rnfl_um=[[95.3] * 128], disc_fovea_angle_deg=[7.5], age=[50], al=[23.45])
    other = frame(rnfl_t_um=[0.0953], rnfl_um=[[0.0953] * 128], disc_fovea_angle_deg=[-7.5], age=[600], al=[23450])
    units = {"rnfl_*": "mm", "age": "months", "axial_length_mm": "µm"}
    assert read(other, units=units, negate="disc_fovea_angle_deg") == read(clean)


def test_thickness_in_mm_is_named():
    assert 'units = { "*_um" = "mm" }' in read(frame(gcipl_um=[0.081]), condition="ms")[0]["detail"]


def test_missing_codes_apply_to_every_column_or_to_some_but_not_to_ids():
    assert outcomes("age", ["/", "99.0", "-9", "98"], missing=["/", 99, -9]) == [None, None, None, 98]
    assert outcomes("age", ["99,0", "n.d."], missing=[99, "N.D."], decimal=",") == [None, None]
    assert outcomes("age", [99], missing={"rnfl_*": 99}) == [99]
    assert outcomes("sex", [9], missing=[9]) == outcomes("exam_date", ["/"], missing=["/"]) == [None]
    assert outcomes("person_id", ["99"], missing=[99]) == ["99"]


def test_ids_can_be_unique_only_within_a_site():
    rows = read("person_id,eye,site\n1,OD,A\n1,OD,B\n1,OD,\n2,OD,A:1\n", ids_per_site=True)
    assert [row["reason"] or row["person_id"] for row in rows] == ["A:1", "B:1", "missing_value", "unreadable_value"]
    with pytest.raises(ConfigurationError, match="no column site"):
        read("person_id,eye\n1,OD\n", ids_per_site=True)


def test_a_repeated_name_is_chosen_by_its_number():
    assert pick(read("person_id,eye,Total,Total\na,OD,90,70\n", columns={"rnfl_g_um": "Total #2"}), "rnfl_g_um") == [70]


@pytest.mark.parametrize("names", ["rnfl_t_OD,rnfl_t_OS", "R_rnfl_t,L_rnfl_t", "RNFL T right (µm),Left eye RNFL T"])
def test_a_row_for_both_eyes_is_two_scans(names):
    long = "person_id,age,eye,rnfl_t\n7,50,OD,70\n7,50,OS,80\n"
    assert read(f"person_id,age,{names}\n7,50,70,80\n") == [row | {"source_row": 1} for row in read(long)]


def test_each_eye_of_a_row_has_its_own_fate():
    rows = read("person_id,rnfl_t_R,rnfl_t_L,AL_R\na,70,,23\nb,x,80,24\n", fellow_eye="axial_length_mm")
    assert pick(rows, "reason") == [None, "not_scanned", "unreadable_value", None]
    assert (rows[3]["axial_length_mm"], rows[3]["notes"], rows[0]["notes"]) == (24, "axial_length_mm_fellow_eye", None)


def test_profiles_of_both_eyes_share_a_row():
    points = {f"{eye}_rnfl_{point}": [value] for eye, value in (("R", 70), ("L", 80)) for point in range(128)}
    assert pick(read(pd.DataFrame({"person_id": "a", **points})), "series") == [[70] * 128, [80] * 128]


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        ("person_id,rnfl_t,rnfl_s,rnfl_n,AL_R,AL_L", {}, "no column eye"),
        ("person_id,rnfl_t_R,rnfl_t_L,len_R", {"columns": {"axial_length_mm": "len_R"}}, "mark out of the name"),
        ("person_id,rnfl_t_R,rnfl_t_L,rnfl_t", {}, "could both be"),
        ("person_id,eye,AL", {"fellow_eye": "axial_length_mm"}, "a row for each"),
        ("person_id,eye", {"units": {"rnfl_*": "inch"}}, "cannot take 'inch'"),
        ("person_id,eye", {"units": {"rnlf_*": "mm"}}, "cannot take 'rnlf_"),
        ("person_id,eye", {"preset": "cirus"}, "Did you mean 'cirrus'"),
        ("person_id,eye", {"quality_ok": {"QS": "OK"}}, "no such column"),
    ],
)
def test_what_would_be_a_guess_is_refused(text, layout, message):
    with pytest.raises(ConfigurationError, match=message):
        read(text + "\n", **layout)


def test_a_condition_without_eyes_has_null_ones():
    class Eyeless(Asymmetry):
        columns = tuple(column for column in Asymmetry().columns if column != EYE)

    (row,) = read("person_id,pressure_mmhg,size_R,size_L\na,15,1,2\n", condition=Eyeless())
    assert (row["eye"], row["pressure_mmhg"], row["reason"]) == (None, 15, None)


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_names_real_columns_and_survives_a_round_trip(name):
    declared = {column.name for each in REGISTRY for column in find_condition(each).columns}
    assert declared >= set(keys_of(name)["preset"].get("names", ()))
    layout = Layout.of({"preset": name})
    assert Layout.of(layout.model_dump()) == layout
    assert layout.device in layout.model_dump_json()


def test_cirrus_has_its_names_codes_and_quality_scale():
    text = "Patient ID,SIGNALSTRENGTH_OD,SIGNALSTRENGTH_OS,QUADRANT_T_OD,QUADRANT_T_OS\na,6,5,70,71\nb,25,9,70,999\n"
    rows = read(text, preset="Cirrus")
    assert [row["reason"] or row["rnfl_t_um"] for row in rows] == [70, "low_quality", "implausible_value", None]
    assert read(text, preset="cirrus", min_quality=5)[1]["reason"] is None


def test_topcon_has_its_names_and_quality_scale():
    text = "Patient ID,DOB,Eye,Capture Date,TopQ Image Quality,Total,Total,4_T\na,00/00/0000,R,2024/02/01,{},1,2,70\n"
    assert [read(text.format(each), preset="topcon")[0]["reason"] for each in (44, 45)] == ["low_quality", None]
    assert pick(read(text.format(45), preset="topcon"), "rnfl_t_um") == [70]


def test_spectralis_turns_its_own_angle_round_and_not_ours():
    theirs = read(frame(FoDi=[-7]), preset="spectralis", columns={"disc_fovea_angle_deg": "FoDi"})
    assert theirs == read(frame(disc_fovea_angle_deg=[7]), preset="spectralis") == read(frame(disc_fovea_angle=[7]))


def test_corvis_has_its_encoding_names_and_verdicts(tmp_path):
    header = "Last Name:;Pat-ID:;Exam Eye:;QS;Pachy [µm];SP A1;DA Ratio Max (2mm);Integrated Radius [mm^-1]\n"
    rows = "Müller, A;007;Left;OK;540;101,5;4,2;7,9\nLee;008;Right;Blinking;540;99;4;8\n"
    (file := tmp_path / "a.csv").write_text(header + rows, "latin-1")
    good, poor = read(file, condition="keratoconus", preset="corvis", decimal=",")
    assert [good[name] for name in ("pachy_um", "spa1", "dar2", "integrated_radius")] == [540, 101.5, 4.2, 7.9]
    assert (good["reason"], poor["reason"]) == (None, "low_quality")
