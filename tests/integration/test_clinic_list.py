"""`octdx referrals`, as a clerk opens it."""

import csv
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import octdx
from octdx.errors import ConfigurationError, OctdxError
from octdx.operations.clinic_list import write_clinic_list
from octdx.storage import Location
from tests.running import command, published, score, succeed, write

FORMULA = "=1+1"


@pytest.fixture
def listed(scans, model, tmp_path, output):
    """Write a list from a run in which 0071 has a thin right eye and a failed left, and 0072 two failed scans."""
    scans.loc[:3, "person_id"] = ["0071", "0071", "0072", "0072"]
    scans.loc[0, scans.filter(like="rnfl_").columns] *= 0.6
    scans.loc[1:3, "quality"] = 3
    scans.loc[:1, ["label", "axial_length_mm"]] = [1, None]
    scans = scans.assign(phone="+44 20 7946 0000", Action=FORMULA)
    score(write(scans, tmp_path / "scans.parquet"), model, output, keep=["phone", "Action"])

    def write_list(name, **options):
        return write_clinic_list(str(output), Location.of(tmp_path / name), **options)

    return write_list


def test_the_workbook_says_whom_to_book_and_why(listed, tmp_path, output):
    listed("list.xlsx")
    sheets = pd.read_excel(tmp_path / "list.xlsx", sheet_name=None, dtype=object, engine="calamine")
    rows, referrals = sheets["Referrals"].set_index("Person"), published(output, "referrals")
    assert rows.Referral.to_dict() == referrals.set_index("person_id").referral_id.to_dict()
    assert rows.Priority.tolist() == list(range(1, len(referrals) + 1))
    thin, failed = rows.loc["0071"], rows.loc["0072"]
    assert (thin.Action, thin.Eye, thin["Already diagnosed"]) == ("Examine", "right", "yes")
    assert thin.Why == (
        f"The scan of the right eye ({thin['Scan date']:%Y-%m-%d}) is outside the range of healthy people. "
        "The latest scan of the left eye could not be used: its quality is too low."
    )
    assert "The axial length is missing" in thin.Notes and failed.Action == "Scan again"
    assert (thin.phone, thin["Action (from the input)"]) == ("+44 20 7946 0000", FORMULA)
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "list.xlsx").read("xl/worksheets/sheet1.xml")
    assert "not a diagnosis" in sheets["About"].to_csv()


def test_csv_limit_and_since(listed, tmp_path, output):
    (part,) = listed("top.csv", limit=3)
    rows = list(csv.DictReader((tmp_path / "top.csv").read_text().splitlines()))
    assert [row["Priority"] for row in rows] == ["1", "2", "3"] and rows[0]["Action (from the input)"] == f"'{FORMULA}"
    assert "pass --since" not in " ".join(part.about)  # which would lose those whom the limit left out
    last = published(output, "referral_changes").sequence.max()
    assert [len(listed(f"{since}.xlsx", since=since)[0].rows) for since in (last - 2, last)] == [2, 0]
    for name, options in [("top.csv", {}), ("a.pdf", {}), ("b.csv", {"since": last + 1}), ("c.csv", {"cohort": "x"})]:
        with pytest.raises(ConfigurationError):
            listed(name, **options)


def test_a_list_says_when_the_last_run_failed(listed, model, tmp_path, output):
    assert listed("sound.csv")[0].warnings == []
    with pytest.raises(OctdxError):
        score(tmp_path / "absent", model, output)
    assert "may be out of date" in listed("stale.csv")[0].warnings[0]


def test_a_skipped_file_is_told_of_wherever_its_people_are_missing(scans, model, tmp_path, output):
    exports, warning = tmp_path / "exports", "Some input files were not read"
    write(scans[:100], exports / "a.csv")
    scans[100:].to_excel(exports / "b.xlsx", index=False)
    assert warning in " ".join(score(exports, model, output).warnings)

    assert "has skipped files" in write_clinic_list(str(output), Location.of(tmp_path / "list.csv"))[0].warnings[0]
    assert warning in octdx.study(output).html
    assert warning in succeed("compensate", exports, "--model", model, "--to", tmp_path / "thickness.csv").stderr
    explained = command("explain", exports, "--model", model, "--person", scans.person_id.iloc[-1], cwd=tmp_path)
    assert warning in explained.stderr and "No scan has that person_id" in explained.stderr


def test_every_cohort_of_an_output_of_format_1(tmp_path, output):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/output", output)
    lists = write_clinic_list(str(output), Location.of(tmp_path / "list.csv"))
    written = pd.read_csv(tmp_path / "list.csv").Cohort.value_counts().to_dict()
    assert written == {each.cohort: len(published(output, "referrals", each.cohort)) for each in lists}
    assert len(lists) == 4
