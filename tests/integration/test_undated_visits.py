"""Visits that are numbered, or counted in years, give what the same visits give with dates."""

import pandas as pd
import pytest

import octdx
from tests.cohorts import simulated
from tests.running import assert_same_rows, published, score, succeed, write

TIMES = ["exam_date", "visit", "follow_up_years"]


def three_visits(scans):
    """Each person gets others' scans as their later visits, and some scans are too poor to use."""
    traits = scans[["person_id", "eye", "age", "sex", "site"]]
    visits = [
        scans.sample(frac=1, random_state=number, ignore_index=True).assign(**traits, number=number)
        for number in (10, 0, 2)
    ]
    rows = pd.concat(visits, ignore_index=True)
    rows.loc[::7, "quality"] = 1
    return rows.assign(exam_date=(2010 + rows["number"]).astype(str) + "-06-01")


@pytest.mark.parametrize("name", ["visit", "follow_up_years"])
def test_results_and_referrals_are_as_with_dates(name, scans, model, output, tmp_path):
    rows = three_visits(scans)
    score(write(rows, tmp_path / "dated.csv"), model, tmp_path / "dated", keep=["number"])
    undated = rows.drop(columns="exam_date").assign(**{name: rows["number"]})
    score(write(undated, tmp_path / "a.csv"), model, output, keep=["number"])
    for table, unlike in (("glaucoma", TIMES), ("referrals", [*TIMES, "rank"])):
        found = published(output, table)
        assert found[name].tolist() == found["number"].astype(float).tolist()
        assert_same_rows(found.drop(columns=unlike), published(tmp_path / "dated", table).drop(columns=unlike))
    assert published(output, "referrals")["was_flagged"].any()


def test_fit_and_explain_tell_visits_apart():
    first = simulated("ms", 60).drop(columns="exam_date").assign(visit=1)
    rows = pd.concat([first, first.assign(visit=2)], ignore_index=True)
    model = octdx.fit("ms", rows)
    results = model.score(rows).results
    assert results.groupby("visit")["is_latest_exam"].agg(["size", "sum"]).to_numpy().tolist() == [[60, 0], [60, 60]]
    person = rows["person_id"][0]
    assert "visit 2" in model.explain(rows, person)
    assert "visit 1" in model.explain(rows, person, visit=1)


def test_the_command_can_keep_a_visits_name_and_exclude_a_file(scans, model, output, tmp_path):
    write(scans.assign(Visit="baseline"), tmp_path / "in/a.csv")
    (tmp_path / "in/odd.csv").touch()
    options = ["--exclude", tmp_path / "in/odd*", "--keep", "visit", "--cohort", "study"]
    succeed("score", tmp_path / "in", "--model", model, "--output", output, *options)
    assert set(published(output, "glaucoma")["visit"]) == {"baseline"}
