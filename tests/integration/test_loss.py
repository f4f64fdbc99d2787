"""Scans that leave the input, and the people who leave the referrals."""

import shutil
from datetime import date, timedelta

import pandas as pd
import pytest

from octdx import OctdxError, fit
from octdx.pipeline.outcome import RunState
from octdx.pipeline.run import Options
from tests.cohorts import cohort
from tests.integration.test_stored_formats import COHORTS, FIXTURES, Stored
from tests.running import Before, files_holding, last_removals, published, run_all, score, write

pytestmark = pytest.mark.slow

PEOPLE_A_DAY = 10


@pytest.fixture(scope="module")
def days():
    """Seventeen daily exports. Each starts with a person whose nerve fibres are half as thick as they should be."""
    scans = cohort(17 * PEOPLE_A_DAY, seed=3, form="sectors")
    day, place = divmod(scans.index // 2, PEOPLE_A_DAY)
    scans["exam_date"] = [date.today() - timedelta(20 - int(each)) for each in day]
    scans.loc[place == 0, scans.filter(like="rnfl").columns] /= 2
    return [rows for _, rows in scans.groupby(day)]


@pytest.fixture
def exports(days, tmp_path):
    for day in range(14):
        write(days[day], tmp_path / f"exports/{day}.csv")
    return tmp_path / "exports"


@pytest.fixture
def night(exports, model, output, tmp_path):
    def run(model=model, layout=None, withdrawn=(), **options):
        (listed := tmp_path / "withdrawn.csv").write_text("\n".join(["person_id", *withdrawn, ""]))
        return score(exports, model, output, layout=layout or {}, withdrawn=listed, options=Options(**options))

    return run


def referred(output):
    return set(published(output, "referrals").person_id)


def causes(output):
    removed = last_removals(output)
    return dict(zip(removed.person_id.fillna(""), removed.cause, strict=True))


def people_of(*frames):
    return set(pd.concat(frames).person_id)


def roll(exports, days):
    for day in range(3):
        (exports / f"{day}.csv").unlink()
        write(days[14 + day], exports / f"{14 + day}.csv")


def fails(night, output, message, **how):
    before = referred(output)
    with pytest.raises(OctdxError, match=message) as failure:
        night(**how)
    assert referred(output) == before
    assert published(output, "status").outcome.item() == "failed"
    return failure.value


def test_files_that_went_while_as_many_came_fail_the_run_until_they_are_restored(night, exports, days, output):
    night()
    before = referred(output)
    roll(exports, days)
    fails(night, output, r"lost 21\.4% of the scans.*Restore it")
    for day in range(3):
        write(days[day], exports / f"restored/{day}.parquet")
    assert night().state == RunState.PUBLISHED
    assert before < referred(output)
    assert causes(output) == {} and published(output, "lost_scans").empty


def test_a_file_overwritten_by_its_header_fails_the_run_until_that_is_accepted(night, exports, days, output):
    night()
    before = referred(output)
    write(days[5][:0], exports / "5.csv")
    assert fails(night, output, "--accept-loss").file == str(exports / "5.csv")
    assert night(accept_loss=True).state == RunState.PUBLISHED
    gone = before & people_of(days[5])
    assert gone and referred(output) == before - gone
    assert causes(output) == dict.fromkeys(gone, "scan_removed")
    lost = published(output, "lost_scans")
    assert (set(lost.source_file), sorted(lost.source_row)) == ({str(exports / "5.csv")}, list(range(1, 21)))
    assert night().unchanged


def test_a_rolling_window_lets_only_its_old_scans_go(night, exports, days, output):
    night()
    before = referred(output)
    roll(exports, days)
    fails(night, output, "rolling_days = ")
    assert night(layout={"rolling_days": 18}).state == RunState.PUBLISHED
    assert causes(output) == dict.fromkeys(before & people_of(*days[:3]), "scan_expired") != {}
    (exports / "5.csv").unlink()
    fails(night, output, "lost 7.1%", layout={"rolling_days": 18})


@pytest.mark.parametrize(("rows_before", "rows_now"), [(150, 300), pytest.param(300, 40, marks=pytest.mark.slow)])
def test_a_few_corrected_ids_are_recorded_with_any_numbers_of_partitions(
    rows_before, rows_now, night, exports, days, output
):
    night(partition_rows=rows_before)
    flagged, healthy = days[0].person_id.iloc[0], min(people_of(days[1]) - referred(output))

    write(days[1].replace({healthy: "right id"}), exports / "1.csv")
    assert night(partition_rows=rows_now).state == RunState.PUBLISHED
    assert published(output, "lost_scans").person_id.tolist() == [healthy] * 2

    write(days[0].replace({flagged: "other id"}), exports / "0.csv")
    assert night(partition_rows=rows_before).state == RunState.ATTENTION
    assert causes(output) == {flagged: "scan_removed"} and "other id" in referred(output)
    assert night().state == RunState.UNCHANGED


def test_moving_scans_between_files_and_correcting_their_dates_loses_nothing(night, exports, days, output):
    write(days[0], exports / "copy.csv")
    night()
    shutil.rmtree(exports)
    write(pd.concat(days[:14]).assign(exam_date=lambda rows: rows.exam_date - timedelta(1)), exports / "all.parquet")
    assert night().state == RunState.PUBLISHED
    assert causes(output) == {} and published(output, "lost_scans").empty


def test_each_person_who_leaves_the_referrals_has_a_cause(night, exports, days, output, tmp_path):
    night()
    rescanned, corrected, withdrawn = (days[day].person_id.iloc[0] for day in range(3))
    healthy = days[1][days[1].person_id == min(people_of(days[1]) - referred(output))]
    write(
        healthy.assign(person_id=rescanned, exam_date=date.today(), **days[0].iloc[0][["age", "sex"]]),
        exports / "again.csv",
    )
    write(pd.concat([healthy.assign(person_id=corrected), days[1][2:]]), exports / "1.csv")
    assert night(withdrawn=[withdrawn]).state == RunState.PUBLISHED
    assert causes(output) == {rescanned: "new_scan", corrected: "correction", "": "withdrawn"}

    before = referred(output)
    thin = cohort(300, seed=1, form="sectors")
    fit("glaucoma", thin.assign(**thin.filter(like="rnfl") * 0.85), method="paper").save(tmp_path / "lenient")
    night(tmp_path / "lenient", withdrawn=[withdrawn])
    assert causes(output) == dict.fromkeys(before - referred(output), "model") != {}


def test_someone_who_withdraws_leaves_the_record_of_what_was_lost(night, exports, days, output):
    night()
    gone, listed = days[0].person_id.iloc[0], days[1].person_id.iloc[0]
    write(days[0][2:], exports / "0.csv")
    night()
    assert files_holding(gone, output / "tables")
    night(withdrawn=[gone])
    assert not files_holding(gone, output / "tables")

    shutil.rmtree(exports)
    with pytest.raises(OctdxError):
        night(withdrawn=[gone, listed])
    assert causes(output) == {"": "withdrawn"}


def test_loss_is_counted_from_a_run_that_was_committed_meanwhile(night, exports, days, output, monkeypatch):
    ids = iter(["20270101T000000000002Z-000000", "20270101T000000000001Z-000000"])
    monkeypatch.setattr("octdx.pipeline.context.new_run_id", lambda: next(ids))

    def run_with_one_more_person():
        write(days[14][:2], exports / "late.csv")
        night()

    assert night(observer=Before("publish", run_with_one_more_person)).state == RunState.ATTENTION
    assert causes(output) == {days[14].person_id.iloc[0]: "scan_removed"}


def test_a_damaged_run_that_cannot_be_compared_hides_no_loss(night, exports, days, output):
    (output / f"runs/study/{night().run_id}/partitions/0-scans.arrow").write_bytes(b"")
    (exports / "0.csv").unlink()
    fails(night, output, "too damaged")
    write(days[14], exports / "14.csv")
    assert night().state == RunState.ATTENTION


def test_loss_is_counted_from_a_run_of_format_1(tmp_path):
    stored = Stored(FIXTURES / "format-1", tmp_path / "stored")
    gone = {name: published(stored.output, "referrals", name).person_id[0] for name in ("study", "ms")}
    for name, person in gone.items():
        for file in (stored.folder / "exports" / name).glob("*.csv"):
            file.write_text("".join(line for line in file.read_text().splitlines(True) if person not in line))
    assert not any(
        isinstance(each, Exception) for _, each in run_all(stored.programme, None, Options(accept_loss=True))
    )
    for name in COHORTS:
        expected = {gone[name]} if name in gone else set()
        assert set(published(stored.output, "lost_scans", name).person_id) == expected
        assert set(last_removals(stored.output, name).person_id) == expected
