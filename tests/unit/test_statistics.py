import math

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from octdx.learning.calibration import controls_needed, threshold_for
from octdx.learning.validation import folds_of, score_out_of_fold
from octdx.schema.stratifiers import Categories, Decades, Deciles, TopDeciles
from octdx.stats.disclosure import disclose, disclose_rate, disclosed_share
from octdx.stats.performance import performance, rank_among_cases
from octdx.stats.rates import crude_rates, sum_flags
from octdx.stats.strata import decade_of, decile_edges, decile_of, divide

LENGTHS = st.lists(st.none() | st.integers(200, 230).map(lambda tenths: tenths / 10), max_size=60)


def members(stratifier, values, type_=None):
    column = pa.chunked_array([pa.array(values, type_ or pa.float64())])
    return {each.label.name: each.rows.tolist() for each in divide(stratifier("s", "c"), lambda _: column, len(column))}


def proportion_interval(flags, people):
    sums = sum_flags(pl.DataFrame({"stratum": 0, "person": people, "flagged": flags}))
    rates = crude_rates(sums.row(0, named=True))
    return rates["flagged_rate_low"], rates["flagged_rate_high"]


@given(LENGTHS)
def test_deciles_follow_the_contract(lengths):
    known = [each for each in lengths if each is not None]
    edges = np.quantile(known, np.arange(1, 10) / 10) if known else []
    deciles = [None if each is None else 1 + sum(edge < each for edge in edges) for each in lengths]
    values = np.array(lengths, float)

    def rows(*wanted):
        return [row for row, decile in enumerate(deciles) if decile in wanted]

    assert pl.DataFrame({"c": values}).select(decile_of("c", decile_edges(values))).to_series().to_list() == deciles
    assert members(Deciles, lengths) == {str(decile or "missing"): rows(decile) for decile in deciles}
    tops = {"top10": rows(10), "top20": rows(9, 10), "top30": rows(8, 9, 10)}
    assert members(TopDeciles, lengths) == {name: held for name, held in tops.items() if held}


def test_age_bands_are_decades():
    ages = [59.9, 60, None, 0, 104]
    assert pl.select(decade_of(pl.lit(pl.Series(np.array(ages, float))))).to_series().to_list() == [
        "50-59",
        "60-69",
        None,
        "0-9",
        "100-109",
    ]
    assert list(members(Decades, ages).items()) == [
        ("0-9", [3]),
        ("50-59", [0]),
        ("60-69", [1]),
        ("100-109", [4]),
        ("missing", [2]),
    ]


def test_a_category_called_missing_is_counted_once():
    assert members(Categories, ["b", None, "missing", "a", "b"], pa.string()) == {
        "a": [3],
        "b": [0, 4],
        "missing": [1, 2],
    }


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1, max_size=50))
def test_performance_equals_scikit_learns(rows):
    cases, scores = np.array([case for case, _ in rows]), np.array([float(score) for _, score in rows])
    flags = scores > 2
    figures = performance(cases, rank_among_cases(scores, cases), flags, np.arange(len(rows)) // 2)
    expected = {
        "sensitivity": metrics.recall_score(cases, flags, zero_division=np.nan),
        "specificity": metrics.recall_score(~cases, ~flags, zero_division=np.nan),
        "ppv": metrics.precision_score(cases, flags, zero_division=np.nan),
        "npv": metrics.precision_score(~cases, ~flags, zero_division=np.nan),
        "accuracy": metrics.accuracy_score(cases, flags),
    }
    if len(set(cases)) == 2:
        expected["auroc"] = metrics.roc_auc_score(cases, scores)
        expected["mcc"] = metrics.matthews_corrcoef(cases, flags) if len(set(flags)) == 2 else math.nan
    else:
        expected |= {"ppv": math.nan, "npv": math.nan}
    assert {name: figures.get(name, np.nan) for name in expected} == pytest.approx(expected, nan_ok=True)
    assert ("auroc" in figures) == ("auroc" in expected)


def test_the_interval_is_wilsons_for_independent_results():
    expected = binomtest(30, 1000).proportion_ci(method="wilson")
    assert proportion_interval(np.arange(1000) < 30, np.arange(1000)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("visits", [1, 4])
def test_intervals_cover_the_truth_with_two_eyes_and_repeated_visits(visits):
    rng, people, rounds = np.random.default_rng(visits), 300, 600
    person = np.repeat(np.arange(people), 2 * visits)
    covered = np.zeros(2)
    for _ in range(rounds):
        cases = (rng.random(people) < 0.3)[person]
        noise = 0.9 * rng.normal(size=people)[person] + math.sqrt(1 - 0.81) * rng.normal(size=len(person))
        low, high = proportion_interval(noise > 1.2816, person)
        figures = performance(cases, rank_among_cases(noise + cases, cases), None, person)
        covered += low < 0.1 < high, figures["auroc_low"] < 0.7602 < figures["auroc_high"]
    assert ((covered / rounds > 0.925) & (covered / rounds < 0.975)).all()


def test_no_person_is_on_both_sides_of_a_fold():
    people = np.random.default_rng(0).integers(0, 30, 100)

    def fit_and_score(train, test):
        assert not set(people[train]) & set(people[test])
        assert len(set(people[test]) & set(range(5))) <= 1  # the few with controls are spread out
        return test

    assert score_out_of_fold(folds_of(people, people < 5), fit_and_score).tolist() == list(range(100))


def test_the_threshold_holds_its_specificity_for_new_controls():
    rng = np.random.default_rng(0)
    assert np.mean([threshold_for(rng.random(59), np.arange(59), 0.95) for _ in range(3000)]) == pytest.approx(
        0.95, abs=0.002
    )
    assert controls_needed(0.95) == 19
    assert threshold_for(np.arange(19.0), np.arange(19), 0.95) == 18
    assert threshold_for(np.arange(18.0), np.arange(18), 0.95) is None


def test_a_threshold_counts_people_and_not_their_scans():
    assert threshold_for(np.arange(180.0), np.arange(180) % 18, 0.95) is None
    one_scanned_often = np.append(np.arange(99), [98] * 50)
    assert threshold_for(one_scanned_often.astype(float), one_scanned_often, 0.95) == 94


def test_small_counts_are_hidden_and_the_others_rounded():
    assert [disclose(count) for count in (0, 1, 4, 5, 7, 8, 1234)] == ["0", "<5", "<5", "5", "5", "10", "1,235"]
    assert {disclose_rate(*each) for each in ((4, 1000), (0, 4), (8, 17), (8, 98))} == {"too few"}
    assert [disclose_rate(*each) for each in ((0, 20), (18, 198), (252, 500))] == ["0.0%", "10.0%", "50.0%"]


def test_a_rate_that_is_shown_is_within_about_a_point_of_the_true_one():
    shown = [(disclosed_share(part, whole), part / whole) for whole in range(1, 500) for part in range(whole + 1)]
    assert 0.01 < max(abs(share - true) for share, true in shown if share is not None) <= 0.0125
    assert all(disclosed_share(part, 500) is not None for part in range(5, 501))
