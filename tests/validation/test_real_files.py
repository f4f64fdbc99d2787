"""Public files, read as they are, against what pandas reads."""

import tomllib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from octdx.scoring.measuring import narrow_rows
from octdx.scoring.visits import choose_scans
from octdx.storage import Location
from tests.unit.inputs.reading import read, reader_of

SECTORS = ("t", "ts", "ns", "n", "ni", "ti", "g")
GRAPE = """
sheet = "Baseline"
header_rows = 2
missing = ["/"]
constants = { label = 1 }
[columns]
person_id = "Subject Number"
rnfl_g_um = "OCT RNFL thickness Mean"
rnfl_s_um = "OCT RNFL thickness S"
rnfl_n_um = "OCT RNFL thickness N"
rnfl_i_um = "OCT RNFL thickness I"
rnfl_t_um = "OCT RNFL thickness T"
"""
DUESSELDORF = """
codes = { sex = { 1 = "M", 2 = "F" } }
constants = { sector_convention = 45 }
[columns]
person_id = "pat"
""" + "".join(f'rnfl_{arc}_um = "PAP_RNFL_{arc.upper()}"\n' for arc in SECTORS)
CORVIS = 'columns = { a1_velocity = "AV1", radius_mm = "HCR", integrated_radius = "IR", dar2 = "DA_Ratio" }'
JHU = 'columns = { gcipl_um = "thickness_GCIP_um" }\nconstants = { eye = "OD" }'


def scans_of(file, layout="", condition="glaucoma"):
    assert len(layout.strip().splitlines()) <= 12
    scans = pd.DataFrame(read(file, condition=condition, **tomllib.loads(layout)))
    assert scans["reason"].isna().all()
    return scans


def assert_same(scans, expected, **names):
    for ours, theirs in names.items():
        pd.testing.assert_series_equal(scans[ours], expected[theirs], check_dtype=False, check_names=False, rtol=1e-12)


def test_a_researchers_workbook(public_data):
    file = public_data / "grape_quadrants/VF and clinical information.xlsx"
    expected = pd.read_excel(file, header=None, skiprows=2, na_values="/", dtype={0: str}, engine="openpyxl")
    scans = scans_of(file, GRAPE)
    assert len(scans) == 263
    assert_same(scans, expected, person_id=0, eye=1, age=2, sex=3)
    assert_same(scans, expected, rnfl_g_um=11, rnfl_s_um=12, rnfl_n_um=13, rnfl_i_um=14, rnfl_t_um=15)


def test_a_row_for_both_eyes(public_data):
    expected = pd.read_csv(file := public_data / "duesseldorf_sectors/pap_rnfl.csv", dtype={"pat": str})
    expected["sex"] = expected["sex"].map({1: "M", 2: "F"})
    scans = scans_of(file, DUESSELDORF)
    assert (len(scans), scans["age"].isna().sum()) == (2 * 97, 2)
    for eye, mark in (("OD", "R"), ("OS", "L")):
        names = {f"rnfl_{arc}_um": f"{mark}_PAP_RNFL_{arc.upper()}" for arc in SECTORS}
        own = scans[scans["eye"] == eye].reset_index()
        assert_same(own, expected, person_id="pat", age="age", sex="sex", **names)


def test_corvis_measurements(public_data):
    scans = scans_of(file := public_data / "corvis_controls/all_eyes.csv", CORVIS, "keratoconus")
    assert len(scans) == 202
    unmapped = {
        "person_id": "patient_id",
        "eye": "eye",
        "pachy_um": "CCT",
        "spa1": "SPA1",
        "arth": "ARTh",
        "cbi": "CBI",
    }
    assert_same(scans, pd.read_csv(file), **unmapped, **tomllib.loads(CORVIS)["columns"])


def test_macular_layers(public_data):
    scans = scans_of(file := public_data / "jhu_ms_layers/thickness_features.csv", JHU, "ms")
    assert scans["label"].value_counts().to_dict() == {0: 14, 1: 21}
    assert_same(scans, pd.read_csv(file), person_id="subject_id", gcipl_um="thickness_GCIP_um")


def test_a_raw_circle_scan(public_data):
    (scan,) = scans_of(public_data / "spectralis_circle/circle.vol.gz").to_dict("records")
    expected = pd.read_csv(public_data / "spectralis_circle/profiles.csv").filter(like="rnfl_").iloc[0]
    assert (scan["person_id"], scan["eye"], np.mean(scan["series"])) == ("00042", "OD", pytest.approx(110.9, abs=0.05))
    np.testing.assert_allclose(scan["series"], expected, atol=0.006)


LEI = """
constants = { sector_convention = 40 }
covariates.people = { input = "person.csv", columns = { person_id = "person" } }
[columns]
person_id = "person"
""" + "".join(f'rnfl_{arc}_um = "oct.{arc.upper()}"\n' for arc in SECTORS[:6])
OASIS_2 = """
columns = { follow_up_years = "MR Delay" }
units = { follow_up_years = "days" }
"""


def used_scans(file, condition, layout):
    reader = reader_of(condition=condition, **tomllib.loads(layout))
    batches = list(reader.read_file(Location.of(file)))
    used = choose_scans(pa.concat_tables(map(narrow_rows, batches))).order
    return pa.concat_tables(scans.table for scans in batches).take(np.sort(used)).to_pandas()


def test_every_visit_of_the_lei_series_is_used(public_data, monkeypatch):
    monkeypatch.chdir(public_data / "lei_series")
    expected = pd.read_csv("reliable.csv").merge(pd.read_csv("person.csv"), "left", ["person", "eye"])
    found = used_scans("reliable.csv", "glaucoma", LEI)
    np.testing.assert_array_equal(found[["visit", "age", "rnfl_ti_um"]], expected[["visit", "age", "oct.TI"]])


def test_every_visit_of_oasis_2_is_used(public_data):
    expected = pd.read_csv(file := public_data / "oasis2/oasis_longitudinal.csv")
    found = used_scans(file, "dementia", OASIS_2)
    np.testing.assert_array_equal(found[["visit", "nwbv"]], expected[["Visit", "nWBV"]])
    np.testing.assert_allclose(found["follow_up_years"], expected["MR Delay"] / 365.25, atol=1e-9)
