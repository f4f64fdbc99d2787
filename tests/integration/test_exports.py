"""From devices' exports and side tables to published tables."""

import os
import re
import shlex
from pathlib import Path
from textwrap import dedent

import pandas as pd
import pytest

from octdx.errors import ConfigurationError
from octdx.pipeline.run import Options
from tests.cohorts import cohort
from tests.running import assert_same_rows, command, published, score, succeed, write

GUIDE = Path(__file__).parents[2] / "docs/reference/check.md"
BIOMETRY = ["person_id", "eye", "axial_length_mm"]


def test_a_new_side_row_rescores_only_its_piece_and_a_broken_join_publishes_nothing(scans, model, tmp_path, output):
    scans = scans.fillna({"axial_length_mm": 23.5})
    for name, part in (("a", scans[:100]), ("b", scans[100:])):
        write(part.drop(columns="axial_length_mm"), tmp_path / f"in/{name}.parquet")
    layout = {"covariates": {"biometry": {"input": str(side := tmp_path / "in/biometry.parquet")}}}

    def night(rows):
        write(rows[BIOMETRY], side)
        return score(tmp_path / "in", model, output, layout=layout, options=Options(piece_bytes=30_000))

    assert night(scans[1:]).notes["biometry_unmatched"] == 1
    facts = night(scans[::-1]).facts
    assert (facts["pieces_scored"], facts["pieces_reused"], facts["rows_read"]) == (1, 1, 200)
    with pytest.raises(ConfigurationError, match="biometry matches no scan"):
        night(scans.assign(person_id="0" + scans["person_id"]))
    score(write(scans, tmp_path / "whole.parquet"), model, tmp_path / "expected")
    assert_same_rows(published(output, "glaucoma"), published(tmp_path / "expected", "glaucoma"))


def write_exports(scans, folder):
    """In the forms that the guide shows. Every third left eye has no biometry."""
    ids, exam = scans["person_id"], pd.to_datetime(scans["exam_date"])
    eye = scans["eye"].map({"OD": "R", "OS": "L"})
    born = exam - pd.to_timedelta(scans["age"].astype(float) * 365.25 + 5, "D")
    spectralis = {
        **{"PatientID": ids, "Lastname": "Lee, A", "DOB": born.dt.strftime("%m/%d/%y"), "Gender": scans["sex"]},
        **{"Eye": eye, "ExamDate": exam.dt.strftime("%m/%d/%Y"), "Quality": scans["quality"], "Diameter [mm]": 3.5},
        **{f"RNFLMean_{arc}": scans[f"rnfl_{arc.lower()}_um"] for arc in ("G", "T", "TS", "TI", "N", "NS", "NI")},
    }
    write(pd.DataFrame(spectralis), folder / "exports/2026.csv")
    day = (exam - pd.Timedelta(days=9)).dt.strftime("%d.%m.%Y")
    biometry = pd.DataFrame(
        {"Pat_ID": ids, "Acquisition_Date": day, "Eye_Side": scans["eye"], "AL": scans[BIOMETRY[2]]}
    )
    text = biometry[scans.index % 6 != 1].to_csv(index=False, sep=";", decimal=",")
    (folder / "biometry.csv").write_text(f"IOLMaster 700\n\n{text}")
    labels = scans.pivot(index="person_id", columns="eye", values="label").map(["no", "yes"].__getitem__)
    labels.add_prefix("Glaucoma ").rename_axis(index="Study no.", columns=None).to_excel(folder / "diagnoses.xlsx")


@pytest.mark.slow
def test_the_guides_commands_lead_from_exports_to_scores(tmp_path):
    scans = cohort(240, seed=5, form="sectors").fillna({"axial_length_mm": 23.5})
    write_exports(scans, tmp_path)
    (_, first), (_, layout), (_, rest) = re.findall(r"```(sh|toml)\n(.*?) *```", GUIDE.read_text(), re.DOTALL)
    assert 'date_format = "%m/%d/%Y"' in command(*shlex.split(first)[1:], cwd=tmp_path).stdout
    (tmp_path / "layout.toml").write_text(dedent(layout))
    checked, *_ = (succeed(*shlex.split(line)[1:], cwd=tmp_path) for line in rest.splitlines())
    assert checked.stdout.count("matches 480 of 480 scans") == 2

    results = published(tmp_path / "results", "glaucoma", "glaucoma")
    assert len(results) + len(published(tmp_path / "results", "rejects", "glaucoma")) == 480
    both = results.merge(scans, on=["person_id", "eye"], suffixes=("", "_true"))
    own = both[~both["notes"].fillna("").str.contains("fellow_eye")]
    assert (len(both), len(own)) == (480, 400)
    for name, within in (("axial_length_mm", 1e-4), ("age", 0.11), ("label", 0), ("rnfl_ti_um", 1e-3)):
        assert own[name].to_numpy(float) == pytest.approx(own[f"{name}_true"].to_numpy(float), abs=within)
    assert both.groupby("label")["score"].mean().is_monotonic_increasing


def test_a_file_whose_name_is_not_utf_8_can_be_named_directly(scans, model, output, tmp_path):
    scans.to_csv(file := tmp_path / os.fsdecode(b"J\xf6rg.csv"), index=False)
    assert score(file, model, output).facts["rows_used"] == len(scans)
