"""Change between visits in published runs."""

import pandas as pd
import pytest

import octdx
from octdx.pipeline.run import Options
from octdx.programme import Programme
from tests.running import assert_same_rows, files_holding, published, run_all, score, write
from tests.series import COLUMNS, WORLDS, controls, simulate_series

WORLD = WORLDS["usual"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    octdx.fit("glaucoma", controls(WORLD, 300)).save(folder := tmp_path_factory.mktemp("ageing"))
    return folder


def test_a_run_publishes_what_python_gives_and_a_withdrawal_reaches_it(model, tmp_path):
    frame, output = simulate_series(WORLD, 100, 4, 5, 2, 0.3), tmp_path / "out"
    waves = [write(frame[wave::4], tmp_path / f"wave-{wave}.parquet") for wave in range(4)]
    score(waves, model, output)
    expected = octdx.load_model(model).score(frame)
    rows, referrals = published(output, "progression"), published(output, "referrals")
    assert_same_rows(rows.astype(expected.progression.dtypes), expected.progression)
    progressing = referrals.query("status == 'progressing'")["person_id"]
    assert len(progressing) >= 5
    assert set(published(output, "strata").groupby("stratifier")["n_progressing"].sum()[["all", "age_band"]]) == {
        len(progressing)
    }
    (report,) = output.glob("runs/study/*/report.html")
    assert "Slopes of rnfl_g_um" in report.read_text()

    (withdrawn := tmp_path / "withdrawn.csv").write_text(f"person_id\n{progressing.iloc[0]}\n")
    score(waves, model, output, withdrawn=withdrawn)
    assert len(published(output, "progression")) == len(rows) - 2
    assert not files_holding(progressing.iloc[0], output / "tables")


@pytest.mark.parametrize("told_by", ["model", "layout"])
def test_a_change_of_device_is_not_progression(model, tmp_path, told_by):
    def on_another_device(frame):
        return frame.assign(**{name: 0.93 * frame[name] for name in (*COLUMNS, "rnfl_g_um")})

    frame = simulate_series(WORLD, 300, 4, 5, 3)
    sources = {f"wave-{wave}": {"input": [str(tmp_path / f"{wave}.parquet")]} for wave in range(4)}
    for wave in range(3):
        write(frame[wave::4], tmp_path / f"{wave}.parquet")
    write(on_another_device(frame[3::4]), tmp_path / "3.parquet")
    if told_by == "model":
        octdx.load_model(model).adapt(on_another_device(controls(WORLD, 100)[::4])).save(tmp_path / "other")
        sources["wave-3"]["model"] = str(tmp_path / "other")
    else:
        sources["wave-3"]["layout"] = {"device": "Another"}
    settings = {"output": str(tmp_path / "out"), "cohorts": {"study": {"model": str(model), "sources": sources}}}
    ((_, outcome),) = run_all(Programme.parse(settings, "the test"), None, Options())
    assert not isinstance(outcome, Exception), outcome
    rows = published(tmp_path / "out", "progression")
    assert rows["notes"].str.contains("device_changed").mean() > 0.99
    assert 0.02 < pd.to_numeric(rows["progressing"]).mean() <= 0.08
    assert rows["slope_per_year"].mean() == pytest.approx(-0.54, abs=0.1)
