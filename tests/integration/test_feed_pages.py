"""Follows docs/how-to/feed-another-system.md and docs/how-to/switch-a-model.md as a reader would."""

import re
import shlex
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.pages import code_blocks
from tests.running import OCTDX, files_in, published, succeed

pytestmark = pytest.mark.slow

PROGRAMS = {"octdx": OCTDX, "python": sys.executable}


def follow(page, heading, folder, **files):
    """Write a section's files, which are named by their languages, and run its commands. Return what they print."""
    printed = []
    for language, text in code_blocks(page, heading):
        if language in files:
            (folder / files[language]).write_text(text)
        else:
            for program, *arguments in map(shlex.split, text.splitlines()):
                printed.append(succeed(*arguments, program=PROGRAMS.get(program, program), cwd=folder).stdout)
    return printed


def listed(folder):
    referrals = published(folder / "results", "referrals", "screening")
    return set(referrals[["referral_id", "person_id", "status"]].itertuples(index=False, name=None))


def test_feed_another_system(tmp_path):
    def waiting():
        with closing(sqlite3.connect(tmp_path / "bookings.db")) as database:
            return set(database.execute("SELECT * FROM waiting"))

    page = "feed-another-system"
    follow(page, "Make a list to follow", tmp_path, toml="programme.toml", csv="seen.csv")
    follow(page, "Apply the changes", tmp_path, python="follow.py")
    first = listed(tmp_path)
    assert waiting() == first != set()

    seen = min(first)
    with (tmp_path / "seen.csv").open("a") as file:
        print(f"{seen[1]},{published(tmp_path / 'results', 'status', 'screening').latest_exam_date.item()}", file=file)
    printed = follow(page, "The next night", tmp_path)
    second = listed(tmp_path)
    assert waiting() == second and first - second == {seen} and second - first
    assert printed[-1] == f"Changes applied: {len(first ^ second)}\n"


def test_switch_a_model(tmp_path):
    def changes_told(printed):
        return {change: int(people) for people, change in re.findall(r"(\d+) (\w+) \(model\)", printed[-1])}

    page = "switch-a-model"
    follow(page, "The model in use", tmp_path, toml="programme.toml")
    before, tables = {row[0] for row in listed(tmp_path)}, files_in(tmp_path / "results/tables")
    tried = changes_told(follow(page, "Try the new one", tmp_path, toml="trial.toml"))
    assert files_in(tmp_path / "results/tables") == tables

    printed = follow(page, "Switch", tmp_path)
    after = {row[0] for row in listed(tmp_path)}
    assert tried == changes_told(printed) == {"removed": len(before - after), "updated": len(before & after)}
    assert "0 scored" in printed[-1]
