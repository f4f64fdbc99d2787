"""People who withdraw leave every table, whatever else goes wrong."""

import shutil
from contextlib import suppress

import pandas as pd
import pytest

from octdx import OctdxError, fit
from octdx.conditions import REGISTRY, find_condition
from octdx.pipeline.findings import NEAR_MISS
from octdx.pipeline.run import Options
from octdx.programme import Programme
from tests.running import (
    Before,
    assert_same_results,
    assert_same_rows,
    files_holding,
    files_in,
    published,
    run_all,
    score,
    write,
)

pytestmark = pytest.mark.slow

GONE = "Quennell-7"


@pytest.fixture
def exports(scans, tmp_path):
    """GONE has two used scans, a poor one, and a repeat in a file of their own."""
    scans.loc[:1, "person_id"] = GONE
    write(pd.concat([scans[:100], scans[:1].assign(quality=3)]), tmp_path / "exports/a.csv")
    write(scans[100:], tmp_path / "exports/b.csv")
    write(scans[:1], tmp_path / f"exports/{GONE}.csv")
    return tmp_path / "exports"


@pytest.fixture
def withdraw(tmp_path):
    return lambda *people: write(pd.DataFrame({"person_id": people}), tmp_path / "withdrawn.csv")


@pytest.fixture
def night(exports, model, output, withdraw):
    listed = withdraw()

    def run(output=output, model=model, options=None):
        return score(exports, model, output, withdrawn=listed, options=options or Options(piece_bytes=100))

    return run


def test_they_are_only_counted_and_the_rest_is_as_if_they_had_never_come(
    night, withdraw, scans, model, output, tmp_path
):
    withdraw(GONE)
    night(options=Options())  # one piece, whose dictionary of file names held theirs
    score(write(scans[2:], tmp_path / "without.csv"), model, tmp_path / "without")

    assert_same_results(output, tmp_path / "without", ["glaucoma", "strata", "performance"])
    rejects = published(output, "rejects")
    assert rejects.reason.tolist() == ["withdrawn"] * 4
    assert rejects[["person_id", "eye", "source_file", "source_row"]].isna().all(axis=None)
    assert published(output, "runs").loc[0, ["rows_read", "rows_used", "rows_rejected"]].tolist() == [202, 198, 4]
    assert files_holding(GONE, output) == []


def test_a_longer_list_scores_only_the_pieces_that_it_touches_and_a_shorter_one_brings_people_back(
    night, withdraw, scans, output
):
    night()
    before = set(published(output, "glaucoma").person_id)
    withdraw(GONE)
    assert night().facts["pieces_scored"] == 2
    withdraw(GONE, other := scans.person_id[150])
    assert night().facts["pieces_scored"] == 1
    withdraw(GONE, other, "someone of another cohort")
    assert night().unchanged
    shutil.rmtree(output / "work")
    night()
    withdraw(other)
    night(options=Options(reinstate=True, piece_bytes=100))
    assert set(published(output, "glaucoma").person_id) == before - {other}


@pytest.mark.parametrize("fault", ["unreadable file", "no model", "no scheduler"])
def test_a_bad_night_takes_them_out_as_a_good_one_would(
    fault, night, withdraw, exports, scans, output, tmp_path, monkeypatch
):
    withdraw(first := scans.person_id[150])
    night(options=Options(piece_bytes=100, partition_rows=70))
    withdraw(first, GONE)
    night(output=tmp_path / "good")
    shutil.rmtree(output / "work")
    with monkeypatch.context() as patch:
        if fault == "unreadable file":
            (exports / "b.csv").write_bytes(b"")
        elif fault == "no scheduler":
            patch.setenv("DASK_SCHEDULER_ADDRESS", "not an address")
        for _ in range(2):
            with pytest.raises(OctdxError):
                night(**{"model": tmp_path / "absent"} if fault == "no model" else {})

    assert_same_results(output, tmp_path / "good")
    assert files_holding(GONE, output / "tables") == []
    runs, status = published(output, "runs"), published(output, "status")
    assert runs[["rows_read", "rows_used", "rows_rejected"]].to_numpy().tolist() == [[202, 198, 4], [202, 196, 6]]
    assert (status.outcome.item(), status.run_id.item()) == ("failed", runs.run_id[1])


@pytest.mark.parametrize(
    "condition", ["asymmetry", *(pytest.param(name, marks=pytest.mark.slow) for name in REGISTRY if name != "glaucoma")]
)
def test_a_bad_night_takes_them_out_of_any_condition(condition, withdraw, tmp_path, output, monkeypatch):
    """Among them are conditions whose results rest on both eyes."""
    monkeypatch.setitem(REGISTRY, "asymmetry", "tests.toy:Asymmetry")
    simulator = find_condition(condition)
    scans = pd.concat(each.to_pandas() for each in simulator.simulate(300, 0, simulator.shapes[0]))
    fit(condition, scans).save(model := tmp_path / "model")
    score(write(scans, tmp_path / "scans.csv"), model, output)
    for people in (2, 5):
        with pytest.raises(OctdxError, match="names no file"):
            score(tmp_path / "absent", model, output, withdrawn=withdraw(*scans.person_id.unique()[:people]))
    good = score(tmp_path / "scans.csv", model, tmp_path / "good", withdrawn=tmp_path / "withdrawn.csv")
    first, second, third = published(output, "runs").rows_used
    assert first > second > third == good.facts["rows_used"]
    assert_same_results(output, tmp_path / "good", [condition, "rejects", "strata", "performance"])


@pytest.mark.parametrize("content", [None, "", "name\nQuennell\n"], ids=["missing", "empty", "no id column"])
def test_nothing_is_published_without_the_list(content, night, exports, scans, output, tmp_path):
    first = night()
    write(scans[:4].assign(person_id="new"), exports / "c.csv")
    (listed := tmp_path / "withdrawn.csv").unlink()
    if content is not None:
        listed.write_text(content)
    with pytest.raises(OctdxError, match="until the `withdrawn` list can be read"):
        night()
    assert published(output, "runs").run_id.tolist() == [first.run_id]


@pytest.mark.parametrize("export", ["erased", "blanked", "as it was"])
@pytest.mark.parametrize("a_night_later", [False, True])
def test_a_large_withdrawal_trips_no_check(export, a_night_later, night, withdraw, exports, scans):
    night()
    withdraw(*scans.person_id[100:180])
    if a_night_later:
        night()
    if export != "as it was":
        blanked = scans[100:180].assign(age=900) if export == "blanked" else None
        write(pd.concat([blanked, scans[180:]]), exports / "b.csv")
    assert night().facts["rows_used"] == 120


def test_a_withdrawal_hides_no_loss_of_other_people(night, withdraw, exports, scans):
    night()
    withdraw(*scans.person_id[100:180])
    (exports / "b.csv").unlink()
    with pytest.raises(OctdxError, match="has lost"):
        night()


@pytest.mark.parametrize("bad_night", [False, True])
def test_everyone_may_withdraw(bad_night, night, withdraw, scans, output, tmp_path):
    night()
    withdraw(*scans.person_id)
    if bad_night:
        with suppress(OctdxError):
            night(model=tmp_path / "absent")
    else:
        night()
    assert (len(published(output, "glaucoma")), len(published(output, "rejects"))) == (0, 202)


def test_a_withdrawal_during_the_run_is_not_left_for_tomorrow(night, withdraw, output):
    night(options=Options(Before("assemble", lambda: withdraw(GONE))))
    assert files_holding(GONE, output / "tables") == []


def test_they_also_leave_cohorts_that_are_not_run_or_have_left_the_programme(exports, model, output, withdraw):
    def run(names, only=None):
        cohorts = {name: {"input": str(exports), "model": str(model)} for name in names}
        settings = {"output": str(output), "withdrawn": str(exports.parent / "withdrawn.csv"), "cohorts": cohorts}
        return dict(run_all(Programme.parse(settings, "the test"), only, Options()))

    withdraw()
    run(["north", "south", "old"])
    checked = published(output, "status", "south").checked_at.item()
    withdraw(GONE)
    outcomes = run(["north", "south"], only="north")
    assert files_holding(GONE, output / "tables") == []
    status = published(output, "status", "south").iloc[0]
    assert (status.run_id, status.checked_at) == (outcomes["south"].run_id, checked)
    before = files_in(output / "runs")
    assert list(run(["north", "south"], only="north")) == ["north"]
    assert files_in(output / "runs") == before


@pytest.mark.parametrize("listed_first", [False, True])
def test_an_id_that_a_spreadsheet_changed_is_warned_of_every_night(listed_first, night, withdraw, exports, scans):
    write(scans[:2].assign(person_id="0042"), exports / "c.csv")
    if not listed_first:
        assert night().warnings == []
    withdraw("42")
    assert [night().warnings for _ in range(2)] == [[NEAR_MISS.message]] * 2
    withdraw("42", "0042")
    assert night().warnings == []


def test_ids_that_are_unique_within_a_site_are_matched_as_the_run_has_them(scans, model, output, tmp_path):
    file = write(pd.concat([scans.assign(site=site) for site in "AB"]), tmp_path / "scans.csv")
    score(file, model, output, layout={"ids_per_site": True})
    listed = write(pd.DataFrame({"person_id": scans.person_id[:1], "site": "A"}), tmp_path / "withdrawn.csv")
    with pytest.raises(OctdxError, match="no model"):
        score(file, tmp_path / "absent", output, withdrawn=listed)
    assert published(output, "glaucoma").site.value_counts().to_dict() == {"A": 198, "B": 200}


@pytest.mark.parametrize("saved", ["person_id\n{}", "\ufeffPerson ID;date\r\n {} ;1.2.2027\r\n\r\n"])
def test_a_list_is_read_as_people_save_it(saved, night, tmp_path):
    (tmp_path / "withdrawn.csv").write_text(saved.format(GONE), encoding="utf-8")
    assert night().facts["rows_used"] == 198


def test_a_list_in_the_input_folder_is_not_read_as_scans(exports, model, output):
    listed = write(pd.DataFrame({"person_id": [GONE]}), exports / "withdrawn.csv")
    assert score(exports, model, output, withdrawn=listed).facts["rows_read"] == 202


@pytest.mark.parametrize("bad_night", [False, True])
def test_an_id_withdraws_nobody_whose_id_only_starts_with_it(bad_night, night, withdraw, exports, scans, output):
    write(scans[2:6].assign(person_id=["F12", "F12", "F12.0", "F12.0"]), exports / "c.csv")
    night()
    withdraw("F12")
    with suppress(OctdxError):
        night(**{"model": exports} if bad_night else {})
    assert {"F12", "F12.0"} & set(published(output, "glaucoma").person_id) == {"F12.0"}


def test_a_bad_night_changes_nothing_of_other_people(night, withdraw, exports, output):
    night(options=Options(partition_rows=60))
    before = {table: published(output, table).query("person_id != @GONE") for table in ("glaucoma", "referrals")}
    withdraw(GONE)
    with pytest.raises(OctdxError, match="no model"):
        night(model=exports)
    for table, of_the_cohort in (("glaucoma", "axial_length_decile"), ("referrals", "rank")):
        assert_same_rows(*(each.drop(columns=of_the_cohort) for each in (published(output, table), before[table])))
    assert files_holding(GONE, output / "runs/study" / published(output, "status").run_id.item()) == []


@pytest.mark.parametrize("entry", [GONE, "0"], ids=["label", "code"])
@pytest.mark.parametrize("input_is_lost", [False, True])
def test_a_labelled_id_is_withdrawn_by_its_code_or_its_label(
    entry, input_is_lost, scans, model, output, withdraw, tmp_path
):
    scans.loc[:1, "person_id"] = GONE
    coded = scans.assign(person_id=pd.Categorical(scans.person_id, scans.person_id.unique()))
    coded.astype({"exam_date": str}).to_stata(file := tmp_path / "a.dta", write_index=False)
    score(file, model, output, withdrawn=withdraw())
    assert GONE in set(published(output, "glaucoma").person_id)
    if input_is_lost:
        file.unlink()
    with suppress(OctdxError):
        score(file, model, output, withdrawn=withdraw(entry))
    assert set(published(output, "glaucoma").person_id) == set(scans.person_id) - {GONE}
    assert published(output, "rejects").reason.tolist() == ["withdrawn"] * 2


def test_restoring_an_overwritten_list_brings_nobody_back(night, withdraw, scans, output):
    other, third = scans.person_id[10], scans.person_id[20]
    withdraw(GONE)
    night()
    for faulty in [other], [GONE], [GONE, third]:
        withdraw(*faulty)
        with pytest.raises(OctdxError, match="has lost an id"):
            night()
        assert not {GONE, other} & set(published(output, "glaucoma").person_id)
    withdraw(GONE, third, other)
    night()
    assert not {GONE, other, third} & set(published(output, "glaucoma").person_id)


def test_a_code_never_leaves_the_same_person_published_from_another_file(scans, model, output, withdraw, tmp_path):
    scans.loc[:1, "person_id"] = GONE
    write(scans[:2].assign(exam_date="2026-12-01"), tmp_path / "in/later.csv")
    coded = scans.assign(person_id=pd.Categorical(scans.person_id, scans.person_id.unique()))
    coded.astype({"exam_date": str}).to_stata(tmp_path / "in/first.dta", write_index=False)

    def run(*entries):
        score(
            [tmp_path / "in/first.dta", tmp_path / "in/later.csv"],
            model,
            output,
            withdrawn=withdraw(*entries),
            options=Options(piece_bytes=100),
        )

    with pytest.raises(OctdxError, match="which is its label"):
        run("0")
    run("0", GONE)
    assert set(published(output, "glaucoma").person_id) == set(scans.person_id) - {GONE}
