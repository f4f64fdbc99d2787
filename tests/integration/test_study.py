"""A study's tables, each against the same figure worked out by hand."""

import warnings
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import octdx
from octdx.errors import ConfigurationError
from octdx.inputs.files import find_inputs
from octdx.inputs.layout import Layout
from octdx.models import load_bundle
from octdx.operations.compensate import compensate_files
from octdx.operations.opening import open_output
from octdx.operations.study.accuracy import accuracy, comparisons, eye_groups
from octdx.operations.study.characteristics import characteristics
from octdx.operations.study.circles import circles_of
from octdx.operations.study.cohort import StudyCohort
from octdx.operations.study.other_model import with_other_model
from octdx.operations.study.participants import participants
from octdx.operations.study.prevalence import prevalence
from octdx.operations.study.sampling import Design
from octdx.operations.study.thresholds import thresholds
from octdx.storage import Location
from tests.cohorts import cohort
from tests.running import published, score, write

FORMULA = "=SUM(1)<b>$x$"
PROGRAMME = """output = "out"
keep = ["weight", "village"]
[cohorts.study]
input = "eyes.parquet"
model = "model"
standard_population = "standard.csv"
"""


@pytest.fixture(scope="module")
def eyes():
    eyes = cohort(1200, seed=7, form="sectors", prevalence_scale=3)
    person = eyes.index // 2
    eyes.loc[:20, "quality"] = 3  # both eyes of ten people, and one of the next
    return eyes.assign(weight=1 + person % 3, village=person % 30, site=eyes.site.replace("Eastfield", FORMULA))


@pytest.fixture(scope="module")
def folder(eyes, sector_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    sector_model.save(folder / "model")
    (folder / "programme.toml").write_text(PROGRAMME)
    (standard := folder / "standard.csv").write_text("age_band,population\n0-64,800\n65+,200\n")
    file, settings = write(eyes, folder / "eyes.parquet"), {"standard_population": str(standard)}
    score(file, folder / "model", folder / "out", keep=["weight", "village"], **settings)
    return folder


@pytest.fixture(scope="module")
def study(folder):
    return octdx.study(folder / "programme.toml", to=folder / "paper", weight="weight", cluster="village")


@pytest.fixture(scope="module")
def results(folder):
    return published(folder / "out", "glaucoma")


def opened(where):
    return StudyCohort.of(open_output(where).current_run(None))


def scored(eyes, folder, tmp_path):
    score(write(eyes, tmp_path / "eyes.parquet"), folder / "model", tmp_path / "out")
    return opened(tmp_path / "out")


def examining(cohort, who):
    """The cohort, with only these people's labels."""
    has_label = pl.col("person_id").is_in(who.index[who].tolist())
    return replace(cohort, results=cohort.results.with_columns(is_case=pl.when(has_label).then("is_case")))


@pytest.mark.slow
def test_the_flow_accounts_for_everyone_and_table_1_describes_them(study, eyes, results):
    assert study.participants[["people", "scans"]][:3].to_numpy().tolist() == [[1200, 2400], [10, 21], [1190, 2379]]
    people = results.groupby("person_id").agg({"age": "mean", "label": "max"})
    ages = study.characteristics.query("characteristic == 'age'").set_index("group")["mean"]
    assert ages["cases"] == pytest.approx(people.age[people.label == 1].mean())
    assert ages["excluded"] == pytest.approx(eyes.age[:20].mean())


def test_a_few_excluded_people_get_an_exact_test(folder):
    whole = opened(folder / "out")
    three = whole.rejects.filter(pl.col("person_id").rank("dense") <= 3).with_columns(site=pl.lit(FORMULA))
    table = characteristics(replace(whole, rejects=three)).rows.filter(characteristic="site", group="excluded")
    shares = whole.people["site"].value_counts(normalize=True)
    as_rare = shares["proportion"].filter(shares["proportion"] <= shares.filter(site=FORMULA)["proportion"])
    assert table["p_value"][0] == pytest.approx((as_rare**3).sum(), abs=0.005)


@pytest.mark.slow
def test_prevalence_is_of_people_with_their_weights(study, results):
    people = results.astype({"weight": float}).groupby("person_id")[["label", "weight", "age"]].max()
    young, old = (np.average(each.label, weights=each.weight) for _, each in people.groupby(people.age >= 65))
    (found,) = study.prevalence.query("stratifier == 'all'").itertuples()
    assert found.prevalence == pytest.approx(np.average(people.label, weights=people.weight))
    assert found.standardised_prevalence == pytest.approx(0.8 * young + 0.2 * old)
    assert (found.n_people, found.n_cases, found.method) == (1190, people.label.sum(), "direct")


@pytest.mark.slow
def test_accuracy_agrees_with_the_run_and_every_figure_has_an_interval(study, folder, results):
    both = study.accuracy.merge(published(folder / "out", "performance"), on=["stratifier", "stratum", "variant"])
    assert len(both) == len(study.accuracy) == 4 * 3
    for name in ("auroc", "sensitivity", "specificity", "ppv", "npv", "accuracy"):
        assert both[f"{name}_x"].tolist() == pytest.approx(both[f"{name}_y"].tolist())
        assert study.accuracy[name].between(study.accuracy[f"{name}_low"], study.accuracy[f"{name}_high"]).all()
    (gain,) = study.comparisons.query(
        "(stratum == 'all') & (measure == 'auroc') & (variant == 'compensated')"
    ).itertuples()
    aurocs = [roc_auc_score(results.label, results[name]) for name in ("compensated_score", "raw_score")]
    assert (gain.reference, gain.difference) == ("raw", pytest.approx(aurocs[0] - aurocs[1]))


@pytest.mark.slow
def test_a_clinic_with_300_places_finds_its_row(study, results):
    people = results.groupby("person_id")[["score", "label"]].max()
    (row,) = study.thresholds.query("places == 300").itertuples()
    assert row.people_referred == (people.score > row.threshold).sum() <= 300 < (people.score >= row.threshold).sum()
    assert row.cases_missed == pytest.approx(people.label[people.score <= row.threshold].sum())


@pytest.mark.slow
def test_associations_shrink_with_compensation(study, results):
    controls = results.query("label == 0")
    terms = np.column_stack([controls.axial_length_mm, controls.age, controls.sex == "F", np.ones(len(controls))])
    of_length = study.associations.query("covariate == 'axial_length_mm'")
    slopes = of_length.query("measurement == 'rnfl_g_um'").set_index("variant").slope
    assert slopes["raw"] == pytest.approx(np.linalg.lstsq(terms, controls.rnfl_g_um)[0][0])
    assert abs(slopes["compensated"]) < abs(slopes["raw"]) / 2
    around = of_length.query("measurement == 'circle'")
    assert (around.n == len(controls)).all()
    nasal = of_length.query("measurement == 'rnfl_n_um'").slope.tolist()
    assert around.query("angle_deg == 180").slope.tolist() == pytest.approx(nasal, abs=1e-3)


def test_circles_come_from_the_runs_sample_when_the_input_has_changed(folder, eyes):
    from_output, from_programme = opened(folder / "out"), opened(folder / "programme.toml")
    write(eyes.assign(**eyes.filter(like="rnfl_") + 5), folder / "eyes.parquet")
    try:
        sample, found = (circles_of(each, each.results) for each in (from_output, from_programme))
        with pytest.raises(ConfigurationError, match="no longer reads as it did"):
            with_other_model(from_programme, load_bundle(Location.of(folder / "model")))
    finally:
        write(eyes, folder / "eyes.parquet")
    assert len(sample.rows) < 600 and (found.raw == sample.raw).all()


@pytest.mark.slow
def test_the_files_say_what_they_hold_and_keep_users_text_as_text(study, folder, sector_model):
    page = (folder / "paper" / "study.html").read_text()
    assert "holds patient data" in page and sector_model.model_id in study.methods and "<b>$x$" not in page
    assert "=SUM(1)&lt;b&gt;$x$" in (folder / "paper" / "prevalence.svg").read_text()
    assert f"'{FORMULA}" in pd.read_csv(folder / "paper" / "prevalence.csv").stratum.tolist()
    sheet = openpyxl.load_workbook(folder / "paper" / "study.xlsx")["prevalence"]
    assert {cell.data_type for cell in sheet["B"] if cell.value == FORMULA} == {"s"}


def test_labels_that_follow_the_flags_get_the_two_phase_estimator_or_a_reason(results, folder):
    people, whole = results.groupby("person_id")[["flagged", "label", "score"]].max(), opened(folder / "out")
    chance = np.random.default_rng(0).random(len(people))
    found = examining(whole, examined := people.flagged | (chance < 0.3))
    expected = people[examined].groupby("flagged").label.mean() @ people.flagged.value_counts(normalize=True)
    row = prevalence(found, Design()).rows.row(0, named=True)
    assert (row["method"], row["prevalence"]) == ("two-phase", pytest.approx(expected))
    assert row["prevalence_low"] < people.label.mean() < row["prevalence_high"] < people.label[examined].mean()
    groups = list(eye_groups(found))
    figures = accuracy(groups, found.condition).rows
    assert figures["auroc"].count() == figures["npv"].count() == len(comparisons(groups).rows) == 0
    assert figures["ppv"].count() == len(groups)
    cases = thresholds(found).rows.select(pl.col("cases_found") + pl.col("cases_missed")).to_series()
    assert cases.to_list() == pytest.approx([expected * len(people)] * len(cases))

    for who, why in ((people.flagged, "Too few unflagged"), (people.score > people.score.median(), "follow the score")):
        table = prevalence(examining(whole, who), Design()).rows
        assert table["prevalence"][0] is None and why in table["caveat"][0]


@pytest.mark.parametrize("factor", ["age", "sex", "source"])
def test_a_group_that_was_examined_more_often_does_not_outweigh_the_rest(factor, results, folder):
    whole = opened(folder / "out")
    whole = replace(whole, results=whole.results.with_columns(source=(pl.col("person") % 2).cast(pl.String)))
    people = whole.people.to_pandas().set_index("person_id")
    often = {"age": people.age >= 60, "sex": people.sex == "F", "source": people.source == "1"}[factor]
    examined = often | people.was_flagged | (np.random.default_rng(0).random(len(people)) < 0.2)
    groups = [people.was_flagged, (people.age // 10).clip(4, 7) if factor == "age" else often]
    expected = people.is_case.astype(float).where(examined).groupby(groups).transform("mean").mean()
    assert prevalence(examining(whole, examined), Design()).rows["prevalence"][0] == pytest.approx(expected)
    only_they = prevalence(examining(whole, often), Design()).rows.row(0, named=True)
    assert only_they["prevalence"] is None and f"of one {factor}" in only_they["caveat"]


@pytest.mark.slow
def test_eyes_that_are_scanned_days_apart_are_one_visit_and_an_unlabelled_wave_hides_no_label(eyes, folder, tmp_path):
    first = eyes[100:700].copy()
    first["exam_date"] = pd.to_datetime(first.exam_date) - pd.to_timedelta(800 + (first.eye == "OD"), "D")
    second = eyes[100:500].assign(label=None, age=first.age + 2, **first.filter(like="rnfl_")[:400] - 1)
    found = scored(pd.concat([first, second.astype({"exam_date": "datetime64[s]"})]), folder, tmp_path)
    cases = first.groupby("person_id").label.max().sum()
    table = prevalence(found, Design()).rows.filter(stratifier="wave")
    assert table["stratum", "n_people", "n_cases"].rows() == [("1", 300, cases), ("2", 200, 0)]
    people = found.results.filter(wave="1").to_pandas().groupby("person_id")[["score", "label"]].max()
    row = thresholds(found).rows.filter(places=30).row(0, named=True)
    assert (row["cases_found"], row["cases_missed"]) == (n := people.nlargest(30, "score").label.sum(), cases - n)


@pytest.mark.slow
def test_a_held_files_scans_are_in_the_flow(eyes, folder, tmp_path):
    write(eyes[100:200], tmp_path / "in" / "good.csv")
    score(tmp_path / "in", folder / "model", tmp_path / "out")
    write(eyes[200:260].drop(columns="age"), tmp_path / "in" / "bad.csv")
    score(tmp_path / "in", folder / "model", tmp_path / "out")
    flow = participants(opened(tmp_path / "out")).rows.rows()
    assert flow[:3] == [("read", None, 50, 160), ("excluded", "held", 0, 60), ("included", None, 50, 100)]


@pytest.mark.slow
def test_a_person_counts_once_in_all_and_once_in_each_wave(eyes, folder, tmp_path):
    first = eyes[100:700].drop(columns="exam_date").assign(visit=1)
    second = first[:400].assign(visit=2, label=np.arange(400) % 8 == 0, **first.filter(like="rnfl_")[:400] - 1)
    found = scored(pd.concat([first, second.astype({"label": int})]), folder, tmp_path)
    table = prevalence(found, Design()).rows.filter(pl.col("stratifier").is_in(["all", "wave"]))
    at_first = first.groupby("person_id").label.max().sum()
    assert table["stratum", "n_people", "n_cases"].rows() == [
        ("all", 300, at_first),
        ("1", 300, at_first),
        ("2", 200, 50),
    ]


@pytest.mark.parametrize(
    ("design", "message"),
    [(Design(weight="wieght"), "Did you mean 'weight'"), (Design(cluster="town"), "add it to `keep`")],
)
def test_an_unknown_column_is_refused(design, message, folder):
    with pytest.raises(ConfigurationError, match=message):
        prevalence(opened(folder / "out"), design)


def test_another_model_is_compared_on_the_same_eyes_and_never_by_its_training_scores(folder, eyes):
    with warnings.catch_warnings(action="ignore"):  # of the rejected rows
        other = octdx.fit("glaucoma", eyes[:600], form="global")
        expected = other.score(eyes).performance.query("stratifier == 'all' and variant == 'model'").auroc.item()
    found, _ = with_other_model(opened(folder / "out"), other.bundle)
    tests = comparisons(list(eye_groups(found))).rows.filter(reference="compared", stratum="all", measure="auroc")
    assert tests["reference_value"].item() == pytest.approx(expected)


def test_compensate_gives_each_scan_its_ids_and_the_thickness_that_the_study_uses(folder, eyes, sector_model, tmp_path):
    with pytest.warns(UserWarning, match="21 scans have no thickness"):
        found = sector_model.compensate(shuffled := eyes.sample(frac=1, random_state=0))
    assert found.index.equals(shuffled.index) and found.person_id.tolist() == shuffled.person_id.tolist()
    assert found.rnfl_t_um.isna().equals(found.reason == "low_quality")
    in_run = opened(folder / "out").results.to_pandas().merge(found, on=["person_id", "eye"], suffixes=("_run", ""))
    assert in_run.rnfl_ts_um.tolist() == pytest.approx(in_run["compensated:rnfl_ts_um"].tolist(), abs=1e-3)

    arguments = (
        sector_model.bundle,
        find_inputs([str(folder / "eyes.parquet")]),
        Layout(),
        Location.of(tmp_path / "a.csv"),
    )
    compensate_files(*arguments)
    written = pd.read_csv(tmp_path / "a.csv")
    assert written.rnfl_t_um.tolist() == pytest.approx(found.sort_index().rnfl_t_um.tolist(), nan_ok=True)
    with pytest.raises(ConfigurationError, match="Name a new file"):
        compensate_files(*arguments)


def test_model_score_takes_keep_and_strata_and_carries_what_it_used(eyes, sector_model):
    some = eyes[100:300]
    found = sector_model.score(some, keep=["village"], strata=[{"column": "village", "edges": [10]}])
    assert found.results.village.tolist() == some.village.astype(str).tolist() and "village" in found.referrals
    assert found.strata.set_index("stratum").n["under 10"] == (some.village < 10).sum()
    used = ["quality", "disc_fovea_angle_deg"]
    assert found.results[used].to_numpy() == pytest.approx(some[used].to_numpy(), rel=1e-6)
    assert sector_model.score(some, keep=used).results.quality.dtype == "str"
    with pytest.raises(ConfigurationError, match="already have a column"):
        sector_model.score(some, keep=["score"])
