"""A condition needs its own code and a line in the registry, and no change to the pipeline."""

import numpy as np
import pandas as pd
import pytest

import octdx
from octdx.conditions import REGISTRY
from octdx.inputs.layout import Layout
from octdx.operations.fit import Trainer
from octdx.operations.simulate import write_simulated
from octdx.pipeline.observer import Observer
from octdx.pipeline.run import Options
from octdx.storage import Location
from tests.running import assert_same_rows, published, score, write


@pytest.fixture
def toy_model(tmp_path, monkeypatch):
    monkeypatch.setitem(REGISTRY, "asymmetry", "tests.toy:Asymmetry")
    write_simulated("asymmetry", Location.of(tmp_path / "training"), 200, 1, Observer())
    trainer = Trainer.fitting("asymmetry", Layout())
    trainer.fit_files([str(tmp_path / "training")], Location.of(tmp_path / "model"), Observer())
    return tmp_path / "model"


@pytest.mark.slow
@pytest.mark.parametrize("options", [Options(), Options(piece_bytes=1, partition_rows=1)], ids=["whole", "cut up"])
def test_a_persons_eyes_meet_although_they_are_in_different_files(toy_model, tmp_path, output, options):
    write_simulated("asymmetry", Location.of(tmp_path / "both"), 40, 2, Observer())
    right, left = (pd.read_parquet(file) for file in sorted((tmp_path / "both").iterdir()))
    right, left = right[:37], left[4:][::-1]  # seven people have one eye
    files = [write(right, tmp_path / "right.parquet"), write(left, tmp_path / "left.csv")]

    score(files, toy_model, output, options=options)

    results, rejects = published(output, "asymmetry").set_index("person_id"), published(output, "rejects")
    expected = (right.set_index("person_id").pressure_mmhg - left.set_index("person_id").pressure_mmhg).dropna()
    assert sorted(results.index) == list(expected.index)
    np.testing.assert_allclose(results.difference_mmhg[expected.index], expected)
    assert "eye" not in results
    assert results.flagged[results.label == 1].all()
    assert sorted(rejects.person_id) == sorted(set(right.person_id) ^ set(left.person_id))
    assert set(rejects.reason) == {"one_eye"}
    assert published(output, "runs").loc[0, ["rows_read", "rows_used", "rows_rejected"]].tolist() == [73, 66, 7]
    assert published(output, "strata").query("stratifier == 'difference_decile'").n.sum() == 33
    assert published(output, "performance").query("stratifier == 'all'").auroc.item() == 1

    with pytest.warns(UserWarning, match="7 one_eye"):
        in_memory = octdx.load_model(toy_model).score(pd.concat([right, left]))
    columns = ["person_id", "score", "difference_mmhg"]
    assert_same_rows(in_memory.results[columns], results.reset_index()[columns])


def test_a_cohort_keeps_its_condition(toy_model, model, scans, tmp_path, output):
    score(write(scans, tmp_path / "scans.csv"), model, output)
    with pytest.raises(octdx.ConfigurationError, match="holds glaucoma results"):
        score(tmp_path / "training", toy_model, output)
