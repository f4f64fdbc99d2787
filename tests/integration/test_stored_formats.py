"""Models and output folders that earlier versions of octdx wrote. See tests/fixtures/README.md."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

import octdx
from octdx.conditions.glaucoma.columns import OTHER_COVARIATES, VARIANTS
from octdx.operations.prune import plan_pruning, prune
from octdx.pipeline.run import Options
from octdx.programme import load_programme
from tests.ms_maps import require_networks
from tests.running import assert_same_rows, files_holding, published, run_all

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMATS = sorted(FIXTURES.glob("format-*"))
MODELS = sorted(FIXTURES.glob("format-*/models/*"))
COHORTS = {"study": "glaucoma", "ms": "ms", "keratoconus": "keratoconus", "dementia": "dementia"}
UNFILLED = ["scored_form", "quality", *OTHER_COVARIATES, *VARIANTS["compensated"], "n_compensated_flagged"]
ROUNDING = 1e-5  # of float32 sums, whose order depends on the release and the processor


def test_every_condition_has_a_stored_model():
    assert {folder.name.partition("-")[0] for folder in MODELS} == set(COHORTS.values())


def model_case(folder):
    marks = [pytest.mark.slow] if "maps" in folder.name else []
    return pytest.param(folder, id=str(folder.relative_to(FIXTURES)), marks=marks)


@pytest.mark.parametrize("folder", [model_case(folder) for folder in MODELS])
def test_a_stored_model_gives_the_scores_that_it_gave(folder, monkeypatch):
    if "maps" in folder.name:
        require_networks()
    monkeypatch.chdir(folder)  # where the images' paths start
    model = octdx.load_model("model")
    results, expected = model.score(pd.read_csv("input.csv")).results, pd.read_csv("expected.csv")
    assert expected.score.nunique() > 1
    assert_same_rows(pd.read_csv(io.StringIO(results.to_csv(index=False)))[expected.columns], expected, ROUNDING)
    assert model.describe() and model.model_id in model.card


class Stored:
    """A copy of one format's programme, input and output."""

    def __init__(self, original, folder):
        shutil.copytree(original, folder)
        self.original, self.folder, self.output = original / "output", folder, folder / "output"

    @property
    def programme(self):
        return load_programme(str(self.folder / "programme.toml"))

    def run(self):
        list(run_all(self.programme, None, Options()))
        return {published(self.output, "status", cohort).outcome.item() for cohort in COHORTS}

    def withdraw_one_of_each_cohort(self):
        people = [published(self.output, "referrals", cohort).person_id[0] for cohort in COHORTS]
        with (self.folder / "withdrawn.csv").open("a") as listed:
            listed.writelines(f"{person}\n" for person in people)
        return people

    def assert_history_goes_on(self):
        for cohort in COHORTS:
            history, runs = published(self.original, "runs", cohort), published(self.output, "runs", cohort)
            assert len(runs) == len(history) + 1
            pd.testing.assert_frame_equal(runs[history.columns][:-1], history)


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return Stored(request.param, tmp_path / "stored")


def assert_same_tables(output, expected_output, unfilled=()):
    """Later versions may add columns, stratifiers and variants, and improve intervals and predictive values."""
    for cohort, condition in COHORTS.items():
        for table in (condition, "rejects", "referrals", "strata", "performance"):
            expected = published(expected_output, table, cohort).filter(regex="(?<!_low)(?<!_high)$")
            expected = expected.drop(columns=["referral_id", "first_listed_at", *unfilled], errors="ignore")
            if unfilled and table == "rejects":
                expected = expected.drop(columns=["site", "exam_date", "age", "sex"])
            # Format 1 did not rank known cases last, and kept no label of an unusable scan.
            if table == "referrals" and (unfilled or "label" not in expected):
                expected = expected.drop(columns=["rank", "label"], errors="ignore")
            found = published(output, table, cohort)[expected.columns]
            found = found[found.stratifier.isin(expected.stratifier)] if "stratum" in found else found
            if table == "performance":
                counts = dict.fromkeys(["n_cases_flagged", "n_controls_flagged"], float)  # which a null makes them
                found, expected = (each[each.variant != "compensated"].astype(counts) for each in (found, expected))
                expected.loc[expected.n_cases * expected.n_controls == 0, ["ppv", "npv"]] = None
            assert_same_rows(found, expected, ROUNDING)


def test_a_new_run_continues_a_stored_output(stored):
    assert stored.run() == {"published"}
    stored.assert_history_goes_on()
    assert_same_tables(stored.output, stored.original)


@pytest.mark.slow
@pytest.mark.parametrize("by", ["a run", "a run that fails", "prune"])
def test_people_can_be_withdrawn_and_pruned_from_a_stored_output(by, stored):
    people = [*stored.withdraw_one_of_each_cohort(), *pd.read_csv(stored.folder / "withdrawn.csv").person_id[:2]]
    afresh = Stored(stored.folder, stored.folder.with_name("afresh"))
    shutil.rmtree(afresh.output)
    assert afresh.run() == {"published"}

    if by == "a run":
        assert stored.run() == {"published"}
    elif by == "a run that fails":
        shutil.rmtree(stored.folder / "models")
        assert stored.run() == {"failed"}
        assert [files_holding(person, stored.output / "tables") for person in people] == [[]] * len(people)
    assert prune(stored.programme, plan_pruning(stored.programme)).left == {}

    assert [files_holding(person, stored.output) for person in people] == [[]] * len(people)
    # A column that the stored run lacked stays null until its scans are scored again.
    assert_same_tables(stored.output, afresh.output, unfilled=[] if by == "a run" else UNFILLED)
    stored.assert_history_goes_on()


@pytest.mark.slow
def test_a_withdrawal_rebuilds_a_stored_run_alike_in_several_partitions(stored, monkeypatch):
    stored.withdraw_one_of_each_cohort()
    shutil.rmtree(stored.folder / "models")
    in_several = Stored(stored.folder, stored.folder.with_name("several"))
    assert stored.run() == {"failed"}
    monkeypatch.setattr("octdx.pipeline.format_1._PARTITION_ROWS", 20)
    assert in_several.run() == {"failed"}
    assert list(in_several.output.glob("runs/study/*/partitions/2-results.arrow"))
    assert_same_tables(in_several.output, stored.output)
