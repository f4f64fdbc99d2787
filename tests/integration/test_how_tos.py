"""Follows the tutorial and the how-to guides. `make test-long` follows them again from the installed wheel."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from tests.pages import Reader, section
from tests.programs import CHECKOUT, UV, install_wheel
from tests.running import files_holding, files_in, published, succeed
from tests.servers import free_port

pytestmark = pytest.mark.slow

START = "Before you start"
PRACTICE = ("how-to/make-a-practice-programme", "Steps")
FROM_WHEEL = pytest.param("wheel", marks=pytest.mark.long)
# These set variables that a process reads when it starts, and they take minutes.
with_servers = pytest.mark.parametrize("reader", [FROM_WHEEL], indirect=True)

TABLES = ["participants", "characteristics", "prevalence", "associations", "accuracy", "comparisons", "thresholds"]
FIGURES = ["participants", "prevalence", "associations", "associations_circle", "accuracy", "thresholds"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Not the wheel that other tests share, since a guide adds DuckDB to it."""
    return install_wheel(tmp_path_factory.mktemp("reader"))


@pytest.fixture(params=["checkout", FROM_WHEEL])
def reader(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    programs = request.getfixturevalue("installed") if request.param == "wheel" else None
    if programs:
        monkeypatch.delenv("DASK_SCHEDULER_ADDRESS")  # the shared workers run the checkout's code
        monkeypatch.delenv("PYTHONPATH", raising=False)
    with Reader(programs) as reader:
        yield reader


@pytest.fixture
def practised(reader):
    """A reader who has made the practice programme."""
    reader.follow(*PRACTICE)
    return reader


def table(name, cohort="screening"):
    return published("results", name, cohort)


def listed():
    return set(table("referrals").person_id)


def workbook(name, sheet=0):
    return pd.read_excel(name, sheet, engine="calamine")


def test_the_tutorial(reader):
    _, *steps, _ = re.findall(r"^## (.*)", (CHECKOUT / "docs/tutorial.md").read_text(), re.MULTILINE)
    reader.follow("tutorial", *steps)
    monday, tuesday = workbook("monday.xlsx"), workbook("tuesday.xlsx")
    for row in monday[:2].itertuples():
        assert f"| {row.Priority} | {row.Person} | {row.Action} | {row.Why} |" in section("tutorial", steps[3])
    assert f"Reason to refer: {monday.Why[0]}" in Path("person.html").read_text()
    assert set(tuesday.Person) == listed() - set(monday.Person)


def test_read_your_own_export(reader):
    reader.follow("how-to/read-your-own-export", START, "Steps")
    columns = ["person_id", "eye", "rnfl_g_um", "label"]
    read = table("glaucoma", "glaucoma").merge(pd.read_csv("simulated/part-0000.csv")[columns], on=columns[:2])
    assert len(read) == 596 and (read.label_x == read.label_y).all()
    assert read.rnfl_g_um_x.tolist() == pytest.approx(read.rnfl_g_um_y.tolist(), abs=0.1)


def test_hand_a_list_to_a_clinic(practised):
    page = "how-to/hand-a-list-to-a-clinic"
    practised.follow(page, "Send the first list", "Explain a referral to the doctor")
    first = workbook("week-1.xlsx")
    assert first.Person.tolist() == table("referrals").sort_values("rank").person_id.tolist() != []
    assert f"Reason to refer: {first.Why[0]}" in Path("person.html").read_text()

    practised.follow(page, "Take off the people who have been seen", "Send the next week's changes")
    assert set(workbook("week-2.xlsx").Person) == listed() - set(first.Person) != set()
    assert workbook("week-2.xlsx", "No longer listed").Person.tolist() == [first.Person[0]]


def test_add_a_site(practised):
    before = set(table("referrals").referral_id)
    practised.follow("how-to/add-a-site", START, "Steps")
    assert table("glaucoma").query("site == 'Harbour'").person_id.nunique() > 90
    assert before < set(table("referrals").referral_id)


def test_adapt_a_model(practised):
    practised.follow("how-to/adapt-a-model", START, "Steps")
    practised.type_in("octdx score mobile.csv --model model --output unadapted")
    adapted = table("glaucoma").query("source == 'mobile' and label == 0").flagged.mean()
    assert adapted < 0.1 < published("unadapted", "glaucoma", "glaucoma").query("label == 0").flagged.mean()


@pytest.mark.parametrize(("way", "superseded"), [("Replace the file", False), ("Or keep both files", True)])
def test_correct_an_export(practised, way, superseded):
    def thickness():
        return table("glaucoma").query("person_id.str.startswith('S2')").rnfl_g_um.mean()

    page = "how-to/correct-an-export"
    practised.follow(page, START)
    before, thin = listed(), thickness()
    printed = practised.follow(page, way, "Tell the clinic")
    assert thickness() == pytest.approx(thin / 0.92, rel=1e-3)
    assert ("superseded" in set(table("rejects").reason)) == superseded
    assert set(re.findall(r"S\d-\d+", printed)) == before - listed() != set()


def test_withdraw_a_person(practised):
    assert files_holding("S1-0000007", Path("results").absolute())
    practised.follow("how-to/withdraw-a-person", "Steps")
    assert files_holding("S1-0000007", Path("results").absolute()) == []


def test_answer_an_alert(practised):
    page = "how-to/answer-an-alert"
    practised.follow(page, START, "Attention", "Failed", "See whether a fault keeps coming back")
    attempts = table("attempts").sort_values("checked_at")
    assert attempts.outcome.tolist()[:-1] == ["published", "attention", "published", "failed"]
    assert "--accept-loss" in attempts.error.iloc[-2] and pd.isna(attempts.error.iloc[-1])


def test_feed_another_system(practised):
    def waiting():
        with closing(sqlite3.connect("bookings.db")) as database:
            return set(database.execute("SELECT * FROM waiting"))

    def referrals():
        return set(table("referrals")[["referral_id", "person_id", "status"]].itertuples(index=False, name=None))

    page = "how-to/feed-another-system"
    practised.follow(page, "Copy the list")
    first = referrals()
    assert waiting() == first != set()

    practised.follow("how-to/hand-a-list-to-a-clinic", "Take off the people who have been seen")
    printed = practised.follow(page, "Keep the copy up to date")
    second = referrals()
    assert waiting() == second and len(first - second) == 1 and second - first
    assert printed == f"Changes applied: {len(first ^ second)}\n"


def test_switch_a_model(practised):
    def changes_told(printed):
        return {change: int(people) for people, change in re.findall(r"(\d+) (\w+) \(model\)", printed)}

    page, tables = "how-to/switch-a-model", Path("results/tables").absolute()
    before, files = set(table("referrals").referral_id), files_in(tables)
    tried = changes_told(practised.follow(page, "Try the new model"))
    assert files_in(tables) == files

    switched = changes_told(practised.follow(page, "Switch"))
    after = set(table("referrals").referral_id)
    assert tried == switched and switched["removed"] == len(before - after) > 0
    assert switched["updated"] == len(before & after)


def write_a_paper(reader, *headings):
    reader.follow("how-to/write-a-paper", *headings)
    expected = {"study.html", "study.xlsx", *(f"{each}.csv" for each in TABLES), *(f"{each}.svg" for each in FIGURES)}
    assert {file.name for file in Path("paper").iterdir()} == expected
    tables = {name: pd.read_csv(f"paper/{name}.csv") for name in TABLES}
    assert all(len(table) for table in tables.values())
    assert tables["accuracy"].filter(regex="_(low|high)$").notna().all(axis=None)
    return tables


def test_a_paper_on_one_simulated_file(reader):
    accuracy = write_a_paper(reader, START, "One file")["accuracy"]
    assert accuracy.variant.unique().tolist() == ["raw", "compensated", "model", "compared"]
    succeed("study", "programme.toml", "--to", "again")  # in a new process, which must import all that it needs


@pytest.mark.skipif("OCTDX_PUBLIC_DATA" not in os.environ, reason="needs the public data")
@pytest.mark.parametrize("reader", ["checkout"], indirect=True)
def test_a_paper_on_one_file_of_real_eyes(reader):
    shutil.copyfile(Path(os.environ["OCTDX_PUBLIC_DATA"], "spectralis_sectors", "eyes.csv"), "eyes.csv")
    accuracy = write_a_paper(reader, "One file")["accuracy"].set_index("variant")
    assert accuracy.index.tolist() == ["raw", "compensated", "model", "compared"]
    assert (accuracy.n_cases + accuracy.n_controls > 1050).all() and accuracy.auroc.between(0.75, 0.92).all()


def test_a_paper_on_three_waves_and_two_devices(reader):
    tables = write_a_paper(reader, "Three waves on two devices")
    waves = tables["prevalence"].query("stratifier == 'wave'")
    assert waves.stratum.tolist() == ["wave-1", "wave-2", "wave-3"] and waves.standardised_prevalence.notna().all()
    assert "source" not in tables["prevalence"].stratifier.tolist()  # which would repeat the waves
    assert len(tables["accuracy"]) == 2 * 4 * 3 and tables["thresholds"].query("places == 300").model_id.nunique() == 2
    assert "in_training" not in tables["participants"].reason.tolist()


def test_connect_a_bi_tool(practised):
    if practised.is_installed:
        practised.type_in(f"{UV} pip install --python python duckdb")
    printed = practised.follow("how-to/connect-a-bi-tool", "Define the tables in DuckDB")
    assert sum(int(line.split()[-1]) for line in printed.splitlines()[1:]) == table("glaucoma").flagged.sum()


def test_use_s3(reader, bucket):
    reader.follow("how-to/use-s3", "Steps", instead={"s3://screening": bucket})
    assert published(f"{bucket}/results", "runs", "screening").rows_read.item() == 400


@with_servers
def test_use_a_dask_cluster(practised):
    ports = {"8786": free_port(), "8788": free_port()}
    for heading, rows in (("Steps", 600), ("Require TLS", 800)):
        practised.follow("how-to/use-a-dask-cluster", heading, instead=ports)
        assert table("runs").rows_read.max() == rows
        assert "Receive client connection" in practised.servers[-2].log.read_text()
        practised.close()


@with_servers
def test_run_every_night(practised):
    own = {"4200": free_port(), "https://chat.example.org": f"http://127.0.0.1:{free_port()}"}
    headings = ("Deploy", "Alerts", "Run", "Run a flow from Python", "Change the deployments")
    practised.follow("how-to/run-every-night", *headings, instead=own)
    assert table("attempts").outcome.tolist().count("unchanged") >= 3 and Path("model-2/model.json").exists()
