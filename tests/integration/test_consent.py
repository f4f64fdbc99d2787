"""Only `--reinstate` brings a withdrawn person back, and no slip in the list leaves one published in silence."""

import pytest
from typer.testing import CliRunner

from octdx.cli import app
from tests.running import published, write


@pytest.fixture
def night(scans, model, output, tmp_path):
    """Run the programme with these entries in its list. Give the exit status, what was said, and who is published."""
    scans["person_id"] = [f"{1001 + row // 2}" for row in range(198)] + ["AB-7"] * 2
    write(scans[:150], tmp_path / "in/a.csv")
    write(scans[150:], tmp_path / "in/b.csv")
    text = f'output = "output"\nwithdrawn = "list.csv"\n[cohorts.study]\ninput = "in"\nmodel = "{model}"\n'
    (tmp_path / "programme.toml").write_text(text)

    def run(entries, *options):
        (tmp_path / "list.csv").write_text("\n".join(["person_id", *entries, ""]))
        done = CliRunner().invoke(app, ["run", str(tmp_path / "programme.toml"), *options])
        return done.exit_code, done.output, set(published(output, "glaucoma").person_id)

    return run


def test_accepting_a_loss_brings_nobody_back(night, tmp_path):
    night(["1001", "1002", "1003"])
    (tmp_path / "in/b.csv").unlink()
    status, said, people = night(["1001"], "--accept-loss")
    assert (status, people & {"1002", "1003"}) == (1, set())
    assert "has lost 2 ids" in said
    assert "Restore the list" in said
    assert "--reinstate" in said

    status, _, people = night(["1001", "1002", "1003"], "--accept-loss")
    assert (status in (0, 3), len(people)) == (True, 72)
    status, said, people = night(["1001"], "--reinstate")
    assert (status, people & {"1001", "1002", "1003"}) == (0, {"1002", "1003"})
    assert "Reinstated 2 people" in said
    status, said, _ = night(["1001"])
    assert (status, "Reinstated" in said) == (0, False)


def test_reinstating_accepts_no_loss(night, tmp_path):
    night(["1001"])
    (tmp_path / "in/b.csv").unlink()
    status, said, people = night([], "--reinstate")
    assert (status, "--accept-loss" in said, "1001" in people) == (1, True, False)


def test_the_list_may_come_in_any_order(night, output):
    night(["1050", "1020"])
    assert night(["1020", "1050"])[0] == 0
    assert published(output, "status").outcome.item() == "unchanged"
    status, _, people = night(["1010", "1020", "1030", "1050"])
    assert (status, len(people)) == (0, 96)


def test_a_decorated_entry_withdraws_its_person_and_may_be_tidied(night):
    entries = ["'1005", "1006.00", "1007 # by phone", "AB\N{EN DASH}7", "10\N{ZERO WIDTH SPACE}08", "\ufeff1009"]
    meant = ["1005", "1006", "1007", "AB-7", "1008", "1009"]
    night([])
    for listed in (entries, meant):
        status, _, people = night(listed)
        assert (status, len(people), people & set(meant)) == (0, 94, set())


def test_tidying_an_entry_does_not_bring_back_someone_whose_id_it_was(night, scans, tmp_path):
    write(scans[:2].assign(person_id=(odd := "CD\N{EN DASH}1")), tmp_path / "in/c.csv")
    night([odd])
    status, said, people = night(["CD-1"])
    assert (status, "--reinstate" in said, odd in people) == (1, True, False)


@pytest.mark.parametrize("entry", ["01005", "ab7", "1005 (by phone)"])
def test_an_entry_that_may_be_someones_needs_attention_until_it_is_settled(entry, night):
    for _ in range(2):
        status, said, people = night([entry])
        assert (status, "# exact" in said, len(people)) == (3, True, 100)
    assert night([f"{entry} # exact"])[0] == 0


def test_score_refuses_an_output_that_has_a_list(night, model, output, tmp_path):
    night([])
    before = published(output, "status")
    for cohort in ("study", "other"):
        arguments = [tmp_path / "in", "--model", model, "--output", output, "--cohort", cohort, "--accept-loss"]
        error = CliRunner().invoke(app, ["score", *map(str, arguments)]).exception
        assert (error.exit_status, "octdx run" in str(error)) == (2, True)
    assert published(output, "status").equals(before)


def test_two_ids_in_one_cell_need_attention_until_both_are_listed_and_check_names_the_entry(night, tmp_path):
    entries = ["1002 # since 1010", "1005/1006"]
    assert night(entries)[0] == night([*entries, "1005"])[0] == 3
    said = CliRunner().invoke(app, ["check", str(tmp_path / "programme.toml")]).output
    assert ("'1005/1006'" in said, "since 1010" in said) == (True, False)
    assert night([*entries, "1005", "1006"])[0] == 0


def test_renaming_a_cohort_brings_nobody_back(night, output, tmp_path):
    night(["1001", "1002"])
    programme = tmp_path / "programme.toml"
    programme.write_text(programme.read_text().replace("cohorts.study", "cohorts.renamed"))
    status, said, _ = night(["1001"])
    assert (status, "has lost an id" in said) == (1, True)
    assert not (output / "tables/glaucoma/renamed.parquet").exists()
    assert "has lost an id" in CliRunner().invoke(app, ["check", str(programme)]).output
    assert night(["1001", "1002"])[0] == 0
