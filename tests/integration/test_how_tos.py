"""Follows the how-to pages about a programme's daily life, as a reader would."""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from string import Template

import duckdb
import pandas as pd
import pytest
from typer.testing import CliRunner

from octdx.cli.commands import app
from tests.pages import code_blocks
from tests.running import published

pytestmark = pytest.mark.slow

FILES = {"toml": "programme.toml", "python": "export.py"}
START = "A programme to try it on"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(page, heading, **variables):
    """Write a section's files, and run its commands and queries. Return what those give."""
    given = []
    for language, text in code_blocks(page, heading):
        if language in FILES:
            Path(FILES[language]).write_text(text)
        elif language == "sql":
            given.append(duckdb.sql(text).to_arrow_table().to_pandas())
        else:
            given += map(type_in, Template(text).substitute(variables).splitlines())
    return given


def type_in(line):
    program, *arguments = shlex.split(line, comments=True)
    if program != "octdx":
        return subprocess.run(line.replace("python", shlex.quote(sys.executable)), shell=True, check=True)
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == int(line.partition("# exit status")[2] or 0), done.output
    return done.output


def table(name):
    return published("results", name, "screening")


def test_hand_a_list_to_a_clinic():
    page = "hand-a-list-to-a-clinic"
    follow(page, START)
    (printed,) = follow(page, "The first list")
    first = pd.read_excel("week-1.xlsx", engine="calamine")
    assert first.Person.tolist() == table("referrals").sort_values("rank").person_id.tolist() != []

    follow(page, "The next week", LAST=re.search(r"--since (\d+)", printed)[1])
    second = pd.read_excel("week-2.xlsx", engine="calamine")
    assert set(second.Person) == set(table("referrals").person_id) - set(first.Person) != set()

    follow(page, "For the doctor", PERSON=first.Person[0])
    assert f"Reason to refer: {first.Why[0]}" in Path("person.html").read_text()


def test_add_a_site():
    page = "add-a-site"
    follow(page, START)
    before = set(table("referrals").referral_id)
    for heading in ("The new site's export", "Describe it and check it"):
        follow(page, heading)
    _, status = follow(page, "Run")
    assert "(Harbour in source harbour)" in status and table("runs").pieces_reused.iloc[-1] == 1
    assert table("glaucoma").query("site == 'Harbour'").person_id.nunique() > 90
    assert before < set(table("referrals").referral_id)


@pytest.mark.parametrize(("way", "superseded"), [("Replace the file", False), ("Or keep both", True)])
def test_correct_an_export(way, superseded):
    page = "correct-an-export"
    follow(page, START)
    before, thin = set(table("referrals").person_id), table("glaucoma").rnfl_g_um.mean()
    follow(page, way)
    assert table("glaucoma").rnfl_g_um.mean() == pytest.approx(thin / 0.92, rel=1e-3)
    assert ("superseded" in set(table("rejects").reason)) == superseded
    (removed,) = follow(page, "Tell the clinic")
    assert set(removed.person_id) == before - set(table("referrals").person_id) != set()


def test_answer_an_alert():
    page = "answer-an-alert"
    follow(page, START)
    assert re.search(r"held +\S+exports/tuesday.parquet: ", follow(page, "Attention")[2])
    _, _, failed, _, _, mended, attempts = follow(page, "Failed")
    assert "--accept-loss" in failed and "--accept-loss" not in mended
    assert attempts.outcome.tolist()[:-1] == ["published", "attention", "published", "failed"]
