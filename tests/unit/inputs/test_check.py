import re
import tomllib

import pytest
from typer.testing import CliRunner

from octdx.cli.commands import app
from tests.cohorts import cohort

HEADER = "Pat;Sex;Exam Date;AL;disc_fovea_angle;R_PAP_RNFL_T;R_PAP_RNFL_S;R_PAP_RNFL_N;R_PAP_RNFL_I;"
STUDY = (
    f"{HEADER}L_PAP_RNFL_T;L_PAP_RNFL_S;L_PAP_RNFL_N;L_PAP_RNFL_I\n"
    f"1;1;01.02.2024;23,5;-7{';0,07;0,12' * 4}\n"
    f"2;2;25.02.2024;999;-8{';0,08;0,13' * 4}\n"
    f"3;2;01.03.2024;/;-6{';0,08' * 8}\n"
)


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check(*arguments):
        before = set(tmp_path.rglob("*"))
        done = CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)
        assert set(tmp_path.rglob("*")) == before
        return done

    return check


def draft_in(done):
    return done.stdout.partition("--layout FILE:\n")[2]


def test_the_draft_is_a_layout_that_reads_the_file_once_its_gaps_are_filled(check, tmp_path):
    (tmp_path / "study.csv").write_text(STUDY)
    done = check("glaucoma", "study.csv")
    assert done.exit_code == 2
    assert 'codes = { sex = { 1 = "?", 2 = "?" } }' in draft_in(done)
    (tmp_path / "layout.toml").write_text(draft_in(done).replace('"?"', '"M"', 1).replace('"?"', '"F"'))
    done = check("glaucoma", "study.csv", "--layout", "layout.toml")
    assert (done.exit_code, draft_in(done)) == (0, "")
    for line in (
        "rnfl_t_um +R_PAP_RNFL_T and L_PAP_RNFL_T +um, from mm +6 of 6 +70 to 80",
        "disc_fovea_angle_deg +disc_fovea_angle +deg, negated +6 of 6 +6 to 8",
        "axial_length_mm +AL +mm +2 of 6 +23.5 to 23.5",
        "exam_date .* 2024-02-01 to 2024-03-01",
        r"sex .* F \(4\), M \(2\)",
        "6 scans read, 6 usable",
    ):
        assert re.search(line, done.stdout), line


def test_rejects_joins_and_bad_files_are_all_reported(check, tmp_path, sector_model):
    scans = cohort(10, seed=2, form="sectors").astype({"rnfl_t_um": object}).fillna({"axial_length_mm": 23})
    scans.loc[[2, 5], "rnfl_t_um"] = "[bold]"
    (tmp_path / "in").mkdir()
    scans.drop(columns="axial_length_mm").to_csv(tmp_path / "in/a.csv", index=False)
    (tmp_path / "in/bio.csv").write_text(
        scans[["person_id", "eye", "axial_length_mm"]][:15].to_csv(index=False) + "x\n"
    )
    (tmp_path / "in/damaged.parquet").write_text("x")
    (tmp_path / "layout.toml").write_text('covariates.bio.input = "in/bio.csv"')
    sector_model.save(tmp_path / "model")
    for options in ([], ["--model", "model"]):
        done = check("glaucoma", "in", "--layout", "layout.toml", *options)
        assert done.exit_code == 1
        assert re.search(r"damaged.*\n.*damaged.parquet", done.stderr)
        assert "matches 15 of 20 scans (75.0%)" in done.stdout
        assert re.search(r"2 unreadable_value: rnfl_t_um is not a number.*\n.*a.csv, row 3, 6", done.stdout)
        assert re.search(r"1 malformed_row.*\n.*bio.csv, row 16", done.stdout)


def test_a_preset_and_a_side_tables_settings_are_drafted(check, tmp_path):
    (tmp_path / "a.csv").write_text("Patient ID,Eye,4_T,4_S,4_N,4_I\n1,R,70,120,70,120\n")
    (tmp_path / "bio.csv").write_text("Pat_ID;AL\n1;23,5\n")
    (tmp_path / "layout.toml").write_text('covariates.bio = { input = "bio.csv", preset = "iolmaster" }')
    draft = draft_in(check("glaucoma", "a.csv", "--layout", "layout.toml"))
    (tmp_path / "layout.toml").write_text(draft)
    assert 'preset = "topcon"' in draft
    assert "matches 1 of 1 scans" in check("glaucoma", "a.csv", "--layout", "layout.toml").stdout


def test_an_offered_feature_is_read(check, tmp_path):
    (tmp_path / "a.csv").write_text("person_id,eye,INL\n1,R,31.5\n2,R,33\n")
    assert check("ms", "a.csv").exit_code == 2
    assert re.search("INL +INL +2 of 2 +31.5 to 33", check("ms", "a.csv", "--feature", "INL").stdout)


@pytest.mark.parametrize(
    ("header", "cells", "drafted"),
    [
        ([f"P{point:02d}" for point in range(1, 129)], 128, 'rnfl_um = "P"'),
        ([f"RNFLT{point}" for point in range(1, 257)], 256, 'rnfl_um = "RNFLT"'),
        (["oct.T", "oct.TS", "oct.NS", "oct.N", "oct.NI", "oct.TI"], 6, 'rnfl_ts_um = "oct.TS"'),
        (
            [f"{layer} {side} (um)" for layer in ("GCL", "pRNFL") for side in ("Temp", "Sup", "Nas", "Inf")],
            8,
            "pRNFL Inf",
        ),
    ],
    ids=["P01", "RNFLT1", "sectors", "quadrants"],
)
def test_measurements_under_other_names_are_drafted(check, tmp_path, header, cells, drafted):
    (tmp_path / "a.csv").write_text(f"id,person,eye,{','.join(header)}\n1,7,R{',80' * cells}\n")
    (tmp_path / "layout.toml").write_text(draft := draft_in(check("glaucoma", "a.csv")))
    assert drafted in draft
    assert 'person_id = "person"' in draft
    assert "1 scans read" in check("glaucoma", "a.csv", "--layout", "layout.toml").stdout


@pytest.mark.parametrize("top", ["Patient ID,Eye,RNFL,,,\n,,T,S,N,I", ",,RNFL,,,\nPatient ID,Eye,T,S,N,I"])
def test_two_header_rows_are_drafted(check, tmp_path, top):
    (tmp_path / "a.csv").write_text(f"{top}\n7,R,70,120,70,120\n")
    (tmp_path / "layout.toml").write_text(draft_in(check("glaucoma", "a.csv")))
    assert "1 scans read, 1 usable" in check("glaucoma", "a.csv", "--layout", "layout.toml").stdout


def test_a_measurement_is_never_drafted_as_the_id(check, tmp_path):
    (tmp_path / "a.csv").write_text("eye,pattern_sd,choroid,case_severity,rnfl_g\nR,1.5,250,2,90\n")
    assert 'person_id = "?"' in draft_in(check("glaucoma", "a.csv"))


def test_each_columns_decimal_mark_is_drafted(check, tmp_path):
    (tmp_path / "a.csv").write_text("person_id;eye;age;AL;rnfl_g\n7;R;50.5;23,5;90.5\n")
    assert 'decimal = { "*" = ".", axial_length_mm = "," }' in draft_in(check("glaucoma", "a.csv"))


def test_a_measurement_with_a_decimal_comma_is_never_drafted_as_a_missing_value(check, tmp_path):
    (tmp_path / "a.csv").write_text("person_id;eye;age;rnfl_g\n7;R;66,0;88,0\n8;R;50,5;90,5\n9;R;51,5;999,0\n")
    draft = tomllib.loads(draft_in(check("glaucoma", "a.csv")))
    assert draft == {"decimal": ",", "missing": {"rnfl_g_um": ["999,0"]}}


def test_a_file_without_a_header_shows_nobodys_values(check, tmp_path):
    (tmp_path / "a.csv").write_text("Zebedee,R,1951-03-04,71.5\nb,L,1952-03-04,72.5\n")
    (tmp_path / "b.csv").write_text("person_id,eye,rnfl_g\n7,R,90\n")
    (tmp_path / "layout.toml").write_text('covariates.bio.input = "a.csv"')
    for arguments in (["a.csv"], ["b.csv", "--layout", "layout.toml"]):
        done = check("glaucoma", *arguments)
        assert "must name the columns" in done.stderr
        assert not re.search("Zebedee|1951|71.5", done.output)
    assert check("glaucoma", "*.csv", "--exclude", "a.*").exit_code == 0
