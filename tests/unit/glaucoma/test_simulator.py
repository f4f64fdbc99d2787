"""Measures published figures on simulated eyes. `pytest -s` prints those in docs/methods/glaucoma-simulator.md."""

from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from octdx.conditions.glaucoma.simulator import Population, simulate_eyes

SECTORS = ["T", "TS", "NS", "N", "NI", "TI"]
SECTOR_POINTS = np.array([192, 96, 96, 192, 96, 96])
ONLY_CONTROLS = Population(prevalence_scale=0)
EVERY_EYE = 1000  # a prevalence scale


def sector_means(profiles):
    starts = SECTOR_POINTS.cumsum() - SECTOR_POINTS
    return np.add.reduceat(np.roll(profiles, 96, axis=1), starts, axis=1) / SECTOR_POINTS


def longest_circular_run(is_below):
    run = longest = np.zeros(len(is_below), np.int16)
    for point in [*np.ascontiguousarray(is_below.T)] * 2:
        run = (run + 1) * point
        longest = np.maximum(longest, run)
    return np.minimum(longest, is_below.shape[1])


def slope(eyes, outcome, covariate):
    """The effect of one of age, axial length and sex, adjusted for the other two."""
    covariates = ["age", "axial_length_mm", "is_female"]
    design = eyes[covariates].assign(intercept=1).to_numpy(float)
    return np.linalg.lstsq(design, eyes[outcome])[0][covariates.index(covariate)]


def assert_near(name, measured, expected, tolerance):
    print(f"\n{name}: {np.round(np.asarray(measured, float), 3)}", end=" ")
    np.testing.assert_allclose(measured, expected, rtol=0, atol=tolerance, err_msg=name)


def profiles_of(people=1000, **population):
    return simulate_eyes(people, seed=3, population=Population(**population))[1]


@pytest.fixture(scope="module")
def eyes():
    table, profiles = simulate_eyes(40_000, seed=1)
    # As in the paper: limits from one eye each of 2,223 controls.
    limit_um = np.quantile(simulate_eyes(2223, seed=2, population=ONLY_CONTROLS)[1][::2], 0.05, axis=0)
    superior_peak, inferior_peak = profiles[:, :384].argmax(axis=1), 384 + profiles[:, 384:].argmax(axis=1)
    return table.to_pandas().assign(
        **dict(zip(SECTORS, sector_means(profiles).T, strict=True)),
        G=profiles.mean(axis=1, dtype=float),
        is_female=lambda frame: frame.sex == "F",
        peak_separation_deg=(superior_peak + 768 - inferior_peak) * 360 / 768,
        longest_run=longest_circular_run(profiles < limit_um),
    )


@pytest.fixture(scope="module")
def controls(eyes):
    return eyes[eyes.label == 0]


@pytest.mark.parametrize("people", [1, 300])
def test_each_person_has_a_right_and_a_left_eye(people):
    table, profiles = simulate_eyes(people, seed=7, first_person=41)
    assert table.schema == pa.schema(
        {
            "person_id": pa.string(),
            "eye": pa.string(),
            "exam_date": pa.date32(),
            "age": pa.float64(),
            "sex": pa.string(),
            "site": pa.string(),
            "quality": pa.float64(),
            "label": pa.int32(),
            "axial_length_mm": pa.float64(),
            "disc_fovea_distance_mm": pa.float64(),
            "disc_fovea_angle_deg": pa.float64(),
        }
    )
    assert (profiles.shape, profiles.dtype) == ((2 * people, 768), np.float32)
    assert table["eye"].to_pylist() == ["OD", "OS"] * people
    assert table["person_id"].to_pylist()[::2] == [f"S7-{42 + number:07d}" for number in range(people)]
    for name in ["person_id", "exam_date", "age", "sex", "site"]:
        assert table[name].to_pylist()[::2] == table[name].to_pylist()[1::2]


def test_values_are_rounded_like_an_export(eyes):
    for name in ["age", "quality"]:
        assert eyes[name].equals(eyes[name].round(1))
    for name in ["axial_length_mm", "disc_fovea_distance_mm", "disc_fovea_angle_deg"]:
        assert eyes[name].equals(eyes[name].round(2))
    profiles = profiles_of(10)
    np.testing.assert_array_equal(profiles, profiles.round(1))
    assert (eyes.exam_date.min(), eyes.exam_date.max()) == (date(2025, 1, 1), date(2026, 12, 31))


def test_the_same_arguments_give_the_same_eyes():
    (table, profiles), (table_again, profiles_again) = simulate_eyes(300, seed=1), simulate_eyes(300, seed=1)
    assert table.equals(table_again)
    np.testing.assert_array_equal(profiles, profiles_again)


@pytest.mark.parametrize("other", [{"seed": 2}, {"seed": 1, "first_person": 500}])
def test_seeds_and_chunks_are_independent(other):
    first, second = simulate_eyes(500, seed=1)[1], simulate_eyes(500, **other)[1]
    assert abs(np.corrcoef(first.mean(axis=1), second.mean(axis=1))[0, 1]) < 0.12


@pytest.mark.parametrize("wrong", [{"people": 0}, {"seed": -1}, {"first_person": -1}])
def test_impossible_arguments_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        simulate_eyes(**{"people": 1, "seed": 0} | wrong)


@pytest.mark.parametrize(
    "wrong", [{"noise_um": -1}, {"prevalence_scale": np.nan}, {"wedge_width_deg": 0}, {"diffuse_share": 2}]
)
def test_impossible_populations_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Population(**wrong)


def test_people_match_the_beijing_eye_study(eyes):
    assert eyes.age.between(50, 91).all()
    assert eyes.axial_length_mm.between(19, 29).all()
    assert_near("age", eyes.age.agg(["mean", "std"]), [63, 9.2], 0.4)
    assert_near("men", 1 - eyes.is_female.mean(), 0.445, 0.01)
    assert_near("axial length", eyes.axial_length_mm.agg(["mean", "std"]), [23.2, 1.0], 0.05)
    assert_near("26 mm or longer", (eyes.axial_length_mm >= 26).mean(), 0.02, 0.005)
    assert_near("disc-fovea distance", eyes.disc_fovea_distance_mm.agg(["mean", "std"]), [4.76, 0.34], 0.01)
    assert_near("its beta on length", eyes.disc_fovea_distance_mm.corr(eyes.axial_length_mm), 0.62, 0.02)
    assert_near("disc-fovea angle", eyes.disc_fovea_angle_deg.agg(["mean", "std"]), [7.8, 3.6], 0.1)
    assert_near("quality below 15 dB", (eyes.quality < 15).mean(), 0.009, 0.002)


def test_sectors_match_the_beijing_eye_study(controls):
    assert_near("sector means", controls[SECTORS].mean(), [76, 138, 106, 73, 118, 153], 1.5)
    assert_near("sector SDs", controls[SECTORS].std(), [13, 21, 21, 15, 24, 21], 1.5)


def test_sectors_thin_with_age(controls):
    slopes = [slope(controls, sector, "age") for sector in SECTORS]
    assert_near("µm a year", slopes, [-0.05, -0.16, -0.27, -0.16, -0.38, -0.34], 0.04)


def test_long_eyes_look_thinner(controls):
    assert_near("global µm per mm", slope(controls, "G", "axial_length_mm"), -2.75, 0.35)


def test_peaks_lie_closer_in_long_eyes_and_in_women(controls):
    assert_near("peak separation", controls.peak_separation_deg.agg(["mean", "std"]), [145, 23], 1.5)
    assert_near("per mm", slope(controls, "peak_separation_deg", "axial_length_mm"), -5.9, 0.4)
    assert_near("in women", slope(controls, "peak_separation_deg", "is_female"), -7.6, 0.7)


def test_a_low_fovea_moves_axons_from_above_it_to_below(controls):
    assert controls.disc_fovea_angle_deg.corr(controls.NS) < -0.03
    assert controls.disc_fovea_angle_deg.corr(controls.NI) > 0.03


def test_fellow_eyes_are_alike_and_not_mirrored(controls):
    both = controls.pivot(index="person_id", columns="eye", values=["G", *SECTORS]).dropna()
    assert_near("fellow-eye correlation", both.G.OD.corr(both.G.OS), 0.72, 0.05)
    for sector in SECTORS:
        assert both[sector].OD.mean() == pytest.approx(both[sector].OS.mean(), abs=0.5)


def test_noise_is_local_and_grows_in_poor_scans():
    table, profiles = simulate_eyes(1000, seed=3)
    error_um = profiles - profiles_of(noise_um=0)
    quality = table["quality"].to_numpy()
    correlations = [(error_um * np.roll(error_um, lag, axis=1)).mean() / error_um.var() for lag in (2, 16)]
    assert_near("noise", error_um.std(), 2.6, 0.25)
    assert_near("its correlation 2 and 16 points apart", correlations, [0.95, 0], 0.05)
    assert error_um[quality < 20].std() > 1.5 * error_um[quality > 30].std()


def test_profiles_are_smooth_all_the_way_round():
    profiles = profiles_of()
    steps_um = profiles - np.roll(profiles, 1, axis=1)
    assert_near("SD of steps between points", steps_um.std(), 1.55, 0.3)
    assert steps_um[:, 0].std() < 1.1 * steps_um[:, 1].std()


def test_profiles_stay_positive_in_any_noise():
    assert profiles_of(100, noise_um=50, prevalence_scale=EVERY_EYE).min() > 0


def test_wider_bundles_hold_the_same_axons():
    usual, wide = profiles_of(200), profiles_of(200, bundle_width_scale=1.5)
    assert wide.mean() == pytest.approx(usual.mean(), abs=0.2)
    assert wide.max(axis=1).mean() < usual.max(axis=1).mean() - 10


def test_glaucoma_is_commoner_in_old_and_long_eyes(eyes):
    assert_near("prevalence", eyes.label.mean(), 0.045, 0.005)
    assert eyes.label[eyes.age >= 70].mean() > 2 * eyes.label[eyes.age < 60].mean()
    control_mm, case_mm = eyes.groupby("label").axial_length_mm.mean()
    assert_near("extra length of glaucomatous eyes", case_mm - control_mm, 0.47, 0.1)


def test_a_prevalence_of_zero_heals_the_same_eyes():
    table, profiles = simulate_eyes(1000, seed=3)
    healed_table, healed = simulate_eyes(1000, seed=3, population=ONLY_CONTROLS)
    assert not healed_table["label"].to_numpy().any()
    assert table.drop_columns("label").equals(healed_table.drop_columns("label"))
    np.testing.assert_array_equal((profiles != healed).any(axis=1), table["label"].to_numpy() == 1)


def test_glaucoma_ranges_from_slight_to_a_floor():
    diseased = profiles_of(prevalence_scale=EVERY_EYE, noise_um=0)
    loss_um = (profiles_of(prevalence_scale=0, noise_um=0) - diseased).mean(axis=1)
    assert 0 < np.quantile(loss_um, 0.1) < 5
    assert np.quantile(loss_um, 0.95) > 40
    assert diseased.min() > 20


def test_wedges_favour_the_arcuate_bundles():
    loss_um = profiles_of(prevalence_scale=0) - profiles_of(prevalence_scale=EVERY_EYE, diffuse_share=0)
    worst_sector = np.array(SECTORS)[sector_means(loss_um).argmax(axis=1)]
    assert np.mean(worst_sector == "TI") > np.mean(worst_sector == "TS")
    assert np.isin(worst_sector, ["TI", "TS"]).mean() > 0.7


def test_the_uncompensated_rule_does_as_well_as_in_the_paper(eyes):
    usable = eyes[eyes.quality >= 15]
    assert_near("AUROC", roc_auc_score(usable.label, usable.longest_run), 0.78, 0.02)
    # The paper's 0.70 is not reproduced: see docs/methods/glaucoma-simulator.md.
    long = usable[usable.axial_length_mm > usable.axial_length_mm.quantile(0.9)]
    assert_near("AUROC, longest tenth", roc_auc_score(long.label, long.longest_run), 0.79, 0.03)


def test_the_uncompensated_rule_is_unfair_to_long_eyes(controls):
    usable = controls[controls.quality >= 15]
    is_flagged = usable.longest_run > usable.longest_run.quantile(0.95)
    assert_near("healthy eyes ≥ 26 mm flagged", is_flagged[usable.axial_length_mm >= 26].mean(), 0.30, 0.04)


def test_imperfections_change_only_what_they_are_about():
    def simulate(**fields):
        table, profiles = simulate_eyes(3000, 1, population=Population(prevalence_scale=4, **fields))
        return table.to_pandas(), profiles

    clean, clean_profiles = simulate()
    eyes, profiles = simulate(undiagnosed_share=0.5, failed_share=0.02, with_refraction=True, with_macula=True)
    assert (profiles != clean_profiles).any(axis=1).mean() == pytest.approx(0.02, abs=0.006)
    assert eyes["label"].sum() / clean["label"].sum() == pytest.approx(0.5, abs=0.07)
    assert eyes[clean.columns.drop("label")].equals(clean.drop(columns="label"))
    assert eyes["spherical_equivalent_d"].corr(eyes["axial_length_mm"]) < -0.6

    examined = simulate(examined_share=0.15)[0]["label"].notna()
    assert examined.mean() == pytest.approx(0.15, abs=0.01)
    assert clean["label"][examined].mean() > 3 * clean["label"][~examined].mean()
