import datetime

import pandas as pd
import pytest

import octdx
from tests.cohorts import cohort, simulated

pytestmark = pytest.mark.filterwarnings("ignore:Some rows were not used")


@pytest.fixture(scope="module")
def refer():
    """From scans such as "OD 1 thin": an eye, a day in January, what the scan is like, and any label."""
    model = octdx.fit("glaucoma", cohort(300, seed=1, form="sectors"))
    healthy = model.score(eyes := cohort(20, seed=2, form="sectors", prevalence_scale=0)).results
    typical = eyes.loc[healthy.rnfl_g_centile.idxmax()]

    def scan(person, text):
        eye, day, kind, *label = text.split()
        changes = {
            "person_id": person,
            "eye": eye,
            "label": int(label[0]) if label else None,
            "exam_date": {"-": "", "future": "2099-01-01", "junk": "junk"}.get(day, f"2026-01-0{day}"),
            "quality": 3 if kind == "poor" else 30,
        }
        thinned = {"thin": {"rnfl_ti_um": 60}, "thinner": {"rnfl_ti_um": 50, "rnfl_ts_um": 45, "rnfl_ni_um": 40}}.get(
            kind, {}
        )
        return typical.to_dict() | changes | thinned | {"rnfl_g_um": None}

    def refer(**people):
        scans = pd.DataFrame([scan(person, text) for person, texts in people.items() for text in texts.split(", ")])
        scans = pd.concat(
            [scans, eyes.assign(exam_date="2026-01-01").loc[~healthy.flagged.astype(bool)]], ignore_index=True
        )
        found = [model.score(each).referrals for each in (scans, scans[::-1])]
        pd.testing.assert_frame_equal(*found)
        return found[0]

    return refer


@pytest.mark.parametrize(
    ("scans", "expected"),
    [
        ("OD 1 fine, OS 1 fine", None),
        ("OD 1 fine", None),
        ("OD 1 thin, OS 1 thinner", "flagged OS 1"),
        ("OD 1 thin, OS 1 poor", "flagged OD 1 low_quality"),
        ("OD 1 fine, OS 1 poor", "ungradable OS 1 low_quality"),
        ("OD 1 poor, OD 1 fine, OD 1 fine", None),
        ("OD 1 poor, OS 1 poor, OD 2 poor", "ungradable OD 2 low_quality"),
        ("OD 1 thin, OS 1 poor, OD 2 fine, OS 2 fine", None),
        ("OD 1 fine, OS 1 fine, OD 2 thin, OS 2 fine", "flagged OD 2"),
        ("OD 1 thin, OS 1 poor, OS 2 fine", "flagged OD 1"),  # the recall was only for the other eye
        ("OD 1 thin, OS 1 fine, OD 2 poor, OS 2 fine", "ungradable OD 2 low_quality"),
        ("OD 1 fine, OD - thin", "flagged OD -"),
        ("OD 1 thin, OD future fine", "flagged OD 1 implausible_value"),
        ("OD 1 thin, OD junk fine, OS 2 fine", "flagged OD 1 unreadable_value"),
        ("OD 1 fine, ? 1 fine", "ungradable - 1 unreadable_value"),
        ("OD 1 fine, OS 1 fine, ? 1 fine", None),
        ("OD 1 fine, OS 1 fine, OD x thin", "ungradable OD - unreadable_value"),
    ],
)
def test_who_is_referred(refer, scans, expected):
    found = [
        " ".join([row.status, row.eye, str(getattr(row.exam_date, "day", "-")), row.reason]).strip()
        for row in refer(P=scans).fillna({"eye": "-", "reason": ""}).itertuples()
    ]
    assert found == ([expected] if expected else [])


def test_the_worst_come_first_and_then_those_who_cannot_be_told(refer):
    found = refer(
        late="OD 5 poor", mild="OD 1 thin", early="OD 2 poor", lost="OD 1 thin, OD 9 poor", bad="OS 3 thinner"
    )
    assert found.person_id.tolist() == ["bad", "mild", "lost", "early", "late"]
    assert found["rank"].tolist() == [1, 2, 3, 4, 5] and found.was_flagged[2:].tolist() == [True, False, False]


def test_a_flag_keeps_its_place_when_a_later_scan_fails(refer):
    found = refer(
        mild="OD 1 thin", lost="OD 1 thinner, OD 9 poor", masked="OD 1 thinner, OS 1 thin, OD 9 poor", new="OD 1 poor"
    ).set_index("person_id")
    assert found.index.tolist() == ["masked", "lost", "mild", "new"]
    assert found.last_score["lost"] == found.last_score["masked"] > found.score["mild"]
    assert found.loc["masked", ["status", "eye", "reason_eye"]].tolist() == ["flagged", "OS", "OD"]


def test_known_cases_stay_listed_after_new_people(refer):
    found = refer(
        known="OD 1 thinner 0, OS 1 fine 1",
        recalled="OD 1 poor 1",
        cleared="OD 1 thin 1, OD 2 thin 0",
        new="OD 1 poor",
    )
    assert found.person_id.tolist() == ["cleared", "new", "known", "recalled"]
    assert found.label.fillna(-1).tolist() == [0, -1, 1, 1]
    assert found.status.tolist() == ["flagged", "ungradable"] * 2


def test_a_persons_result_is_referred_once_and_a_missing_eye_recalls_them():
    model, eyes = octdx.fit("ms", simulated("ms", 96, shape="paper"), method="kenney"), simulated("ms", 60, 1, "paper")
    eyes.loc[::6, "quality"] = 3
    later = eyes[2:4].assign(exam_date=datetime.date(2026, 12, 31), quality=3)
    scored = model.score(pd.concat([eyes, later], ignore_index=True))
    status = scored.referrals.set_index("person_id").status
    flagged = set(scored.results.query("flagged").person_id) - set(later.person_id)
    assert status.index.is_unique and set(status.index[status == "flagged"]) == flagged
    assert set(status.index[status == "ungradable"]) == set(scored.rejects.person_id) - flagged
    assert scored.referrals.query("status == 'flagged'").eye.isna().all()


@pytest.mark.parametrize(
    ("first", "again", "stands"), [(["OD"], ["OS"], True), (["OD", "OS"], ["OS"], True), (["OD"], ["OD"], False)]
)
def test_a_persons_flag_stands_until_the_eyes_behind_it_are_scanned_again(first, again, stands):
    model, eyes = octdx.fit("ms", simulated("ms", 60, shape="paper"), method="kenney"), simulated("ms", 1, 1, "paper")
    thickness = eyes.filter(like="_um").columns
    thin = eyes[eyes.eye.isin(first)].assign(
        exam_date="2026-01-01", **dict(zip(thickness, (100, 250, 235), strict=True))
    )
    normal = eyes[eyes.eye.isin(again)].assign(
        exam_date="2026-01-08", **dict(zip(thickness, (155, 320, 295), strict=True))
    )
    scored = model.score(pd.concat([thin, normal], ignore_index=True))
    assert scored.results.flagged.tolist() == [True, False] and len(scored.referrals) == stands
