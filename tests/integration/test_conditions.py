"""MS and keratoconus through the same pipeline and commands as glaucoma."""

import pandas as pd
import pytest

import octdx
from octdx.pipeline.run import Options
from tests.cohorts import simulated
from tests.running import assert_same_rows, published, score, succeed, write


@pytest.mark.parametrize(("name", "method"), [("ms", "kenney"), ("keratoconus", None)])
def test_eyes_in_different_files_give_the_tables_of_one_frame(name, method, tmp_path, output):
    (model := octdx.fit(name, simulated(name, 120, seed=1), method=method)).save(tmp_path / "model")
    eyes = simulated(name, 60, seed=2).assign(ward="A").drop([0, 3])
    eyes.loc[eyes.eye == "OD", "ward"] = [*[None] * 58, "B"]
    files = [
        write(each, tmp_path / file)
        for file, (_, each) in zip(("r.parquet", "l.csv"), eyes.groupby("eye"), strict=True)
    ]

    score(files, tmp_path / "model", output, keep=["ward"], options=Options(piece_bytes=1, partition_rows=30))

    results, expected = published(output, name), model.score(eyes)
    assert published(output, "runs").loc[0, ["rows_read", "rows_used"]].tolist() == [118, 118]
    assert results.ward.value_counts().to_dict() == ({"A": 58, "B / A": 1} if name == "ms" else {"A": 59, "B": 1})
    own = [*expected.results.select_dtypes("float"), "person_id", "notes"]
    key = ["person_id", "score"]
    assert_same_rows(results[own].sort_values(key), expected.results[own].sort_values(key))
    assert published(output, "performance").auroc[0] == pytest.approx(expected.performance.auroc[0])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rows"), [("ms", 100), ("keratoconus", 200)])
def test_the_commands(name, rows, tmp_path):
    succeed("simulate", name, "study", "--people", 100, "--format", "csv", cwd=tmp_path)
    eyes = pd.read_csv(file := next((tmp_path / "study").iterdir()))
    eyes.assign(Own=eyes.label + eyes.age / 100).to_csv(file, index=False)
    fitted = succeed("fit", name, "study", "--model", "model", "--feature", "own", cwd=tmp_path)
    assert "nested AUROC" in fitted.stdout and " own" in fitted.stdout
    succeed("score", "study", "--model", "model", "--output", "results", cwd=tmp_path)
    assert len(published(tmp_path / "results", name, name)) == rows
