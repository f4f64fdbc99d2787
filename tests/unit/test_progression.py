"""Change between visits, through the Python interface."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import linregress

import octdx
from octdx.conditions import find_condition
from tests.series import COLUMNS, WORLDS, controls, simulate_series

WORLD = WORLDS["usual"]
STEADY = np.array([76, 138, 106, 73, 118, 153.0])


@pytest.fixture(scope="module")
def model():
    return octdx.fit("glaucoma", controls(WORLD, 300))


def eye(years, loss=0.0, person="P", side="OD", start=STEADY, **columns):
    """Make an eye that ages as usual without noise, and loses `loss` µm a year in each sector besides."""
    years = np.array(years, float)
    values = start - years[:, None] * (np.array([0.14, 0.45, 0.76, 0.45, 1.07, 0.96]) + loss)
    shared = {"person_id": person, "eye": side, "follow_up_years": years, "age": 60 + years, "quality": 28.0}
    shared |= {"axial_length_mm": 23.6, "sector_convention": 45}
    return pd.DataFrame(shared | dict(zip(COLUMNS, values.T, strict=True)) | columns)


def only_row(model, frame):
    (row,) = model.score(frame).progression.itertuples()
    return row


def in_ti(loss):
    return np.array([0, 0, 0, 0, 0, loss])


def test_ageing_is_not_progression_and_focal_loss_is(model):
    ageing, focal = (only_row(model, eye([0, 0.7, 2, 4], in_ti(loss))) for loss in (0, 6))
    assert (ageing.n_visits, ageing.years, ageing.measure, ageing.progressing) == (4, 4, "rnfl_g_um", False)
    assert ageing.expected_slope_per_year == pytest.approx(-0.54, abs=0.08)
    assert (focal.progressing, focal.place) == (True, "TI")
    assert focal.slope_low < -0.54 - 6 / 8 < focal.slope_per_year < focal.expected_slope_per_year
    assert not only_row(model, eye([0, 0.7, 2, 4], -3)).progressing


def test_dates_give_what_years_give_in_any_order_of_rows(model):
    frame = simulate_series(WORLD, 30, 4, 3, 5, 0.5)
    days = (frame.pop("follow_up_years") * 365.25).round()
    dated = frame.assign(exam_date=pd.Timestamp("2015-03-01") + pd.to_timedelta(days, "D")).sample(
        frac=1, random_state=0
    )
    by_years, by_dates = (
        model.score(each).progression for each in (frame.assign(follow_up_years=days / 365.25), dated)
    )
    pd.testing.assert_frame_equal(by_years.drop(columns="exam_date"), by_dates.drop(columns="exam_date"))


@pytest.mark.parametrize("visit", range(4))
@pytest.mark.parametrize("factor", [0.7, 1.3])
def test_one_bad_scan_flags_nobody(model, visit, factor):
    frame = eye([0, 1, 2, 3])
    frame.loc[visit, COLUMNS] *= factor
    row = only_row(model, frame)
    assert (row.progressing, row.notes) == (False, "bad_scan")


@pytest.mark.parametrize("visits", [3, 4, 6])
def test_a_last_scan_that_is_a_little_thin_all_over_is_a_bad_scan(model, visits):
    frame = eye(range(visits))
    frame.loc[visits - 1, COLUMNS] *= 0.92
    row = only_row(model, frame)
    assert (row.progressing, row.notes) == (False, "bad_scan")


def test_a_referral_never_rests_on_one_scan(model):
    for years in ([0, 5], [0, 0.1, 5]):
        frame = eye(years, in_ti(12), start=STEADY + 60 * in_ti(1))
        scored = model.score(frame)
        (row,) = scored.progression.itertuples()
        assert (row.progressing, row.referable) == (True, False) and scored.referrals.empty
    assert "waits for another visit" in model.explain(eye([0, 5], in_ti(12)), "P")
    assert only_row(model, eye([0, 0.1, 5, 5.1], in_ti(12))).referable


def test_controls_with_two_close_visits_do_not_make_long_series_look_worse():
    model = octdx.fit("glaucoma", controls(WORLD, 100, 2, 1))
    rows = model.score(simulate_series(WORLD, 500, 10, 9, 6)).progression
    assert rows["progressing"].mean() <= 0.07


def test_only_visits_in_one_form_are_compared(model):
    def as_quadrants(frame):
        poles = {f"rnfl_{pole}_um": (frame[f"rnfl_t{pole}_um"] + frame[f"rnfl_n{pole}_um"]) / 2 for pole in "si"}
        return frame.assign(**poles).drop(columns=[f"rnfl_{name}_um" for name in ("ts", "ns", "ni", "ti")])

    later = as_quadrants(eye([3, 4, 5], start=STEADY - 12))
    row = only_row(model, pd.concat([eye([0, 1, 2]), later], ignore_index=True))
    assert not row.progressing and "form_changed" in row.notes
    assert row.slope_per_year == pytest.approx(-0.54, abs=0.1)
    row = only_row(model, pd.concat([eye([0]), later[:1]], ignore_index=True))
    assert pd.isna(row.progressing) and row.notes == "form_changed;no_comparable_visits"
    assert only_row(model, as_quadrants(eye([0, 1, 2, 3], 5))).progressing


def test_what_cannot_be_judged_says_why(model):
    numbered = eye([0, 1, 2], 9).rename(columns={"follow_up_years": "visit"})
    cases = {
        "no_times": numbered,
        "short_follow_up": eye([0, 0.1], 200),
        "identity_doubtful": eye([0, 1, 2], 9, sex=["F", "F", "M"]),
    }
    for note, frame in cases.items():
        row = only_row(model, frame)
        assert pd.isna(row.progressing) and row.notes == note
    assert only_row(model, eye([0, 1, 2], start=STEADY * 0.45)).notes == "at_floor"
    assert model.score(pd.concat([eye([0]), eye([1], side="OS")], ignore_index=True)).progression.empty


def test_flagged_outranks_progressing_which_outranks_ungradable(model):
    years, thick = range(6), STEADY + 25
    frames = [
        eye(years, in_ti(16), "flagged"),
        eye(years, in_ti(7), "progressing", start=thick),
        eye([5], person="progressing", side="OS", quality=3.0),
        eye(years, in_ti(1.1), "weak", start=thick),
        eye(years, person="ungradable", quality=[28] * 5 + [3]),
        eye(years, person="well"),
    ]
    with pytest.warns(UserWarning, match="not used"):
        scored = model.score(pd.concat(frames, ignore_index=True))
    listed = scored.referrals
    assert list(listed["person_id"]) == list(listed["status"]) == ["flagged", "progressing", "ungradable"]
    assert list(listed["is_progressing"]) == [True, True, False]
    assert (listed["eye"][1], listed["follow_up_years"][1], listed["reason"][1]) == ("OD", 5, "low_quality")
    assert set(scored.progression.query("progressing")["person_id"]) == {"flagged", "progressing", "weak"}
    assert list(scored.strata.query("stratifier == 'all'")["n_progressing"]) == [1]


def test_too_few_repeats_give_plain_slopes_and_say_how_many_are_needed():
    training = pd.concat([controls(WORLD, 20), controls(WORLD, 200, seed=2)[::4]], ignore_index=True)
    with pytest.warns(UserWarning, match="at least 50 controls"):
        model = octdx.fit("glaucoma", training)
    assert "at least 50 controls" in model.card
    frame = simulate_series(WORLD, 1, 5, 4, 3)[:5]
    row, line = only_row(model, frame), linregress(frame["follow_up_years"], frame["rnfl_g_um"])
    assert pd.isna(row.progressing) and row.notes == "no_ageing_model"
    assert (row.slope_per_year, row.slope_high) == pytest.approx((line.slope, line.slope + 3.1824 * line.stderr), 1e-3)


def test_a_saved_model_keeps_its_ageing_and_another_device_does_not_inherit_it(model, tmp_path):
    model.save(tmp_path)
    frame, singles = eye([0, 1, 2, 3], 4), controls(WORLD, 100, seed=4)[::4]
    assert only_row(octdx.load_model(tmp_path), frame).score == only_row(model, frame).score
    assert only_row(model.adapt(singles), frame).progressing
    with pytest.warns(UserWarning, match="healthy ageing"):
        elsewhere = model.adapt(singles, layout={"device": "Another"})
    assert pd.isna(only_row(elsewhere, frame).progressing)


def test_the_card_and_a_persons_page_show_it(model):
    assert "False alarms in sectors, among the training controls" in model.card
    page = model.explain(eye([0, 1, 2, 3], in_ti(8)), "P")
    assert all(text in page for text in ("flagged as progressing (TI", "healthy ageing", "rnfl_ti_um"))


@pytest.mark.parametrize(
    ("name", "shape", "method", "direction"),
    [
        ("glaucoma", "global", None, -1),
        ("ms", "paper", "paper", -1),
        ("keratoconus", "table", "lda", 1),
        ("dementia", "table", "paper", -1),
    ],
)
@pytest.mark.slow
def test_each_condition_is_followed_in_the_direction_of_its_disease(name, shape, method, direction):
    def cohort(people, seed):
        return pa.concat_tables(find_condition(name).simulate_series(people, seed, shape, 3)).to_pandas()

    training, frame = cohort(260, 1), cohort(700, 2)
    if "quality" in frame:
        training, frame = training.query("quality >= 15"), frame.query("quality >= 15")
    rows = octdx.fit(name, training, method=method).score(frame).progression
    keys = ["person_id", *["eye"] * ("eye" in frame)]
    rows = rows.merge(frame.drop_duplicates(keys)[[*keys, "simulated_progression"]])
    worse, stable = rows.query("simulated_progression"), rows.query("~simulated_progression")
    assert 0.02 < stable["progressing"].mean() < 0.09 and worse["progressing"].mean() > 0.35
    assert direction * (worse["slope_per_year"].mean() - stable["slope_per_year"].mean()) > 0
