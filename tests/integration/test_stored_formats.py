"""Models and output folders that earlier versions of octdx wrote. See tests/fixtures/README.md."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

import octdx
from octdx.operations.prune import plan_pruning, prune
from octdx.programme import Programme
from tests.running import assert_same_rows, files_holding, published, score, write

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMATS = sorted(FIXTURES.glob("format-*"))
MODELS = sorted(FIXTURES.glob("format-*/models/*"))
MODEL = "models/glaucoma-pattern/model"
ROUNDING = 1e-5  # of float32 sums, whose order depends on the release and the processor


def test_the_fixtures_are_there():
    assert FORMATS and len(MODELS) >= 2


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: str(folder.relative_to(FIXTURES)))
def test_a_stored_model_gives_the_scores_that_it_gave(folder):
    results = octdx.load_model(folder / "model").score(pd.read_csv(folder / "input.csv")).results
    expected = pd.read_csv(folder / "expected.csv")
    assert expected.score.nunique() > 1
    assert_same_rows(pd.read_csv(io.StringIO(results.to_csv(index=False)))[expected.columns], expected, ROUNDING)


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def stored(request, output):
    shutil.copytree(request.param / "output", output)
    return request.param


def assert_history_goes_on(output, stored):
    history = published(stored / "output", "runs")
    assert len(published(output, "runs")) == len(history) + 1
    pd.testing.assert_frame_equal(published(output, "runs")[history.columns][:-1], history)


def test_a_new_run_continues_a_stored_output(stored, output):
    score(stored / "exports", stored / MODEL, output)
    assert_history_goes_on(output, stored)
    for table in ("glaucoma", "strata", "performance"):
        expected = published(stored / "output", table).filter(regex="(?<!_low)(?<!_high)$")
        found = published(output, table)[expected.columns]
        found = found[found.stratifier.isin(expected.stratifier)] if "stratum" in found else found
        assert_same_rows(found, expected, ROUNDING)


@pytest.mark.parametrize("by", ["a good night", "a bad night", "prune"])
def test_a_person_can_be_withdrawn_and_pruned_from_a_stored_output(by, stored, output, tmp_path):
    before = published(output, "glaucoma")
    listed = write(before[["person_id"]][:1], tmp_path / "withdrawn.csv")
    if by == "a good night":
        score(stored / "exports", stored / MODEL, output, withdrawn=listed)
    elif by == "a bad night":
        with pytest.raises(octdx.OctdxError, match="no model"):
            score(stored / "exports", tmp_path / "absent", output, withdrawn=listed)
        assert files_holding(before.person_id[0], output / "tables") == []
    cohorts = {"study": {"input": "unused", "model": "unused"}}
    programme = Programme.parse({"output": str(output), "withdrawn": str(listed), "cohorts": cohorts}, "the test")
    assert prune(programme, plan_pruning(programme)).left == {}

    assert files_holding(before.person_id[0], output) == []
    assert set(published(output, "glaucoma").person_id) == set(before.person_id) - {before.person_id[0]}
    assert published(output, "strata").n_people[0] == before.person_id.nunique() - 1
    assert_history_goes_on(output, stored)
