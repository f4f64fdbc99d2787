"""The output folder and its tables, as BI tools and later runs rely on them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from octdx import ConfigurationError
from octdx.pipeline.run import Options
from octdx.programme import Programme
from tests.cohorts import cohort
from tests.running import arrow_table, assert_same_rows, published, run_all, score, write

TEXT, FLOAT, COUNT, TIME = pa.string(), pa.float64(), pa.int64(), pa.timestamp("ms", "UTC")
# Written out, so that a change to the declared tables cannot change what is expected of them.
COLUMNS = {
    "glaucoma": {
        TEXT: "model_id person_id eye age_band sex site notes source_file",
        FLOAT: "age score axial_length_mm raw_score",
        COUNT: "source_row",
        pa.int32(): "label axial_length_decile",
        pa.bool_(): "is_latest_exam flagged raw_flagged",
        pa.date32(): "exam_date",
    },
    "strata": {
        TEXT: "stratifier stratum",
        FLOAT: "lower upper flagged_rate flagged_rate_low flagged_rate_high mean_score",
        COUNT: "n n_people n_flagged",
        pa.int32(): "stratum_order",
    },
    "performance": {
        TEXT: "stratifier stratum variant",
        FLOAT: "auroc auroc_low auroc_high sensitivity specificity ppv npv accuracy mcc",
        COUNT: "n_cases n_controls",
    },
    "referrals": {TEXT: "person_id status", COUNT: "rank"},
    "drift": {TEXT: "site month quantity", FLOAT: "shift", pa.bool_(): "drifted"},
    "rejects": {TEXT: "source_file person_id eye reason detail", COUNT: "source_row"},
    "files": {TEXT: "source source_file state detail", COUNT: "rows_read rows_used"},
    "progression": {TEXT: "person_id eye measure notes", FLOAT: "years slope_per_year", pa.bool_(): "progressing"},
    "lost_scans": {TEXT: "found_by source_file person_id eye cause", COUNT: "source_row", pa.date32(): "exam_date"},
    "referral_changes": {TEXT: "referral_id person_id change cause status", COUNT: "sequence", TIME: "changed_at"},
    "runs": {
        TEXT: "model_id",
        TIME: "finished_at",
        COUNT: "rows_read rows_used rows_rejected pieces_scored pieces_reused",
    },
    "strata_history": {TEXT: "model_id stratifier stratum", TIME: "finished_at", COUNT: "n n_flagged"},
    "attempts": {TEXT: "outcome error findings", TIME: "checked_at"},
    "status": {TEXT: "outcome", TIME: "checked_at", pa.date32(): "latest_exam_date"},
}
OPTIONAL = ["exam_date", "sex", "site", "quality", "label", "axial_length_mm"]


@pytest.mark.parametrize(
    ("spoil", "rows"),
    [
        (lambda scans: scans, {"glaucoma": 200, "rejects": 0}),
        (lambda scans: scans.assign(**dict.fromkeys(OPTIONAL)), {"glaucoma": 200, "performance": 0}),
        (lambda scans: scans.assign(label=0), {"glaucoma": 200}),
        (lambda scans: scans[:1], {"glaucoma": 1}),
        (lambda scans: scans.assign(quality=3), {"glaucoma": 0, "rejects": 200, "performance": 0, "referrals": 100}),
    ],
    ids=["whole", "empty columns", "no cases", "one scan", "all rejected"],
)
def test_every_table_is_written_with_its_columns_and_without_nan(spoil, rows, scans, model, tmp_path, output):
    summary = score(write(spoil(scans), tmp_path / "scans.parquet"), model, output, layout={"may_be_empty": OPTIONAL})
    for name, columns in COLUMNS.items():
        table = arrow_table(output, name)
        for type_, names in columns.items():
            assert {table.schema.field(each).type for each in names.split()} == {type_}
        assert set(table.schema.types) <= {*COLUMNS["glaucoma"], TIME}
        assert not table.schema.metadata
        assert not any(pc.any(pc.is_nan(column)).as_py() for column in table.columns if column.type == FLOAT)
        assert table["cohort"].to_pylist() == ["study"] * len(table)
        assert table["run_id"].to_pylist() == [summary.run_id] * len(table)
    assert {name: len(arrow_table(output, name)) for name in rows} == rows


def test_the_folders_hold_what_they_should_and_nothing_else(scans, model, tmp_path, output):
    run_id = score(write(scans, tmp_path / "scans.csv"), model, output).run_id
    (piece,) = (output / "work/study").iterdir()
    assert {file.relative_to(output).as_posix() for file in output.rglob("*") if file.is_file()} == {
        *(f"tables/{name}/study.parquet" for name in COLUMNS),
        *(f"runs/study/{run_id}/{name}.parquet" for name in COLUMNS.keys() - {"status", "attempts"}),
        *(f"runs/study/{run_id}/{name}" for name in ("manifest.json", "report.html")),
        *(
            f"runs/study/{run_id}/partitions/0-{name}.arrow"
            for name in ("results", "rejects", "referrals", "scans", "progression", "lost_scans", "listings")
        ),
        "current/study.json",
        f"work/study/{piece.name}",
    }
    assert json.loads((output / "current/study.json").read_text())["run_id"] == run_id


def test_strata_are_exact_over_all_partitions_and_add_up(scans, model, tmp_path, output):
    scans.loc[:9, ["axial_length_mm", "site"]] = None
    score(write(scans, tmp_path / "scans.csv"), model, output, options=Options(partition_rows=30))
    results, strata = published(output, "glaucoma"), published(output, "strata")

    known = results.dropna(subset="axial_length_mm")
    edges = np.quantile(scans.axial_length_mm.dropna(), np.arange(1, 10) / 10)
    assert known.axial_length_decile.tolist() == [1 + (edges < length).sum() for length in known.axial_length_mm]
    top = strata.query("stratifier == 'axial_length_top'").set_index("stratum").n
    assert top.to_dict() == {f"top{n}0": (known.axial_length_decile > 10 - n).sum() for n in (1, 2, 3)}
    sums = strata.query("stratifier != 'axial_length_top'").groupby("stratifier")[["n", "n_flagged"]].sum()
    assert set(sums.index) == {
        "all",
        "axial_length_band",
        "axial_length_decile",
        "age_band",
        "sex",
        "site",
        "exam_month",
    }
    assert (sums == [200, results.flagged.sum()]).all(axis=None)
    by_site = results.fillna({"site": "missing"}).groupby("site").person_id.nunique()
    assert strata.query("stratifier == 'site'").set_index("stratum").n_people.to_dict() == by_site.to_dict()


def test_only_kept_columns_are_carried_and_they_can_be_strata(scans, model, tmp_path, output):
    scans = scans.assign(surname="Quennell", ward="007")
    files = [write(scans[:150], tmp_path / "a.csv"), write(scans[150:].drop(columns="ward"), tmp_path / "b.parquet")]
    summary = score(files, model, output, keep=["ward", "diet"], strata=["ward", "sex"])

    assert published(output, "glaucoma").ward.fillna("").value_counts().to_dict() == {"007": 150, "": 50}
    strata = published(output, "strata")
    assert list(strata.stratifier.unique()) == ["all", "ward", "sex"]
    assert strata.query("stratifier == 'ward'").set_index("stratum").n.to_dict() == {"007": 150, "missing": 50}
    assert ["diet" in warning for warning in summary.warnings] == [True]
    assert not any(b"Quennell" in file.read_bytes() for file in output.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strata": ["age_bands"]}, "Did you mean 'age_band'"),
        ({"keep": ["Score"]}, "already have a column like 'Score'"),
        ({"keep": ["Age band"]}, "already have a column like 'Age band'"),
    ],
)
def test_impossible_strata_and_kept_columns_are_refused(settings, message, scans, model, tmp_path, output):
    with pytest.raises(ConfigurationError, match=message):
        score(write(scans, tmp_path / "scans.csv"), model, output, **settings)


def test_a_table_has_the_same_columns_in_every_cohort(scans, model, tmp_path, output):
    file = write(scans.assign(ward="A"), tmp_path / "scans.csv")
    score(file, model, output, name="north")
    with pytest.raises(ConfigurationError, match=r"north in this output has keep = \[\]"):
        score(file, model, output, name="south", keep=["ward"])

    cohorts = {name: {"input": str(file), "model": str(model)} for name in ("north", "south")}
    both = Programme.parse({"output": str(output), "keep": ["ward"], "cohorts": cohorts}, "the test")
    list(run_all(both, None, Options()))
    north, south = (arrow_table(output, "glaucoma", name).schema for name in cohorts)
    assert north == south and "ward" in north.names


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_with_only_a_header_adds_nothing(suffix, scans, model, tmp_path, output):
    files = [write(scans, tmp_path / "scans.csv"), write(scans[:0], tmp_path / f"quiet day.{suffix}")]
    score(files, model, output, options=Options(piece_bytes=100))
    assert len(published(output, "glaucoma")) == 200


@pytest.mark.parametrize("piece_bytes", [100, 1 << 25], ids=["a piece each", "one piece"])
def test_unlike_files_make_one_table(piece_bytes, scans, model, tmp_path, output):
    write(scans, tmp_path / "input/sectors.csv")
    write(cohort(5, seed=3), tmp_path / "input/profiles.parquet")
    write(scans[:3].assign(person_id=None), tmp_path / "input/nameless.parquet")
    score(tmp_path / "input", model, output, options=Options(piece_bytes=piece_bytes))
    assert len(published(output, "glaucoma")) == 210
    assert published(output, "rejects").reason.tolist() == ["missing_value"] * 3


def test_output_within_the_input_folder_is_not_read_as_input(scans, model, tmp_path):
    write(scans, tmp_path / "scans.csv")
    runs = [score(tmp_path, model, tmp_path / "results") for _ in range(2)]
    assert [(run.facts["rows_read"], run.warnings) for run in runs] == [(200, [])] * 2


def test_excluded_files_are_not_read_and_other_formats_are_reported(scans, model, tmp_path, output):
    write(scans[:50], tmp_path / "input/a.csv")
    write(scans[50:], tmp_path / "input/trial/b.csv")
    (tmp_path / "input/c.docx").touch()
    summary = score([tmp_path / "input", tmp_path / "input/a.csv"], model, output, exclude=f"{tmp_path}/input/tri*")
    assert summary.facts["rows_read"] == 50
    assert ["not read" in warning for warning in summary.warnings] == [True]


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_paths_may_hold_brackets_spaces_and_any_script(store, scans, sector_model, model, tmp_path, bucket, output):
    root = f"{tmp_path if store == 'disk' else bucket}/[2027] 开滦 50% + #1"
    sector_model.save(f"{root}/model [a]")
    write(scans[:80], f"{root}/in [b]/Müller [1].csv")
    write(scans[80:], f"{root}/in [b]/Müller 1.parquet")
    for input in (f"{root}/in [b]", f"{root}/in [b]/M*"):
        score(input, f"{root}/model [a]", f"{root}/out [c]", name="开滦 2027")
    score(write(scans, tmp_path / "plain.csv"), model, output)
    expected = published(output, "glaucoma").assign(source="开滦 2027")
    assert_same_rows(published(f"{root}/out [c]", "glaucoma", "开滦 2027"), expected)


def test_a_kept_column_does_not_change_which_of_two_equal_scans_wins(scans, model, tmp_path):
    thin = scans.assign(**scans.filter(like="rnfl") * 0.6)
    file = write(pd.concat([scans, thin]).assign(ticket=range(400)), tmp_path / "scans.csv")
    one_circle = {"may_be_empty": ["scan_diameter_mm"]}
    score(file, model, tmp_path / "plain", layout=one_circle)
    score(file, model, tmp_path / "kept", keep=["ticket"], layout=one_circle)
    assert 50 < (published(tmp_path / "plain", "glaucoma").source_row > 200).sum() < 150
    for table in ("glaucoma", "referrals"):
        assert_same_rows(
            published(tmp_path / "kept", table).drop(columns="ticket"), published(tmp_path / "plain", table)
        )


def test_a_kept_column_may_have_the_name_of_a_working_column(scans, model, tmp_path, output):
    names = ["reason", "status", "n_scans", "quality_note", "disc_fovea_distance_mm"]
    scans = scans.assign(**dict.fromkeys(names[:4], "mine"))
    score(file := write(scans, tmp_path / "scans.csv"), model, output, keep=names, strata=["status"])
    score(file, model, tmp_path / "plain")
    assert (published(output, "glaucoma")[names[:4]] == "mine").all(axis=None)
    assert published(output, "strata").stratum.tolist() == ["all", "mine"]
    for table in ("referrals", "drift"):
        expected = published(tmp_path / "plain", table)
        assert_same_rows(published(output, table)[expected.columns], expected)
