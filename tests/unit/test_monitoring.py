"""What keeps a cohort's figures honest: drift, training scans, and labels that follow the flags."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import octdx
from octdx.report.drift import drift_warnings
from tests.cohorts import cohort, simulated

LAST_DAY = pd.Timestamp("2026-12-20")


@pytest.fixture(scope="module")
def model():
    return octdx.fit("glaucoma", cohort(1000, seed=1, form="sectors"), method="paper")


@pytest.fixture(scope="module")
def _screened():
    eyes = cohort(15_000, seed=2, form="sectors").assign(label=None)
    days_ago = np.arange(15_000).repeat(2) % 60
    site = np.where(np.arange(15_000).repeat(2) < 7200, "A", "B")  # A sees 120 people a day
    return eyes.assign(exam_date=LAST_DAY - pd.to_timedelta(days_ago, "D"), site=site)


@pytest.fixture
def screened(_screened):
    return _screened.copy()


def read_low(eyes, rows, by=5):
    eyes.loc[rows, [name for name in eyes if name.startswith("rnfl_")]] -= by
    return eyes


def drift_of(model, eyes):
    drift = model.score(eyes).drift
    return drift, drift_warnings(pa.Table.from_pandas(drift.assign(source="study")))


def test_large_steady_sites_do_not_drift_even_when_they_differ_a_little(model, screened):
    drift, warnings = drift_of(model, read_low(screened, screened.site == "B", by=1))
    assert not drift.drifted.any() and not warnings
    assert set(drift.month) == {"2026-10", "2026-11", "2026-12"} and {"rnfl_g_um", "age", "flag_rate"} < set(
        drift.quantity
    )
    assert drift.query("quantity == 'rnfl_g_um'").n.sum() == len(screened)


def test_a_device_that_reads_low_shows_on_its_first_night(model, screened):
    drift, (warning,) = drift_of(model, read_low(screened, (screened.site == "A") & (screened.exam_date == LAST_DAY)))
    row = drift.query("drifted and quantity == 'rnfl_g_um'").squeeze()
    assert (row.site, row.month, row.since) == ("A", "2026-12", LAST_DAY.date())
    assert row.change == pytest.approx(-5, abs=2) and abs(row["shift"]) < 0.15
    assert "site 'A' since 2026-12-20: rnfl_g_um -" in warning


def test_one_that_always_did_shows_and_one_that_was_repaired_no_longer_warns(model, screened):
    read_low(screened, (screened.site == "B") | (screened.exam_date.dt.month == 11))
    drift, (warning,) = drift_of(model, screened)
    rows = drift.query("drifted and quantity == 'rnfl_g_um'")
    assert sorted(rows.site + rows.month) == ["A2026-11", "B2026-10", "B2026-11", "B2026-12"]
    assert "'B' from the training controls" in warning and rows.difference.between(-6, -4).all()


def test_older_people_are_no_fault_of_the_device(model, screened):
    drift, warnings = drift_of(
        model, screened[(screened.site == "B") | (screened.age > 70)].query("site == 'B' or age < 76")
    )
    assert set(drift.query("drifted and site == 'A'").quantity) == {"age"} and not warnings


@pytest.mark.parametrize(("name", "method"), [("ms", "kenney"), ("keratoconus", None)])
def test_known_cases_are_no_drift_and_training_scans_are_known(name, method):
    training, others = simulated(name, 300, seed=1), simulated(name, 1500, seed=2)
    same_ids = others[:600].assign(person_id=training.person_id, exam_date=pd.Timestamp("2020-01-01").date())
    scored = octdx.fit(name, training, method=method).score(pd.concat([training, others[600:]], ignore_index=True))
    assert not scored.drift.drifted.any()
    assert scored.results.in_training.tolist() == (scored.results.source_row <= 600).tolist()
    overall = scored.performance.iloc[0]
    assert overall.n_out_of_fold + overall.n_training == scored.results.in_training.sum()
    assert overall.n_cases + overall.n_controls == len(scored.results) - overall.n_training
    assert not octdx.fit(name, training, method=method).score(same_ids).results.in_training.any()


def test_a_training_scan_is_known_in_another_file_with_a_corrected_label_and_after_adapting(sector_model, tmp_path):
    training, elsewhere = cohort(300, seed=1, form="sectors"), cohort(60, seed=3, form="sectors").assign(label=0)
    pd.concat([training.assign(label=1, age=70), elsewhere]).to_csv(file := tmp_path / "eyes.csv", index=False)
    eyes = pd.read_csv(file)
    assert sector_model.score(eyes).results.in_training.tolist() == [True] * 600 + [False] * 120
    overall = sector_model.adapt(elsewhere).score(eyes).performance.iloc[0]
    assert (overall.n_training, overall.n_cases, overall.n_controls) == (720, 0, 0) and pd.isna(overall.auroc)


def test_labels_for_the_flagged_alone_leave_only_what_they_cannot_bias(model):
    eyes = cohort(4000, seed=4, form="sectors", prevalence_scale=3)
    truth = model.score(eyes)
    by_chance = np.random.default_rng(0).random(len(eyes)) < 0.3
    sampled = model.score(eyes.assign(label=eyes.label.where(by_chance))).performance
    assert (
        sampled.auroc[0] == pytest.approx(truth.performance.auroc[0], abs=0.05) and sampled.caveat.isna().mean() > 0.9
    )

    found = model.score(eyes.assign(label=eyes.label.where(by_chance | truth.results.flagged))).performance
    overall = found.iloc[0]
    assert overall.labelled_share_flagged == 1 and overall.labelled_share_unflagged == pytest.approx(0.3, abs=0.02)
    assert found[["auroc", "sensitivity", "specificity", "accuracy", "mcc"]].isna().all(axis=None)
    assert found.caveat.notna().all() and found.query("variant == 'raw'").ppv.isna().all()
    assert (overall.ppv, overall.npv) == pytest.approx(tuple(truth.performance.loc[0, ["ppv", "npv"]]), abs=0.015)

    both_eyes = truth.results.flagged.groupby(eyes.person_id).transform("any")
    overall = model.score(eyes.assign(label=eyes.label.where(both_eyes))).performance.iloc[0]
    assert overall.ppv == truth.performance.ppv[0] and pd.isna(overall.npv)  # which would be of fellow eyes alone


def test_a_drop_shows_also_at_a_site_that_read_a_little_high(screened):
    small = octdx.fit("glaucoma", cohort(48, seed=1, form="sectors", prevalence_scale=0), method="paper")
    offset = drift_of(small, screened)[0].query("quantity == 'rnfl_g_um'").difference.mean()
    read_low(screened, screened.site == "A", by=offset - 3.5)
    drift, _ = drift_of(small, read_low(screened, (screened.site == "A") & (screened.exam_date == LAST_DAY)))
    assert drift.query("drifted and quantity == 'rnfl_g_um'").since.tolist() == [LAST_DAY.date()]


def test_one_sites_selective_labels_are_not_hidden_in_the_whole(model):
    eyes = cohort(4000, seed=4, form="sectors", prevalence_scale=3)
    flagged, chance = model.score(eyes).results.flagged, np.random.default_rng(0).random(len(eyes))
    has_label = np.where(eyes.site == "Eastfield", flagged | (chance < 0.6), True)
    found = model.score(eyes.assign(label=eyes.label.where(has_label))).performance.query("variant == 'model'")
    assert found.labelled_share_flagged.iloc[0] < 1.2 * found.labelled_share_unflagged.iloc[0]
    assert found.query("stratifier in ['all', 'site'] and auroc.isna()").stratum.tolist() == ["all", "Eastfield"]


def test_an_ms_training_scan_is_known_without_its_fellow():
    training = simulated("ms", 60, shape="paper")
    assert octdx.fit("ms", training, method="kenney").score(training[1::2]).results.in_training.all()
