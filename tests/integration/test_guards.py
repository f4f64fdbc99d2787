"""Nights that must not pass in silence."""

import pytest
from typer.testing import CliRunner

from octdx import OctdxError
from octdx.cli.commands import app
from octdx.errors import ConfigurationError
from octdx.operations.prune import plan_pruning
from octdx.pipeline.findings import NEAR_MISS, WITHDRAWN_MAY_REMAIN, WITHDRAWN_REMOVED
from octdx.pipeline.run import Options, load_for_run
from octdx.programme import Programme, load_programme
from tests.running import published, run_all, score, write


def people(output, name="study"):
    return set(published(output, "glaucoma", name).person_id)


def test_a_side_table_that_lost_rows_fails_the_night_unless_their_people_withdrew(scans, model, output, tmp_path):
    exports, listed = write(scans.drop(columns="axial_length_mm"), tmp_path / "a.csv"), tmp_path / "list.csv"
    lengths, layout = (
        scans[["person_id", "eye", "axial_length_mm"]],
        {"covariates": {"bio": {"input": str(tmp_path / "bio.csv")}}},
    )

    def night(rows, withdrawn=(), **options):
        write(lengths[-rows:], tmp_path / "bio.csv")
        listed.write_text("\n".join(["person_id", *withdrawn, ""]))
        return score(exports, model, output, withdrawn=listed, layout=layout, options=Options(**options))

    gone = scans.person_id[:60]
    night(200)
    night(160, gone[:40])
    for _ in range(2):  # the first takes more people out, in a run of its own
        with pytest.raises(OctdxError, match="bio matches 93% fewer scans"):
            night(10, gone)
    assert night(10, gone, accept_loss=True).notes["bio_unmatched"] == 130


def test_a_list_that_lost_an_id_brings_nobody_back_until_that_is_accepted(scans, model, output, tmp_path):
    exports, listed = write(scans, tmp_path / "a.csv"), tmp_path / "list.csv"
    first, second, third = scans.person_id.unique()[:3]

    def night(ids, **options):
        listed.write_text(f"person_id\n{ids}")
        return score(exports, model, output, withdrawn=listed, options=Options(**options))

    night(f"elsewhere\n{first}")
    assert night(f"{first}\nelsewhere\n").facts["rows_rejected"] == 2
    for _ in range(2):
        with pytest.raises(OctdxError, match="has lost an id"):
            night(f"elsewhere\n{first}{second}\n{third}\n")
        assert not {first, third} & people(output)
    night(f"{first}\n{third}\n", reinstate=True)
    assert night(f"{first}\n{third}\n").unchanged


def test_a_bare_id_is_refused_where_two_sites_could_have_it(scans, model, output, tmp_path):
    exports, listed = write(scans.drop(columns="site", errors="ignore"), tmp_path / "a.csv"), tmp_path / "list.csv"
    listed.write_text("person_id\n007\n")
    cohorts = {
        site: {
            "input": str(exports),
            "model": str(model),
            "layout": {"ids_per_site": True, "constants": {"site": site}},
        }
        for site in ("Leipzig", "Dresden")
    }
    programme = Programme.parse({"output": str(output), "withdrawn": str(listed), "cohorts": cohorts}, "the test")
    outcomes = [str(outcome) for _, outcome in run_all(programme, None, Options())]
    assert ["has no site" in each and WITHDRAWN_MAY_REMAIN.message in each for each in outcomes] == [True, True]


def test_warnings_and_a_mistake_in_the_programme_reach_status_and_stop_no_withdrawal(scans, model, output, tmp_path):
    write(scans, tmp_path / "a.csv")
    gone, nearly = scans.person_id.unique()[:2]
    (listed := tmp_path / "list.csv").write_text(f"person_id\n0{nearly}\n")
    text = f'output = "output"\nwithdrawn = "list.csv"\n[cohorts.study]\ninput = "a.csv"\nmodel = "{model}"\n'
    (file := tmp_path / "programme.toml").write_text(text)
    assert NEAR_MISS.message in CliRunner().invoke(app, ["run", str(file)]).stderr
    assert NEAR_MISS.message in published(output, "status").detail[0]
    assert plan_pruning(load_programme(file)).warnings == [f"Cohort study: {NEAR_MISS.message}"]

    listed.write_text(f"{listed.read_text()}{gone}\n")
    file.write_text(f'{text}layout = {{ decimals = "," }}\n')
    error = CliRunner().invoke(app, ["run", str(file)]).exception
    status = published(output, "status").iloc[0]
    assert (error.exit_status, status.outcome, gone in people(output)) == (2, "failed", False)
    for words in ("decimals", WITHDRAWN_REMOVED.message, NEAR_MISS.message):
        assert words in status.detail
        assert words in str(error)

    file.write_text("output = ")
    with pytest.raises(ConfigurationError, match="withdrawn people may still be"):
        load_for_run(str(file))
