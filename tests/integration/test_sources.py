"""A cohort with several sources, run from a programme file."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import octdx
from octdx.cli.commands import app
from octdx.errors import ConfigurationError
from octdx.pipeline.run import Options, load_for_run
from octdx.programme import load_programme
from tests.cohorts import cohort, simulated
from tests.running import assert_same_rows, files_holding, published, run_all, score, write


def on_other_device(scans):
    """As a device that reads 12% thinner, and has qualities from 0 to 10, would export them."""
    thinner = {name: scans[name] * 0.88 for name in scans if name.startswith("rnfl_")}
    return scans.assign(**thinner, quality=(4 + scans["quality"] / 7).round().clip(6, 10))


def years_later(scans, years):
    dates = pd.to_datetime(scans["exam_date"]) + pd.Timedelta(days=365 * years)
    return scans.assign(exam_date=dates.dt.date, age=scans["age"] + years)


@pytest.fixture(scope="module")
def other_model(tmp_path_factory):
    """The other device's. Its scores are likelihood ratios, where those of `model` are degrees."""
    controls = on_other_device(cohort(300, seed=5, form="sectors"))
    fitted = octdx.fit("glaucoma", controls, layout={"preset": "cirrus"})
    fitted.save(folder := tmp_path_factory.mktemp("other-model"))
    return folder


class Study:
    def __init__(self, folder, model, other_model):
        self.folder, self.output, self.file = folder, folder / "output", folder / "programme.toml"
        self.model, self.other_device = model, f'model = "{other_model}"\nlayout.preset = "cirrus"'
        self.top, self.cohort, self.sources = "", "", {}

    def add(self, name, scans, keys=""):
        write(scans, self.folder / name / "scans.csv")
        self.sources[name] = keys

    def save(self):
        sources = (f'[cohorts.study.sources.{name}]\ninput = "{name}"\n{keys}' for name, keys in self.sources.items())
        head = f'output = "output"\n{self.top}\n[cohorts.study]\nmodel = "{self.model}"\n{self.cohort}'
        self.file.write_text("\n".join([head, *sources]))
        return self.file

    def run(self, **options):
        ((_, outcome),) = run_all(load_programme(self.save()), None, Options(**options))
        return outcome

    def check(self):
        return CliRunner().invoke(app, ["check", str(self.save())])

    def table(self, name):
        return published(self.output, name)


@pytest.fixture
def study(tmp_path, model, other_model):
    return Study(tmp_path, model, other_model)


def model_id(folder):
    return json.loads((folder / "model.json").read_text())["model_id"]


def test_a_site_whose_id_column_has_another_name_gives_the_same_tables(study, scans, model, tmp_path):
    scans = scans.rename(columns={"age": "Alter"})
    study.cohort = 'input = "own.csv"\nlayout.columns.age = "Alter"'
    write(scans[:101], tmp_path / "own.csv")  # which parts one person's eyes
    study.add("b", scans[101:].rename(columns={"person_id": "Nr"}), 'layout.columns.person_id = "Nr"')
    study.run()
    score(write(scans, tmp_path / "all.csv"), model, tmp_path / "one", layout={"columns": {"age": "Alter"}})
    assert study.table("glaucoma")["source"].value_counts().to_dict() == {"study": 101, "b": 99}
    for table in ("glaucoma", "referrals"):
        assert_same_rows(
            *(each.drop(columns="source") for each in (study.table(table), published(tmp_path / "one", table)))
        )


def test_three_waves_on_two_devices_give_one_list(study, scans, model, other_model):
    first = years_later(scans, -6)
    second, third = years_later(first, 2)[:160], on_other_device(years_later(first, 4))[:120]
    study.add("wave-1", first)
    study.add("wave-2", second)
    study.add("wave-3", third, study.other_device)
    study.run(partition_rows=150)
    results, referrals = study.table("glaucoma"), study.table("referrals")

    alone = [octdx.load_model(model).score(first[160:]), octdx.load_model(model).score(second[120:])]
    alone.append(octdx.load_model(other_model).score(third, layout={"preset": "cirrus"}))
    latest = results[results["is_latest_exam"]].sort_values(["person_id", "eye"])
    expected = pd.concat(each.results for each in alone).sort_values(["person_id", "eye"])
    assert len(results) == 480 and list(latest["model_id"]) == list(expected["model_id"])
    np.testing.assert_allclose(latest["score"], expected["score"].astype(float), atol=1e-3)
    listed = referrals[referrals["status"] == "flagged"]
    assert set(listed["person_id"]) == set(expected["person_id"][expected["flagged"]])
    assert set(zip(listed["source"] == "wave-3", listed["model_id"], strict=True)) == {
        (False, model_id(model)),
        (True, model_id(other_model)),
    }
    assert set(study.table("runs")["model_id"][0].split(";")) == {model_id(model), model_id(other_model)}

    # Against the first model's controls, the second device would have drifted by over an SD.
    drift = study.table("drift").query("quantity == 'rnfl_g_um'")
    shifts = drift.groupby("source").apply(lambda own: np.average(own["shift"], weights=own["n"]))
    assert len(shifts) == 3 and shifts.abs().max() < 0.4


@pytest.mark.slow
@pytest.mark.parametrize("clinic_device", ["first", "other"])
def test_a_clinics_cases_come_before_false_alarms_whichever_device_has_the_larger_scores(study, clinic_device):
    clinic, screened = cohort(60, seed=7, form="sectors"), cohort(300, seed=8, form="sectors")
    clinic = clinic.assign(**{name: clinic[name] * 0.62 for name in clinic if name.startswith("rnfl_")}, label=None)
    screened = screened[screened["label"] == 0]
    first, other = (clinic, screened) if clinic_device == "first" else (screened, clinic)
    study.add("first", first)
    study.add("other", on_other_device(other), study.other_device)
    study.run()
    listed = study.table("referrals").query("status == 'flagged'").sort_values("rank")
    assert roc_auc_score(listed["source"] == clinic_device, -listed["rank"]) > 0.95
    assert all(own["score"].is_monotonic_decreasing for _, own in listed.groupby("source"))


@pytest.mark.slow
def test_an_auroc_never_compares_one_models_score_with_anothers(study):
    study.add("a", cohort(300, seed=7, form="sectors"))
    study.add("b", on_other_device(cohort(200, seed=8, form="sectors")), study.other_device)
    study.run(partition_rows=400)
    within = (
        study.table("glaucoma")
        .groupby("source")
        .apply(lambda own: pd.Series({"auroc": roc_auc_score(own["label"], own["score"]), "cases": own["label"].sum()}))
    )
    found = study.table("performance").query("variant == 'model'").set_index(["stratifier", "stratum"])
    np.testing.assert_allclose(found.loc["source", "auroc"], within["auroc"])
    overall = found.loc["all", "all"]
    assert overall["auroc"] == pytest.approx(np.average(within["auroc"], weights=within["cases"]))
    assert overall["auroc_low"] < overall["auroc"] < overall["auroc_high"]
    strata = study.table("strata")
    assert list(strata["mean_score"].notna()) == list(strata["stratifier"] == "source")


def test_of_a_visit_on_two_devices_the_first_models_usable_scan_is_used(study, scans):
    on_other = on_other_device(scans)
    on_other.loc[0, "quality"] = 2
    study.add("other", on_other, study.other_device)  # whose qualities are all the lower numbers
    study.add("main", scans)
    study.run()
    assert study.table("glaucoma")["source"].value_counts().to_dict() == {"other": 199, "main": 1}
    rejects = study.table("rejects").value_counts(["source", "reason"]).to_dict()
    assert rejects == {("main", "superseded"): 199, ("other", "low_quality"): 1}
    assert "ungradable" not in set(study.table("referrals")["status"])


@pytest.mark.slow
def test_an_ms_visit_has_one_result_and_never_pairs_two_models_eyes(study, tmp_path):
    for seed in (1, 2):
        octdx.fit("ms", simulated("ms", 120, seed=seed), method="kenney").save(tmp_path / f"ms-{seed}")
    scans = simulated("ms", 60, seed=3).sort_values(["person_id", "eye"])
    people = scans["person_id"].unique()
    is_split, is_right = scans["person_id"].isin(people[30:]), scans["eye"] == "OD"
    study.model = tmp_path / "ms-1"
    study.add("a", scans[is_right])
    study.add("b", scans[~(is_split & is_right)], 'model = "ms-2"')
    summary = study.run()
    results = study.table("ms").set_index("person_id")
    assert sorted(results.index) == sorted(people) and summary.facts["rows_used"] == 90
    assert set(results.loc[people[:30], ["source", "eyes"]].itertuples(index=False)) == {("b", "both")}

    lone = [
        octdx.load_model(tmp_path / name).score(scans[is_split & eye]).results.set_index("person_id")["flagged"]
        for name, eye in (("ms-1", is_right), ("ms-2", ~is_right))
    ]
    assert (lone[1] & ~lone[0]).any()
    assert list(results.loc[people[30:], "flagged"]) == list(lone[0] | lone[1])


@pytest.mark.slow
def test_only_the_source_that_changed_is_scored_again(study, scans):
    study.add("a", scans[:100])
    study.add("b", scans[100:])
    study.run()
    assert study.run().unchanged
    study.sources["b"] = "layout.min_quality = 16"
    facts = study.run().facts
    assert (facts["pieces_scored"], facts["pieces_reused"]) == (1, 1)
    study.add("b", on_other_device(scans[100:]), study.other_device)
    facts = study.run().facts
    assert (facts["pieces_scored"], facts["pieces_reused"]) == (1, 1)
    assert study.table("glaucoma").groupby("source")["model_id"].first().nunique() == 2


@pytest.mark.slow
def test_a_source_that_has_only_a_header_yet_is_no_obstacle(study, scans):
    study.add("a", scans[:0])
    study.add("b", on_other_device(scans), study.other_device)
    assert study.run().facts["rows_used"] == 200


@pytest.mark.slow
def test_a_file_in_two_sources_fails_until_one_excludes_it(study, scans):
    study.cohort = 'input = "**/*.csv"'
    write(scans[:100], study.folder / "own.csv")
    study.add("b", scans[100:])
    error = study.run()
    assert "Sources study and b both name a file" in str(error) and error.file.endswith("b/scans.csv")
    study.cohort += '\nexclude = "b"'
    assert study.run().facts["rows_used"] == 200


def test_a_mistake_names_its_source(study, scans, other_model):
    study.add("a", scans)
    study.add("b", scans, f'model = "{other_model}"\nlayout.preset = "spectralis"')
    assert str(study.run()).startswith("Source b: The model was fitted on scans from Cirrus")


def test_sites_that_number_their_own_people_fail_until_ids_are_per_site(study, scans):
    scans = scans.drop(columns="site")
    others = cohort(100, seed=9, form="sectors").drop(columns="site").assign(person_id=scans["person_id"])
    study.add("a", scans)
    study.add("b", others)
    assert "ids_per_site = true" in str(study.run(partition_rows=20))
    checked = study.check()
    assert checked.exit_code == 2 and "ids_per_site = true" in checked.stderr

    study.cohort = "layout.ids_per_site = true"
    study.sources = {name: f'layout.constants.site = "{name.upper()}"' for name in "ab"}
    study.run()
    assert study.table("glaucoma")["person_id"].nunique() == 200

    study.top, person = 'withdrawn = "withdrawn.csv"', scans["person_id"][0]
    (study.folder / "withdrawn.csv").write_text(f"person_id\n{person}\n")
    assert "an id has no site" in str(study.run())
    (study.folder / "withdrawn.csv").write_text(f"person_id,site\n{person},B\n")
    study.run()
    assert {each for each in study.table("glaucoma")["person_id"] if each.endswith(person)} == {f"A:{person}"}


def test_a_new_site_with_the_same_ids_and_no_dates_is_not_taken_for_a_second_export(study, scans):
    scans = scans.drop(columns=["site", "exam_date"])
    study.add("a", scans)
    study.run()
    study.add("b", cohort(100, seed=9, form="sectors")[scans.columns].assign(person_id=scans["person_id"]))
    error = study.run()
    assert isinstance(error, ConfigurationError) and "ids_per_site = true" in str(error)


def test_a_few_mistyped_records_do_not_fail_a_cohort(study, scans):
    first = years_later(scans, -3)
    first.loc[:15, "sex"] = first["sex"].map({"F": "M", "M": "F"})
    study.add("a", first.assign(age=np.floor(first["age"])))
    study.add("b", scans)
    assert study.run().facts["rows_used"] > 350


def test_undated_waves_are_asked_for_their_numbers(study, scans):
    study.add("a", scans.drop(columns="exam_date"))
    study.add("b", years_later(scans, 4).drop(columns="exam_date"))
    assert "layout.constants.visit = 2" in str(study.run())
    study.sources = {"a": "layout.constants.visit = 1", "b": "layout.constants.visit = 2"}
    assert study.run().facts["rows_used"] == 400


@pytest.mark.slow
def test_people_are_withdrawn_without_any_model_and_the_order_stays(study, scans):
    study.top = 'withdrawn = "withdrawn.csv"'
    (listed := study.folder / "withdrawn.csv").write_text("person_id\n")
    study.add("a", scans[:100])
    study.add("b", on_other_device(scans[100:]), study.other_device)
    study.run()
    before = study.table("referrals")
    person = next(each for each in scans["person_id"][100:] if each not in set(before["person_id"]))
    listed.write_text(f"person_id\n{person}\n")
    study.sources["b"] = 'modle = "lost"'
    with pytest.raises(ConfigurationError, match="Did you mean 'model'"):
        load_for_run(str(study.save()))
    assert not files_holding(person, study.output / "tables")
    assert_same_rows(study.table("referrals"), before)
    assert set(study.table("drift")["source"]) == {"a", "b"}


def test_check_reads_every_source_and_writes_nothing(study, scans):
    study.add("a", scans[:100].rename(columns={"person_id": "Nr"}))
    study.add("b", on_other_device(scans[100:]), study.other_device)
    done = study.check()
    assert done.exit_code == 2 and "person_id" in done.stderr
    assert "100 scans read, 100 usable" in done.stdout.partition("Cohort study, source b")[2]
    study.sources["a"] = 'layout.columns.person_id = "Nr"'
    done = study.check()
    assert done.exit_code == 0 and done.stdout.count("100 scans read, 100 usable") == 2
    assert not study.output.exists()


@pytest.mark.slow
def test_biometry_carries_from_one_source_to_another_in_a_run_and_in_check(study, scans):
    study.add("a", years_later(scans, -5))
    study.add("b", on_other_device(scans).drop(columns="axial_length_mm"), study.other_device)
    assert study.check().exit_code == 0
    study.run()
    lengths = study.table("glaucoma").query("source == 'b'").sort_values("source_row")["axial_length_mm"]
    np.testing.assert_allclose(lengths, scans["axial_length_mm"], rtol=1e-6)


def test_rejects_describe_a_scan_as_far_as_it_could_be_read(scans, model, output, tmp_path):
    scans = scans.astype({"age": object, "exam_date": object})
    scans.loc[0, "quality"], scans.loc[2, "age"], scans.loc[4, "exam_date"] = 3, "old", "2020-13-45"
    scans.loc[6, "age"], scans.loc[8, "person_id"] = 250, None
    score(write(scans, tmp_path / "scans.csv"), model, output)
    rejects = published(output, "rejects").sort_values("source_row", ignore_index=True)
    expected = scans.loc[[0, 2, 4, 6, 8]].reset_index()
    assert rejects[["site", "sex"]].values.tolist() == expected[["site", "sex"]].values.tolist()
    assert list(rejects["age"].isna()) == [False, True, False, True, False]
    assert list(rejects["exam_date"] == expected["exam_date"]) == [True, True, False, True, True]
    assert rejects["age"][0] == pytest.approx(expected["age"][0])


@pytest.mark.slow
def test_colliding_ids_are_named_and_not_the_file_that_they_leave_without_biometry(study, scans):
    study.add("a", years_later(scans, -5))
    study.add("b", scans.drop(columns="axial_length_mm"))
    study.run()
    study.add("c", cohort(100, seed=9, form="sectors").assign(person_id=scans["person_id"]))
    assert "ids_per_site = true" in (message := str(study.run())) and "--accept-loss" not in message
