import pytest

from octdx.errors import ConfigurationError, OctdxError
from octdx.operations.opening import open_output
from tests.cohorts import cohort
from tests.running import score, write


def test_a_programme_and_its_output_open_the_same_run_until_someone_withdraws(sector_model, tmp_path):
    eyes, programme = cohort(30, seed=2, form="sectors"), tmp_path / "programme"
    sector_model.save(tmp_path / "model")
    (listed := tmp_path / "withdrawn.csv").write_text("person_id\nnobody\n")
    programme.write_text(
        'output = "out"\nwithdrawn = "withdrawn.csv"\n[cohorts.study]\ninput = "a.csv"\nmodel = "model"'
    )
    with pytest.raises(ConfigurationError, match="no published run yet"):
        open_output(programme).current_run(None)
    with pytest.raises(ConfigurationError, match="Name a programme file"):
        open_output(tmp_path / "out")

    run = score(write(eyes, tmp_path / "a.csv"), tmp_path / "model", tmp_path / "out")
    for where in (programme, tmp_path / "out"):
        assert open_output(where).current_run(None).manifest.run_id == run.run_id
    score(tmp_path / "a.csv", tmp_path / "model", tmp_path / "out", name="other")
    for name, message in ((None, "Name one cohort"), ("stud", "Did you mean 'study'")):
        with pytest.raises(ConfigurationError, match=message):
            open_output(tmp_path / "out").current_run(name)

    listed.write_text(f"person_id\n{eyes.person_id[0]}\n")
    with pytest.raises(OctdxError, match="someone who has withdrawn"):
        open_output(programme).current_run(None)
