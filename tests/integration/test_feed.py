"""`referral_changes`, and the people who have been seen."""

import shutil
from datetime import date, timedelta
from uuid import UUID

import pandas as pd
import pytest

from octdx import OctdxError, fit
from octdx.operations.prune import plan_pruning, prune
from octdx.pipeline.findings import FindingKind
from octdx.pipeline.run import Options, run_programme
from octdx.programme import Programme
from tests.cohorts import cohort
from tests.integration.test_stored_formats import COHORTS, FIXTURES, Stored
from tests.running import Before, command, files_holding, files_in, published, write
from tests.series import WORLDS, controls, simulate_series

pytestmark = pytest.mark.slow

DAY = date(2020, 1, 10)


class Clinic:
    """Exports in which the first three people have lost half of their nerve fibres, and the programme's lists."""

    def __init__(self, folder, model):
        self.folder, self.model, self.output = folder, model, folder / "output"
        self.scans = cohort(30, seed=3, form="sectors").assign(exam_date=DAY, site="north")
        self.scans.loc[:5, self.scans.filter(like="rnfl").columns] /= 2
        self.people = self.scans.person_id[:6:2].tolist()
        self.seen, self.withdrawn, self.layout, self.cohorts = ["person_id,seen_date"], [], {}, ["study"]
        write(self.scans, folder / "exports/first.csv")

    @property
    def programme(self):
        lists = {"seen": self.seen, "withdrawn": ["person_id", *self.withdrawn]}
        for name, lines in lists.items():
            (self.folder / f"{name}.csv").write_text("\n".join([*lines, ""]))
        settings = {"input": str(self.folder / "exports"), "model": str(self.model), "layout": self.layout}
        places = {"output": str(self.output), **{name: str(self.folder / f"{name}.csv") for name in lists}}
        return Programme.parse({**places, "cohorts": dict.fromkeys(self.cohorts, settings)}, "the test")

    def run(self, **options):
        """Run, and return the first cohort's new changes by person."""
        before = len(self.changes) if self.output.exists() else 0
        for outcome in run_programme(self.programme, None, Options(**options)):
            if outcome.error:
                raise outcome.error
        return {row.person_id: (row.change, row.cause) for row in self.changes[before:].fillna("").itertuples()}

    def scan_again(self, person, **values):
        write(self.scans[self.scans.person_id == person].assign(**values), self.folder / f"exports/{person}.csv")

    @property
    def changes(self):
        return published(self.output, "referral_changes")

    @property
    def listed(self):
        return published(self.output, "referrals").set_index("person_id")


@pytest.fixture
def clinic(tmp_path, model):
    return Clinic(tmp_path, model)


def test_a_referral_keeps_its_id_until_the_person_is_seen_and_a_later_scan_lists_them_again(clinic, tmp_path, model):
    first, second, third = clinic.people
    assert set(clinic.run().values()) == {("listed", "new_scan")}
    before = clinic.listed
    clinic.seen += [f"{first},{DAY}", f"{second},{DAY - timedelta(1)}", f"{third},2019-01-01", f"{third},2020-02-01"]
    assert clinic.run() == dict.fromkeys([first, third], ("removed", "seen"))
    assert clinic.run() == {}

    clinic.scan_again(first, exam_date=DAY + timedelta(1), quality=3)
    clinic.scan_again(second, exam_date=DAY + timedelta(1))
    clinic.scan_again(third, exam_date=date(2020, 2, 1))
    assert clinic.run() == {first: ("listed", "new_scan"), second: ("updated", "new_scan")}
    assert all(str(UUID(each)) == each and UUID(each).version == 4 for each in clinic.listed.referral_id)
    lasting = ["referral_id", "first_listed_at"]
    assert (clinic.listed.loc[second, lasting] == before.loc[second, lasting]).all()
    assert (clinic.listed.loc[first, lasting] != before.loc[first, lasting]).all()

    del clinic.seen[-1]
    assert clinic.run() == {third: ("listed", "seen")}
    (other := Clinic(tmp_path / "other", model)).run()
    assert set(other.listed.referral_id).isdisjoint(before.referral_id)


def test_a_known_case_who_is_progressing_ranks_as_new_and_returns_after_being_seen(clinic, tmp_path):
    fit("glaucoma", controls(WORLDS["usual"], 300)).save(model := tmp_path / "ageing")
    scans = simulate_series(WORLDS["usual"], 100, 4, 5, 2, 0.3).assign(label=1)
    scans["exam_date"] = [DAY + timedelta(round(365.25 * years)) for years in scans.follow_up_years]
    write(scans, clinic.folder / "exports/first.csv")
    clinic.model = model
    clinic.run()
    listed = clinic.listed.sort_values("rank")
    assert listed.is_progressing.is_monotonic_decreasing and set(listed.is_progressing) == {True, False}
    assert listed.status[listed.is_progressing].iloc[-1] == "progressing" and set(listed.label) == {1}

    before, after = listed.query("status == 'progressing'").exam_date[:2].items()
    clinic.seen += [f"{before[0]},{before[1] - timedelta(1)}", f"{after[0]},{after[1]}"]
    assert clinic.run() == {after[0]: ("removed", "seen")}


def test_an_undated_scan_is_after_a_visit_to_the_clinic_if_it_arrives_after_it(clinic):
    clinic.scans = clinic.scans.drop(columns="exam_date").assign(visit=1)
    write(clinic.scans, clinic.folder / "exports/first.csv")
    clinic.run()
    clinic.seen.append(f"{(person := clinic.people[0])},{DAY}")
    assert clinic.run() == {person: ("removed", "seen")}
    clinic.scan_again(person, visit=2)
    assert clinic.run() == {person: ("listed", "new_scan")}
    clinic.seen.append(f"somebody else,{DAY}")
    assert clinic.run() == {}
    clinic.seen.append(f"{person},{date.today()}")
    assert clinic.run() == {person: ("removed", "seen")}


def test_an_undated_scan_keeps_its_arrival_while_it_calls_for_nothing(clinic):
    person, thickness = clinic.people[0], clinic.scans.filter(like="rnfl")[:2]
    clinic.scans = clinic.scans.drop(columns="exam_date").assign(visit=1)
    write(clinic.scans, clinic.folder / "exports/first.csv")
    clinic.seen.append(f"{person},{DAY}")
    clinic.run()
    clinic.scan_again(person, visit=2, **thickness * 2.1)
    assert clinic.run() == {}
    clinic.scan_again(person, visit=2, **thickness * 1.1)
    assert clinic.run() == {person: ("listed", "correction")}


def test_a_flag_on_the_day_of_a_recall_is_listed_although_the_person_was_seen(clinic):
    recalled, flagged, overtaken = clinic.people
    write(clinic.scans.assign(quality=[3] * 3 + [30] * (len(clinic.scans) - 3)), clinic.folder / "exports/first.csv")
    write(clinic.scans[4:6].assign(exam_date=DAY + timedelta(1), quality=3), clinic.folder / "exports/failed.csv")
    clinic.run()
    assert clinic.listed.status[clinic.people].tolist() == ["ungradable", "flagged", "ungradable"]
    for person in clinic.people:
        clinic.seen.append(f"{person},{DAY + timedelta(7)}")
        clinic.scan_again(person, exam_date=DAY + timedelta(7), quality=30)
    assert clinic.run() == {flagged: ("removed", "seen")} | dict.fromkeys(
        [recalled, overtaken], ("updated", "new_scan")
    )
    clinic.seen.append(f"{recalled},{DAY + timedelta(8)}")
    assert clinic.run() == {recalled: ("removed", "seen")}


def test_a_mistyped_id_in_seen_removes_nobody_and_is_warned_of(clinic):
    person = clinic.people[0]
    for entry, is_mistyped in (("somebody else", False), (f"'{person.lower()}", True), (person, False)):
        clinic.seen.append(f"{entry},{DAY}")
        (outcome,) = run_programme(clinic.programme, None, Options())
        assert (FindingKind.NEARLY_SEEN in {finding.kind for finding in outcome.findings}) == is_mistyped
        assert (person in clinic.listed.index) == (entry != person)


def test_a_clerk_who_gets_only_the_changes_learns_who_has_left(clinic):
    seen, withdrawn, _ = clinic.people
    clinic.run()
    since, ids = len(clinic.changes), clinic.listed.referral_id
    clinic.seen.append(f"{seen},{DAY}")
    clinic.withdrawn.append(withdrawn)
    clinic.run()
    command("referrals", clinic.output, "--since", since, "--to", file := clinic.folder / "list.xlsx")
    left = pd.read_excel(file, "No longer listed", engine="openpyxl").fillna("")
    assert {row.Referral: (row.Person, row.Why) for row in left.itertuples()} == {
        ids[seen]: (seen, "They have been seen."),
        ids[withdrawn]: ("", "They have withdrawn their consent."),
    }


def test_being_seen_holds_for_one_cohort_and_one_site(clinic):
    first, second, third = clinic.people
    clinic.cohorts, clinic.layout = ["study", "other"], {"ids_per_site": True}
    rows = [f"{first},north,study", f"{second},south,study", f"{third},north,other"]
    clinic.seen = ["person_id,site,cohort,seen_date", *(f"{row},{DAY}" for row in rows)]
    clinic.run()
    for name, gone in (("study", first), ("other", third)):
        listed = published(clinic.output, "referrals", name).person_id
        assert [person for person in clinic.people if not listed.str.endswith(person).any()] == [gone]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["person_id", "A"], "must name the columns person_id and seen_date"),
        (["person_id,seen_date", "A,2020-01-01", "B,01/02/2020"], "record 2 has no clear seen_date"),
        (["person_id,seen_date", "A,"], "record 1 has no clear seen_date"),
        (["person_id,seen_date", "A,2062-01-01"], "in the future"),
        (["person_id,seen_date", ",2020-01-01"], "no readable person_id"),
        (["person_id,seen_date", "A,2020-01-01"], "one of: study, other"),
        (["person_id,seen_date,cohort", "A,2020-01-01,stdy"], "one of: study, other"),
    ],
)
def test_a_mistake_in_the_seen_list_is_refused(clinic, lines, message):
    clinic.seen, clinic.cohorts = lines, ["study", "other"]
    with pytest.raises(OctdxError, match=message):
        clinic.run()


def test_a_withdrawn_person_leaves_only_a_referral_id_even_long_after_their_scans_have_gone(clinic):
    gone, listed, _ = clinic.people
    clinic.run()
    ids = clinic.listed.referral_id[[gone, listed]]
    write(clinic.scans[2:], clinic.folder / "exports/first.csv")
    assert clinic.run(accept_loss=True) == {gone: ("removed", "scan_removed")}
    clinic.scan_again(listed, exam_date=DAY + timedelta(1))
    clinic.run()
    clinic.withdrawn.append(gone)
    assert clinic.run() == {} and not files_holding(gone, clinic.output / "tables")
    clinic.withdrawn.append(listed)
    assert clinic.run() == {"": ("removed", "withdrawn")}

    own = clinic.changes[clinic.changes.referral_id.isin(ids)]
    assert len(own) == 5 and own[["person_id", "status"]].isna().all(axis=None)
    assert own.cause.fillna("").tolist() == ["withdrawn" * (change == "removed") for change in own.change]
    assert prune(clinic.programme, plan_pruning(clinic.programme, 10), 10).left == {}
    assert files_holding(gone, clinic.output) == files_holding(listed, clinic.output) == []


def test_someone_whose_scans_have_gone_can_be_withdrawn_by_the_code_of_their_id(clinic):
    (clinic.folder / "exports/first.csv").unlink()
    scans = clinic.scans.assign(exam_date=str(DAY), person_id=pd.Categorical(clinic.scans.person_id))
    scans.to_stata(file := clinic.folder / "exports/first.dta", write_index=False)
    clinic.run()
    scans[2:].to_stata(file, write_index=False)
    clinic.run(accept_loss=True)
    clinic.seen.append(f"somebody else,{DAY}")
    clinic.run()
    assert (gone := clinic.people[0]) in set(clinic.changes.person_id)
    clinic.withdrawn.append(str(scans.person_id.cat.codes[0]))
    clinic.run()
    assert not files_holding(gone, clinic.output / "tables")


def test_of_two_runs_that_overlap_one_makes_the_changes(clinic):
    clinic.run()
    clinic.seen.append(f"{clinic.people[0]},{DAY}")
    before = len(clinic.changes)
    clinic.run(observer=Before("publish", clinic.run))
    assert clinic.changes.sequence.tolist() == list(range(1, before + 2))


@pytest.mark.parametrize("lost", ["the changes", "the pointer"])
def test_the_changes_go_on_from_the_published_ones_if_the_run_loses_its_own(clinic, lost):
    clinic.run()
    before, ids = clinic.changes, clinic.listed.referral_id
    (file,) = clinic.output.glob("current/*" if lost == "the pointer" else "runs/study/*/referral_changes.parquet")
    file.unlink()
    assert {change for change, _ in clinic.run().values()} == {"updated"}
    assert clinic.changes[: len(before)].equals(before) and clinic.listed.referral_id.equals(ids)


def published_files(output):
    return {file: version for file, version in files_in(output).items() if not file.startswith("work/")}


def test_a_dry_run_tells_what_the_run_then_does_and_leaves_no_trace(clinic):
    seen, withdrawn, lost = clinic.people
    write(cohort(200, seed=4, form="sectors"), clinic.folder / "exports/others.csv")
    clinic.run()
    clinic.seen.append(f"{seen},{DAY}")
    clinic.withdrawn.append(withdrawn)
    write(clinic.scans[clinic.scans.person_id != lost], clinic.folder / "exports/first.csv")
    (held := clinic.folder / "exports/broken.parquet").write_text("no table")
    before = published_files(clinic.output)

    (dry,) = run_programme(clinic.programme, None, Options(dry_run=True))
    assert dry.changes == {("removed", cause): 1 for cause in ("seen", "withdrawn", "scan_removed")}
    assert [file.url for file in dry.held] == [str(held)] and published_files(clinic.output) == before

    (real,) = run_programme(clinic.programme, None, Options())
    assert (real.changes, real.held, real.needing_attention) == (dry.changes, dry.held, dry.needing_attention)
    assert FindingKind.LOST_REFERRALS in {finding.kind for finding in real.needing_attention}  # which is told once
    (again,) = run_programme(clinic.programme, None, Options(dry_run=True))
    assert (again.is_new_run, again.changes, again.held) == (False, {}, real.held)


def test_a_dry_run_that_fails_records_nothing_and_withdraws_nobody(clinic):
    clinic.cohorts = ["study", "other"]
    clinic.seen = ["person_id,seen_date,cohort"]
    clinic.run()
    clinic.withdrawn.append(clinic.people[0])
    write(clinic.scans[:30], clinic.folder / "exports/first.csv")
    before = published_files(clinic.output)
    (dry,) = run_programme(clinic.programme, "study", Options(dry_run=True))
    assert "--accept-loss" in dry.detail and dry.exit_status == 1

    mistaken = 'output = "output"\nwithdrawn = "withdrawn.csv"\n[cohorts.study]\ninptu = "exports"'
    (file := clinic.folder / "programme.toml").write_text(mistaken)
    assert "inptu" in command("run", file, "--dry-run").stderr
    assert published_files(clinic.output) == before


@pytest.mark.parametrize("can_score", [True, False])
def test_the_changes_start_with_the_referrals_of_a_run_of_format_1(can_score, tmp_path):
    stored = Stored(FIXTURES / "format-1", tmp_path / "stored")
    stored.withdraw_one_of_each_cohort()
    if not can_score:
        shutil.rmtree(stored.folder / "models")
    stored.run()
    for name in COHORTS:
        changes, referrals = (published(stored.output, table, name) for table in ("referral_changes", "referrals"))
        assert (changes.change == "listed").sum() == len(published(stored.original, "referrals", name))
        assert changes.cause[changes.change == "removed"].tolist() == ["withdrawn"]
        held = changes.drop_duplicates("referral_id", keep="last").query("change != 'removed'")
        assert set(held.referral_id) == set(referrals.referral_id) and "unknown" not in set(changes.cause)
