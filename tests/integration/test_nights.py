"""One night after another: what is reused, what fails a night, and what a failed night leaves."""

import errno
import logging
import math
import os
import re
import shutil
from contextlib import contextmanager
from datetime import date, timedelta

import pandas as pd
import pytest

from octdx import OctdxError, fit
from octdx.pipeline import cohort
from octdx.pipeline.observer import Observer
from octdx.pipeline.run import Options
from octdx.pipeline.steps import plan
from octdx.programme import Programme
from octdx.storage import Location, list_all
from tests.running import Before, assert_same_rows, files_in, published, run_all, score, write

pytestmark = pytest.mark.slow


@pytest.fixture
def exports(scans, tmp_path):
    """Four files, of 20, 60, 60 and 60 scans."""
    for name, rows in zip("abcd", (scans[:20], scans[20:80], scans[80:140], scans[140:]), strict=True):
        write(rows, tmp_path / f"exports/{name}.csv")
    return tmp_path / "exports"


@pytest.fixture
def night(exports, model, output):
    """Runs with each file as a piece."""

    def run(model=model, accept_loss=False, observer=None, **settings):
        options = Options(observer or Observer(), accept_loss, piece_bytes=100)
        return score(exports, model, output, options=options, **settings)

    return run


def pieces(summary):
    return summary.facts["pieces_scored"], summary.facts["pieces_reused"]


def results_in(output):
    files = [*output.glob("tables/*/*"), *output.glob("current/*")]
    return {file: file.read_bytes() for file in files if file.parent.name not in ("status", "attempts")}


def test_a_night_scores_only_what_is_new_and_joins_the_history(night, exports, scans, output):
    first = night()
    write(scans[:10].assign(person_id=lambda rows: "new " + rows.person_id), exports / "e.csv")
    second = night()

    runs = published(output, "runs")
    assert runs[["run_id", "rows_read", "pieces_scored", "pieces_reused"]].to_numpy().tolist() == [
        [first.run_id, 200, 4, 0],
        [second.run_id, 210, 1, 4],
    ]
    assert published(output, "glaucoma").run_id.tolist() == [second.run_id] * 210
    assert (output / f"runs/study/{first.run_id}/glaucoma.parquet").exists()
    status = published(output, "status").iloc[0]
    assert (status.outcome, status.run_id) == ("published", second.run_id)
    assert status.latest_exam_date == scans.exam_date.max()


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(night, exports, output):
    night()
    before = (file := exports / "a.csv").stat()
    file.write_text(file.read_text().replace("S2-", "X2-"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert pieces(night(accept_loss=True)) == (1, 3)
    assert published(output, "glaucoma").person_id.str.startswith("X2-").sum() == 20


def test_another_model_layout_or_kept_column_scores_everything_again(night, scans, tmp_path):
    fit("glaucoma", scans, method="paper").save(tmp_path / "other")
    night()
    for change in ({"model": tmp_path / "other"}, {"layout": {"min_quality": 20}}, {"keep": ["ward"]}):
        assert pieces(night(**change)) == (4, 0)
    assert pieces(night(strata=["sex"])) == (0, 4)


def test_an_upgrade_scores_everything_again_only_if_it_can_change_a_piece(night, monkeypatch):
    night()
    monkeypatch.setattr(plan, "code_version", lambda: "99")
    upgraded = night()
    assert (pieces(upgraded), upgraded.unchanged) == ((0, 4), False)
    monkeypatch.setattr(plan, "scoring_version", lambda condition: "99")
    assert pieces(night()) == (4, 0)


def test_a_deleted_files_rows_leave_the_tables(night, exports, scans, output):
    write(scans[:10].assign(person_id=lambda rows: "new " + rows.person_id), exports / "e.csv")
    night()
    (exports / "e.csv").unlink()
    assert pieces(night(accept_loss=True)) == (0, 4)
    assert set(published(output, "glaucoma").person_id) == set(scans.person_id)


def test_a_night_with_nothing_new_needs_no_workers_and_writes_only_its_status(
    night, exports, scans, output, monkeypatch
):
    write(scans[:3].assign(quality=3), exports / "e.csv")
    first = night()
    shutil.rmtree(output / "work")
    before = files_in(output)
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", "not an address")
    second = night()

    assert [file for file, version in files_in(output).items() if before.get(file) != version] == [
        "tables/attempts/study.parquet",
        "tables/status/study.parquet",
    ]
    assert published(output, "status")[["outcome", "run_id"]].to_numpy().tolist() == [["unchanged", first.run_id]]
    assert (first.unchanged, second.unchanged) == (False, True)
    for name in ("run_id", "facts", "rejects", "notes", "warnings"):
        assert getattr(second, name) == getattr(first, name)
    assert second.strata[0] == first.strata[0]
    assert second.performance[0]["auroc"] == first.performance[0]["auroc"]


def test_a_night_with_nothing_new_repairs_the_tables(night, output):
    night()
    before = results_in(output)
    (output / "tables/strata/study.parquet").unlink()
    (file := output / "tables/glaucoma/study.parquet").write_bytes(bytes(file.stat().st_size))
    assert night().unchanged
    assert results_in(output) == before


def test_a_current_run_that_is_cut_short_is_never_copied_and_is_replaced(night, exports, output):
    os.truncate(output / "runs/study" / night().run_id / "glaucoma.parquet", 100)
    with pytest.raises(OctdxError, match="no model"):
        night(model=exports)
    assert len(published(output, "glaucoma")) == 200
    assert not night().unchanged
    assert len(published(output, "runs")) == 2


DAMAGE = {
    "emptied": lambda data: b"",
    "halved": lambda data: data[: len(data) // 2],
    "cut at the end": lambda data: data[:-3],
    "one letter of an id": lambda data: data.replace(b"S2-", b"S3-", 1),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_piece_is_scored_again(damage, night, output):
    night()
    before, piece = published(output, "glaucoma"), next((output / "work/study").iterdir())
    piece.write_bytes(damage(piece.read_bytes()))
    assert pieces(night(strata=["sex"])) == (1, 3)
    assert_same_rows(published(output, "glaucoma"), before)


def test_work_is_safe_to_delete_even_during_a_run(night, output):
    assert pieces(night(observer=Before("assemble", lambda: shutil.rmtree(output / "work")))) == (4, 0)
    assert len(published(output, "glaucoma")) == 200


BAD_NIGHTS = {
    "empty": (lambda folder, _: (folder / "a.csv").write_bytes(b""), "empty", "a.csv"),
    "invalid": (lambda folder, scans: write(scans[:20].assign(age=900), folder / "a.csv"), "Over half", "a.csv"),
    "no folder": (lambda folder, _: shutil.rmtree(folder), "names no file", "exports"),
    "no rows": (lambda folder, scans: [write(scans[:0], file) for file in folder.iterdir()], "no rows", None),
    "all rejected": (
        lambda folder, scans: [write(pd.read_csv(file).assign(quality=12), file) for file in folder.iterdir()],
        "Every scan was rejected",
        None,
    ),
    "a tenth lost": (lambda folder, _: (folder / "a.csv").unlink(), "lost 10.0% of the scans.*--accept-loss", "a.csv"),
}


@pytest.mark.parametrize(("spoil", "message", "file"), BAD_NIGHTS.values(), ids=BAD_NIGHTS)
def test_a_bad_night_publishes_only_its_status(spoil, message, file, night, exports, scans, output):
    run_id, before = night().run_id, results_in(output)
    spoil(exports, scans)
    for _ in range(2):  # the second time from stored pieces
        with pytest.raises(OctdxError, match=message) as failure:
            night()
    assert failure.value.exit_status == 1
    assert results_in(output) == before
    status = published(output, "status").iloc[0]
    assert (status.outcome, status.run_id, status.detail) == ("failed", run_id, str(failure.value))
    assert status.source_file.endswith(file) if file else failure.value.file is None


@pytest.mark.parametrize(("rows", "change"), [(19, {"age": 900}), (60, {"quality": 3})])
def test_a_short_invalid_file_and_low_quality_do_not_fail_a_night(rows, change, night, exports, scans):
    write(scans[:rows].assign(person_id="other " + scans["person_id"], **change), exports / "e.csv")
    assert night().facts["rows_rejected"] == rows


def test_a_loss_is_accepted_once(night, exports, scans, output):
    night()
    (exports / "b.csv").unlink()
    night(accept_loss=True)
    assert len(published(output, "glaucoma")) == 140
    write(scans[:19], exports / "a.csv")  # under 1%
    assert night().facts["rows_read"] == 139
    (exports / "c.csv").unlink()
    with pytest.raises(OctdxError, match="has lost"):
        night()


def test_even_a_failed_night_makes_the_tables_match_the_current_run(night, exports, output):
    night()
    before = results_in(output)
    shutil.rmtree(output / "tables/glaucoma")
    shutil.rmtree(exports)
    with pytest.raises(OctdxError):
        night()
    assert results_in(output) == before


@pytest.mark.parametrize("lost", ["manifest.json", "runs.parquet"])
def test_status_shows_a_failure_when_the_current_run_is_damaged(lost, night, output):
    (output / "runs/study" / night().run_id / lost).unlink()
    with pytest.raises(OctdxError):
        night()
    assert published(output, "status").outcome.item() == "failed"


CHANGES = {
    "rewritten": lambda file, scans: write(scans[:10], file),
    "emptied": lambda file, scans: write(scans[:0], file),
    "removed": lambda file, _: file.unlink(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_file_that_changes_after_planning_is_planned_again(change, night, exports, scans, output):
    night(observer=Before("score", lambda: change(exports / "a.csv", scans)))
    assert len(published(output, "glaucoma")) == sum(
        len(file.read_text().splitlines()) - 1 for file in exports.iterdir()
    )


def test_a_file_that_keeps_changing_fails_the_night_and_is_never_stored(night, exports, scans, output, monkeypatch):
    monkeypatch.setattr(cohort, "REPLAN_PAUSES", (0, 0))
    observer = Before("score", lambda: write(scans[:10], exports / "a.csv"), times=10)
    with pytest.raises(OctdxError, match="changed while it was read") as failure:
        night(observer=observer)
    assert (observer.times, failure.value.file) == (7, str(exports / "a.csv"))
    assert not any(b"a.csv" in piece.read_bytes() for piece in output.glob("work/study/*.arrows"))


def test_a_run_that_commits_meanwhile_stays_in_the_history(night, output, monkeypatch):
    ids = iter(["20270101T000000000002Z-000000", "20270101T000000000001Z-000000"])
    monkeypatch.setattr("octdx.pipeline.context.new_run_id", lambda: next(ids))
    swap, rivals = Location.swap, [night]

    def after_a_rival(*arguments):
        if rivals:
            rivals.pop()()
        return swap(*arguments)

    monkeypatch.setattr(Location, "swap", after_a_rival)
    later = night()
    assert len(published(output, "runs")) == 2
    assert set(published(output, "glaucoma").run_id) == {later.run_id}


def test_a_half_written_last_line_waits_for_the_night_that_finishes_it(night, exports, scans, output):
    rows = scans[:20].drop(columns="rnfl_g_um").assign(person_id=lambda rows: "new " + rows.person_id)
    rows = rows[[*rows.columns.drop("rnfl_ts_um"), "rnfl_ts_um"]].assign(rnfl_ts_um=123.4)
    whole = rows.to_csv(index=False)
    (exports / "e.csv").write_text(whole.removesuffix("3.4\n"))
    night()
    assert published(output, "glaucoma").person_id.str.startswith("new").sum() == 19
    assert published(output, "rejects").source_row.tolist() == [20]
    (exports / "e.csv").write_text(whole)
    assert pieces(night()) == (1, 4)
    assert published(output, "glaucoma").person_id.str.startswith("new").sum() == 20


@pytest.fixture
def biometry(exports, scans):
    """Writes the side table, among the exports, which lose their axial lengths to it."""
    for file in exports.iterdir():
        write(pd.read_csv(file).drop(columns="axial_length_mm"), file)
    rows = scans[["person_id", "eye", "exam_date", "axial_length_mm"]]
    return lambda change: write(change(rows), exports / "biometry.csv")


def test_new_rows_of_a_side_table_score_only_the_pieces_of_their_people(night, biometry, exports, output, monkeypatch):
    joined = {"layout": {"covariates": {"biometry": {"input": str(biometry(lambda rows: rows[2:]))}}}}
    night(**joined)
    assert published(output, "glaucoma").axial_length_mm.isna().sum() == 2
    biometry(lambda rows: rows)
    assert pieces(night(**joined)) == (1, 3)
    assert published(output, "glaucoma").axial_length_mm.notna().all()
    with monkeypatch.context() as patch:
        patch.setenv("DASK_SCHEDULER_ADDRESS", "not an address")
        assert night(**joined).unchanged

    biometry(lambda rows: pd.concat([rows[::-1], rows[:2].assign(person_id=["not scanned", None])]))
    summary = night(**joined)
    assert summary.unchanged and "rows that cannot be used" in summary.warnings[0]
    biometry(lambda rows: rows[2:])
    assert pieces(night(**joined)) == (0, 4)  # the first night's piece is still there, under its own name
    assert published(output, "glaucoma").axial_length_mm.isna().sum() == 2


def test_a_side_table_that_changes_after_planning_is_planned_again(night, biometry, output):
    joined = {"layout": {"covariates": {"biometry": {"input": str(biometry(lambda rows: rows[2:]))}}}}
    night(observer=Before("score", lambda: biometry(lambda rows: rows)), **joined)
    assert published(output, "glaucoma").axial_length_mm.notna().all()


def test_a_slow_run_does_not_replace_one_that_started_later(night, output):
    later = []
    slow = night(observer=Before("publish", lambda: later.append(night())))
    assert set(published(output, "glaucoma").run_id) == {later[0].run_id}
    assert ["started later" in warning for warning in slow.warnings] == [True]


def test_an_unexpected_error_fails_one_cohort_and_its_text_goes_nowhere(exports, model, output):
    errors = [ValueError("cannot parse 'Quennell'")]

    def fail_once():
        if errors:
            raise errors.pop()

    cohorts = {name: {"input": str(exports), "model": str(model)} for name in ("first", "second")}
    programme = Programme.parse({"output": str(output), "cohorts": cohorts}, "the test")
    outcomes = dict(run_all(programme, None, Options(Before("assemble", fail_once))))
    assert "unexpected ValueError" in str(outcomes["first"]) and "Quennell" not in str(outcomes["first"])
    assert published(output, "status", "first").detail.item() == str(outcomes["first"])
    assert published(output, "status", "second").outcome.item() == "published"


def test_the_summary_warns_of_no_quality_and_of_flagging_most_eyes(night, exports, scans):
    assert night().warnings == []
    thin = scans.assign(**scans.filter(like="rnfl") / 2, person_id="other " + scans["person_id"], quality=None)
    write(thin, exports / "e.csv")
    *moved, no_quality, flagged = night().warnings
    assert all("moved" in warning for warning in moved)
    assert "no `quality`" in no_quality
    assert "Over a quarter" in flagged


def test_new_files_in_every_sites_folder_score_no_old_one_again(scans, model, output, tmp_path):
    def export(day):
        for site in range(5):
            write(scans[20 * day + 4 * site :][:4], tmp_path / f"sites/{site}/{day}.csv")

    def scored_pieces():
        summary = score(tmp_path / "sites", model, output, options=Options(piece_bytes=40_000))
        return pieces(summary), files_in(output / "work")

    for day in range(8):
        export(day)
    (first, _), before = scored_pieces()
    export(8)
    (_, reused), after = scored_pieces()
    assert reused == first > 3 and before.items() < after.items()
    assert len(published(output, "glaucoma")) == 180


def test_a_scan_from_the_future_is_used_once_its_date_has_come(night, exports, scans, output, monkeypatch):
    soon = date.today() + timedelta(10)
    write(scans[:2].assign(person_id="early", exam_date=soon), exports / "e.csv")
    assert night().facts["rows_rejected"] == 2
    monkeypatch.setattr("octdx.pipeline.context.latest_possible_date", lambda: soon - timedelta(1))
    assert night().unchanged
    monkeypatch.setattr("octdx.pipeline.context.latest_possible_date", lambda: soon)
    arrived = night()
    assert (arrived.facts["rows_rejected"], pieces(arrived)) == (0, (0, 5))
    assert night().unchanged


@pytest.mark.parametrize("step", ["score", "publish"])
def test_status_shows_a_cancelled_run(step, night, exports, scans, output):
    def cancel():
        raise KeyboardInterrupt

    first = night()
    write(scans[:2].assign(person_id="new"), exports / "e.csv")
    with pytest.raises(KeyboardInterrupt):
        night(observer=Before(step, cancel))
    status = published(output, "status").iloc[0]
    assert (status.outcome, status.run_id) == ("failed", first.run_id) and "cancelled" in status.detail
    assert [folder.name for folder in (output / "runs/study").iterdir()] == [first.run_id]


@pytest.mark.parametrize("free_blocks", [0, 20], ids=["full from the start", "filled by the run"])
def test_status_shows_a_run_on_a_full_disk(free_blocks, night, exports, scans, output, monkeypatch):
    def blocks_used():
        return sum(math.ceil(file.size / 4096) for file in list_all(Location.of(output)))

    @contextmanager
    def on_a_small_disk(file, *arguments, **options):
        with replacing(file, *arguments, **options) as draft:
            yield draft
            if blocks_used() > capacity:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS")  # so that this process does all the writing
    night()
    write(scans[:2].assign(person_id="new"), exports / "e.csv")
    capacity, replacing = blocks_used() + free_blocks, Location.replacing
    monkeypatch.setattr(Location, "replacing", on_a_small_disk)
    with pytest.raises(OctdxError, match="free space"):
        night()
    assert published(output, "status").outcome.item() == "failed"


def test_the_log_follows_the_steps_and_names_no_file(night, exports, caplog):
    with caplog.at_level(logging.INFO, "octdx"):
        night()
    assert re.findall(r"Step (\w+) took", caplog.text) == ["plan", "score", "assemble", "summarise", "publish"]
    assert "Cohort study: published" in caplog.text and exports.name not in caplog.text
