"""A doubtful new file is held while the others are published, and its message names a way out that works."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from octdx.cli import app
from octdx.errors import OctdxError
from octdx.pipeline.run import Options
from tests.cohorts import cohort
from tests.running import assert_same_results, command, files_holding, published, score, write

pytestmark = pytest.mark.slow

POINTS = [f"rnfl_{point:03d}" for point in range(768)]


@pytest.fixture
def exports(tmp_path):
    return tmp_path / "exports"


@pytest.fixture
def night(exports, model, output, scans):
    """Runs the cohort, which has had a first run of one sound file."""
    write(scans, exports / "first.csv")
    score(exports, model, output)
    return lambda **settings: score(exports, model, output, **settings)


def delivery(people=40, seed=3, form="sectors", **population):
    return cohort(people, seed, form, **population).assign(site="north")


def files(output):
    table = published(output, "files")
    return table.set_index(table.source_file.str.rpartition("/")[2])


def held(output):
    table = files(output)
    return table.detail[table.state == "held"].to_dict()


def line_in(message, key):
    """The layout's line for this key that a message shows."""
    return tomllib.loads(re.search(rf"{key} = (\{{.*?\}}|\[.*?\]|\d+)", message)[0])


def write_by_person(scans, folder):
    for person, own in scans.groupby("person_id"):
        write(own, folder / f"{person}.csv")


def assert_all_used(outcome, output, scans):
    assert (outcome.state, held(output)) == ("published", {})
    assert scans.person_id.isin(published(output, "glaucoma").person_id).all()


@pytest.mark.parametrize("piece_bytes", [32 << 20, 2000], ids=["in one piece", "each in several"])
def test_the_sound_files_are_published_and_all_the_others_are_named(night, exports, model, output, piece_bytes):
    sound = write(delivery(), exports / "sound.csv")
    write(delivery(seed=4).assign(rnfl_t_um=-1.0), exports / "invalid.parquet", row_group_size=10)
    write(delivery(seed=5).drop(columns="eye"), exports / "no-eye.csv")
    write(delivery()[:0], exports / "header.csv")
    write(delivery(seed=6), exports / "trial/left-out.csv")
    for name in ("damaged.parquet", "notes.docx"):
        (exports / name).write_bytes(b"PAR1" + bytes(5000))
    outcome = night(exclude=[str(exports / "trial")], options=Options(piece_bytes=piece_bytes))

    table = files(output)
    assert outcome.state == "attention"
    assert table.state.to_dict() == {
        **dict.fromkeys(["first.csv", "sound.csv", "header.csv"], "read"),
        **dict.fromkeys(["invalid.parquet", "no-eye.csv", "damaged.parquet"], "held"),
        "left-out.csv": "excluded",
        "notes.docx": "skipped",
    }
    assert table.rows_read.sum() == table.rows_used.sum() == outcome.facts["rows_read"] == 280
    assert table.rows_held["invalid.parquet"] == 80
    score([exports / "first.csv", sound], model, expected := output.with_name("expected"))
    assert_same_results(output, expected)


def test_a_held_file_needs_attention_until_it_is_mended_or_excluded(night, exports, output):
    for name, seed in (("one.csv", 3), ("other.csv", 4)):
        write(delivery(seed=seed).assign(age=500), exports / name)
    first, again = night(), night()
    assert (first.state, again.state, again.unchanged, again.run_id) == ("attention", "attention", True, first.run_id)
    (status,) = published(output, "status").itertuples()
    assert (status.outcome, status.source_file) == ("attention", str(exports / "one.csv"))

    write(mended := delivery(), exports / "one.csv")
    assert (night().state, list(held(output))) == ("attention", ["other.csv"])
    assert_all_used(night(exclude=[str(exports / "other.csv")]), output, mended)
    assert night(exclude=[str(exports / "other.csv")]).state == "unchanged"


def test_only_the_terminal_and_two_tables_name_a_held_file(night, exports, model, output):
    write(delivery().assign(age=500), exports / "Ada Lovelace.csv")
    (exports / "Alan Turing.csv").touch()
    done = command("score", exports, "--model", model, "--output", output, "--cohort", "study")
    assert done.returncode == 3 and "Ada Lovelace.csv" in done.stderr and "Alan Turing.csv" in done.stderr
    naming = {file for file in files_holding("Lovelace", output) if not file.startswith("work/")}
    run = published(output, "status").run_id.item()
    assert naming == {"tables/files/study.parquet", "tables/status/study.parquet", f"runs/study/{run}/files.parquet"}
    assert "Lovelace" not in published(output, "status").detail.item()


def test_without_a_current_run_the_cohort_fails_and_all_are_named(exports, model, output, scans):
    write(scans, exports / "sound.csv")
    write(delivery().assign(age=500), exports / "invalid.csv")
    (exports / "empty.csv").touch()
    done = command("score", exports, "--model", model, "--output", output)
    assert done.returncode == 1 and "invalid.csv" in done.stderr and "empty.csv" in done.stderr
    assert not (output / "tables/glaucoma").exists()


def test_a_published_file_that_becomes_unusable_fails_the_cohort(night, exports, output):
    write(delivery(1), exports / "small.csv")
    before = night()
    (exports / "small.csv").write_bytes(b"")
    with pytest.raises(OctdxError, match="--accept-loss") as failure:
        night()
    assert (failure.value.file, published(output, "status").run_id.item()) == (
        str(exports / "small.csv"),
        before.run_id,
    )
    night(options=Options(accept_loss=True))
    assert (night().state, list(held(output))) == ("attention", ["small.csv"])


def test_a_withdrawn_persons_file_loses_its_name(night, exports, output, tmp_path):
    write_by_person(few := delivery(3), exports)
    (listed := tmp_path / "withdrawn.csv").write_text("person_id\n")
    night(withdrawn=listed)
    listed.write_text(f"person_id\n{(gone := few.person_id[0])}\n")
    (exports / "first.csv").rename(tmp_path / "first.csv")
    with pytest.raises(OctdxError):  # so the withdrawal is applied to the current run
        night(withdrawn=listed)
    after_failure = published(output, "files")
    (tmp_path / "first.csv").rename(exports / "first.csv")
    night(withdrawn=listed)
    for table in (after_failure, published(output, "files")):
        assert table[table.source_file.isna()][["rows_read", "rows_used"]].values.tolist() == [[2, 0]]
        assert (table.rows_used.sum(), gone in table.to_csv()) == (204, False)


def two_waves():
    first = delivery()
    return [first, first.assign(exam_date=first.exam_date - pd.Timedelta(days=200), quality=first.quality + 1)]


@pytest.mark.parametrize("is_split", [False, True], ids=["in one file", "a file for each wave"])
def test_an_unread_date_column_is_named(exports, model, output, is_split):
    earlier, later = (wave.rename(columns={"exam_date": "Study Date"}) for wave in two_waves())
    write(earlier if is_split else delivery(seed=9).rename(columns={"exam_date": "Study Date"}), exports / "a.csv")
    assert score(exports, model, output).state == "published"
    write(later if is_split else pd.concat([earlier, later]), exports / "b.csv")
    assert (score(exports, model, output).state, list(held(output))) == ("attention", ["b.csv"])

    outcome = score(exports, model, output, layout=line_in(held(output)["b.csv"], "columns"))
    assert_all_used(outcome, output, later)
    assert outcome.facts["rows_rejected"] == 0


def test_an_unread_date_column_in_a_side_table_is_named(exports, model, output, scans, tmp_path):
    write(scans.drop(columns="label"), exports / "scans.csv")
    diagnoses = scans[["person_id", "eye", "label"]].assign(**{"Study Date": scans.exam_date})
    diagnoses.loc[:99, "Study Date"] = pd.Timestamp("2001-02-03").date()
    side = {"input": str(write(diagnoses, tmp_path / "diagnoses.csv")), "within_days": 30}
    with pytest.raises(OctdxError, match="within_days") as failure:
        score(exports, model, output, layout={"covariates": {"clinic": side}})
    score(exports, model, output, layout={"covariates": {"clinic": side | line_in(str(failure.value), "columns")}})
    assert published(output, "glaucoma").label.count() == 100


@pytest.mark.parametrize("name", ["Circle Diameter [mm]", "Kreis"])
def test_several_circles_for_each_eye_are_held(night, exports, output, name):
    standard = delivery(prevalence_scale=0)
    thickness = standard.filter(like="rnfl_")
    rings = [standard.assign(**thickness * share, **{name: mm}) for mm, share in ((3.5, 1), (4.1, 0.86), (4.7, 0.75))]
    write(pd.concat(rings), exports.with_name("rings") / "rings.csv")
    source = {"input": [str(exports.with_name("rings"))]}
    assert night(sources={"rings": source}).state == "attention"

    layout = line_in(held(output)["rings.csv"].replace("its name", name), "columns")
    assert_all_used(night(sources={"rings": source | {"layout": layout}}), output, standard)
    used = published(output, "glaucoma").query("source == 'rings'")
    assert used.rnfl_t_um.tolist() == pytest.approx(standard.rnfl_t_um.tolist())


def reshaped(scans, change, eyes=("OD", "OS")):
    profiles = scans[POINTS].to_numpy()
    changed = [change(own) if eye in eyes else own for own, eye in zip(profiles, scans.eye, strict=True)]
    return scans.drop(columns=POINTS).assign(rnfl_um=changed)


@pytest.mark.parametrize(
    ("change", "eyes", "told"),
    [
        (lambda profile: np.roll(profile[::-1], 385), ["OS"], "most left eyes seem to be mirrored"),
        (lambda profile: np.roll(profile, 192), ["OD", "OS"], "start elsewhere"),
        (lambda profile: np.roll(profile, -64), ["OD", "OS"], "start elsewhere"),
        (lambda profile: np.roll(profile, 384), ["OD", "OS"], "start on the nasal side"),
        (lambda profile: profile[:512], ["OD", "OS"], "only a part of the circle"),
        (lambda profile: profile[:720], ["OD", "OS"], "only a part of the circle"),
    ],
)
def test_misshapen_profiles_are_held(night, exports, output, change, eyes, told):
    sound = delivery(form="profile").assign(sector_convention=45)
    write(reshaped(sound, change, eyes), exports / "profiles.parquet")
    assert night().state == "attention"
    assert told in (message := held(output)["profiles.parquet"]) and "Export the whole circle again" in message
    write(sound, exports / "profiles.parquet")
    assert_all_used(night(), output, sound)


def test_the_layout_can_vouch_for_odd_profiles(night, exports, output):
    write(odd := reshaped(delivery(form="profile"), lambda profile: np.roll(profile, 192)), exports / "odd.parquet")
    night()
    assert_all_used(night(layout=line_in(held(output)["odd.parquet"], "as_measured")), output, odd)


def test_a_clinics_file_of_glaucoma_is_published(night, exports, output):
    write(clinic := delivery(100, form="profile", risk=lambda age, length: 0.95), exports / "clinic.parquet")
    assert_all_used(night(), output, clinic)


def test_many_small_malformed_files_are_held_among_more_sound_ones(night, exports, output):
    write_by_person(delivery(300), exports)
    night()
    write_by_person((late := delivery(250, seed=4)).assign(rnfl_t_um="n.d."), exports)
    write_by_person(delivery(5, seed=5), exports)
    outcome = night()
    assert (outcome.state, len(held(output)), outcome.facts["rows_used"]) == ("attention", 250, 810)
    assert all("Correct the file" in message for message in held(output).values())

    write_by_person(late[:-4], exports)
    assert (night().state, len(held(output))) == ("attention", 2)
    write_by_person(late[-4:], exports)
    assert_all_used(night(), output, late)


def test_a_trickle_of_bad_small_files_is_noticed(night, exports, output):
    scans = delivery(12).assign(quality=8.0)
    states = []
    for start in range(0, 24, 8):
        write_by_person(scans[start : start + 8], exports)
        states.append(night().state)
    assert (states, len(held(output))) == (["published", "published", "attention"], 4)


@pytest.mark.parametrize("qualities", [[6, 7, 8, 9, 10], [50, 60, 70, 80, 90]])
def test_another_quality_scale_is_held(night, exports, output, qualities):
    write(other := delivery().assign(quality=qualities * 16), file := exports / "other.csv")
    assert night().state == "attention"
    assert published(output, "referrals").status.eq("ungradable").sum() == 0
    source = {"input": [str(file)], "layout": line_in(held(output)["other.csv"], "min_quality")}
    assert_all_used(night(exclude=[str(file)], sources={"other": source}), output, other)


@pytest.mark.parametrize("people_in_file", [100, 20])
def test_the_wrong_sign_at_one_site_is_held(night, exports, output, people_in_file):
    right = delivery(100)
    right.loc[right.index % 8 >= 2, "site"] = "south"
    wrong = right.assign(disc_fovea_angle_deg=right.disc_fovea_angle_deg.mask(right.site == "north", lambda own: -own))
    for number, own in wrong.groupby(wrong.index // (2 * people_in_file)):
        write(own, exports / f"mixed-{number}.csv")
    assert (night().state, len(held(output))) == ("attention", 100 // people_in_file)

    message = held(output)["mixed-0.csv"]
    assert "from site north" in message
    for file in exports.glob("mixed-*"):
        file.unlink()
    write(wrong[wrong.site == "south"], exports / "south.csv")
    north = write(wrong[wrong.site == "north"], exports.with_name("north.csv"))
    assert_all_used(
        night(sources={"north": {"input": [str(north)], "layout": line_in(message, "negate")}}), output, right
    )


def test_a_newcomer_with_a_column_that_published_files_lack_is_held(night, exports, output):
    write(newer := delivery().assign(scan_diameter_mm=3.5), exports / "newer.csv")
    assert night().state == "attention"
    assert_all_used(night(layout=line_in(held(output)["newer.csv"], "may_be_empty")), output, newer)


def test_a_column_that_only_a_newcomer_has_can_be_named(night, exports, output):
    standard = delivery(prevalence_scale=0).assign(Ring=3.5)
    wider = standard.assign(**standard.filter(like="rnfl_") * 0.8, Ring=4.7)
    write(pd.concat([standard, wider]), exports / "rings.csv")
    night()
    layout = line_in(held(output)["rings.csv"], "columns")
    with pytest.raises(OctdxError) as failure:
        night(layout=layout)
    assert_all_used(night(layout=layout | line_in(str(failure.value), "may_be_empty")), output, standard)


@pytest.mark.parametrize("save", [lambda scans, folder: write(scans, folder / "north.csv"), write_by_person])
def test_a_new_site_with_anothers_ids_is_held_and_changes_no_referral(night, exports, output, scans, save):
    before = published(output, "referrals")[["person_id", "status"]]
    save(delivery(20).assign(person_id=scans.person_id[:40]), exports)
    assert night(options=Options(partition_rows=60)).state == "attention"
    assert "first.csv" not in held(output) and all("ids_per_site = true" in each for each in held(output).values())
    assert published(output, "referrals")[["person_id", "status"]].equals(before)

    night(layout={"ids_per_site": True}, options=Options(accept_loss=True))  # since every id changes
    assert (held(output), published(output, "glaucoma").person_id.nunique()) == ({}, 120)


def test_another_sites_scans_correct_nothing(night, exports, output, scans):
    before = published(output, "glaucoma").rnfl_t_um.sum()
    write(delivery(20).assign(person_id=scans.person_id[:40], exam_date=scans.exam_date[:40]), exports / "north.csv")
    night(layout={"corrections": "by_name"})
    assert "ids_per_site = true" in held(output)["north.csv"]
    assert published(output, "glaucoma").rnfl_t_um.sum() == pytest.approx(before)


def test_visits_that_merge_into_conflicts_fail_a_first_run_and_its_check(exports, model, output):
    earlier, later = two_waves()
    write(pd.concat([earlier, later.assign(age=later.age - 1)]).rename(columns={"exam_date": "U"}), exports / "a.csv")
    with pytest.raises(OctdxError, match="different visits") as failure:
        score(exports, model, output)
    assert "different visits" in CliRunner().invoke(app, ["check", "glaucoma", str(exports)]).output
    layout = line_in(str(failure.value).replace("its name", "U"), "columns")
    assert score(exports, model, output, layout=layout).facts["rows_used"] == 160
