"""Tells a wrongly exported file from one of diseased eyes: by the shape of its profiles, and by its repeats.

Disease thins a profile, but leaves its two humps where they were. Each eye votes for the reading that fits it best.
"""

import math
from collections import Counter
from collections.abc import Collection
from functools import cache
from itertools import permutations

import numpy as np
import polars as pl

from octdx.compiling import compiled
from octdx.conditions.glaucoma import geometry
from octdx.conditions.glaucoma.forms import CLOCK_HOURS, FORMS, GCIPL_ALONE, PROFILE, SECTORS, Form
from octdx.conditions.glaucoma.readings import read_means
from octdx.schema.columns import SCAN_DIAMETER
from octdx.schema.rows import to_frame
from octdx.schema.scans import Scans
from octdx.schema.visit_order import TIMES

# The mean of simulated healthy eyes, in µm, every 15° from the temporal side.
_USUAL = (60, 68, 84, 103, 137, 152, 129, 113, 97, 85, 81, 70, 61, 64, 78, 90, 107, 130, 145, 169, 153, 110, 80, 64)
_PROFILE_ARCS = {str(centre): (centre - 7, centre + 8) for centre in range(0, 360, 15)}
_POINTS_PER_ARC = 3
_DEGREES = np.arange(360.0)

_SOUND = "sound"
_ONE_POLE = "one_pole"  # of the mirrored, those that a deep loss at one pole would explain
_FAULTS = {
    "mirrored": "be mirrored, or to start on the nasal side",
    "turned": "start elsewhere than on the temporal side",
    "cut": "cover only a part of the circle",
}
_EYES = {"OD": "right", "OS": "left"}
_CIRCLES, _REPEAT = "several_circles", "further_circle"

_THINNEST_VOTER_UM = 70  # a thinner eye has little shape left
_CLEAR_LEAD = 0.03  # in correlation; an eye that two readings fit alike does not vote
_SOUND_POLE = 0.2  # of the way from the usual shape to its mirror image
_SEAM_UM = 5  # a whole circle ends where it starts, and one that is cut short ends in thicker tissue
_ODD_BY_NATURE = 0.3  # the share of odd shapes that even a glaucoma clinic stays under
_MOSTLY = 0.6
_EVIDENCE = 7  # a log likelihood ratio, which chance gives about once in 10,000 times
_OTHER_CIRCLE = 1.1  # retests differ by a few per cent, and the 3.5 and 4.1 mm circles by about 15


def mark_scans(scans: Scans, as_measured: Collection[str], may_lack: Collection[str]) -> dict[str, np.ndarray]:
    """Mark each eye's vote, and the exams whose scans are too unlike to be of one circle."""
    form = next((form for form in FORMS.values() if scans.present.issuperset(form.columns)), GCIPL_ALONE)
    if form == GCIPL_ALONE or not len(scans):
        return {}
    means = _profile_means(scans) if form == PROFILE else read_means(scans, form, lambda *_: None)[0]
    eye = ["source_file", "person_id", "eye"]
    rows = to_frame(scans.table, [*eye, *TIMES, SCAN_DIAMETER]).with_columns(mean=means.mean(axis=1))
    is_first = rows.select(pl.struct(*eye, SCAN_DIAMETER).hash().is_first_distinct()).to_series().to_numpy()

    marks: dict[str, np.ndarray] = {}
    if not is_first.all() and SCAN_DIAMETER not in (*scans.present, *may_lack):
        mean = pl.when("usable").then(pl.col("mean").fill_nan(None))
        are_unlike = (mean.max() > _OTHER_CIRCLE * mean.min()).over(*eye, *TIMES)
        # An exam counts once, or a few eyes with many rescans would outweigh the rest.
        is_repeat = ~pl.struct(*eye, *TIMES, "usable").is_first_distinct()
        exams = rows.with_columns(usable=scans.rejections.usable).select(
            is_repeat.alias(_REPEAT), (are_unlike.fill_null(False) & ~is_repeat).alias(_CIRCLES)
        )
        marks |= {mark.name: mark.to_numpy() for mark in exams}
    if form in (PROFILE, CLOCK_HOURS, SECTORS) and PROFILE.columns[0] not in as_measured:
        votes = _vote(means, form, _has_seam(scans) if form == PROFILE else np.zeros(len(scans), bool))
        for side in _EYES:
            # An eye votes once, however often it was scanned.
            voters = is_first & scans.equals("eye", side)
            marks |= {f"{reading} {side}": voters & chosen for reading, chosen in votes.items()}
    return marks


def find_implausible(marks: Counter[str], usable: int, is_suspect: bool) -> str | None:
    """Say what is wrong with scans that have these marks. Of scans that are suspect already, a majority is enough."""
    if marks[_CIRCLES] > (usable - marks[_REPEAT]) / 2:
        return (
            "most eyes have several scans at one visit whose thickness differs as on different circles. Name the "
            f'column of diameters in the layout, like: columns = {{ {SCAN_DIAMETER} = "its name" }}, or export only '
            f'the standard circle. If they are all of one circle, add: may_be_empty = ["{SCAN_DIAMETER}"]'
        )
    odd = {side: Counter({fault: marks[f"{fault} {side}"] for fault in _FAULTS}) for side in _EYES}
    sides = []
    for side, other in permutations(_EYES):
        # Disease strikes right and left eyes alike, so it is no excuse where the other side is sound.
        excused = 0 if marks[f"{_SOUND} {other}"] > odd[other].total() else marks[f"{_ONE_POLE} {side}"]
        if _are_mostly_odd(odd[side].total() - excused, marks[f"{_SOUND} {side}"] + excused, is_suspect):
            sides.append(side)
    if not sides:
        return None
    ((fault, _),) = sum((odd[side] for side in sides), Counter[str]()).most_common(1)
    return (
        f"the profiles of most {' and '.join(_EYES[side] for side in sides)} eyes seem to {_FAULTS[fault]}. Export "
        "the whole circle again, in the order temporal, superior, nasal, inferior in both eyes. For sectors, check "
        "the layout's `columns`. Clock hours in which hour 3 is nasal in both eyes need, and others must not have: "
        'constants = { clock_convention = "right_eye" }. If the eyes really are so, add to the '
        f'layout: as_measured = ["{PROFILE.columns[0]}"]'
    )


def _are_mostly_odd(odd: int, sound: int, is_suspect: bool) -> bool:
    if odd <= _MOSTLY * (voters := odd + sound):
        return False
    shares = ((odd, _ODD_BY_NATURE), (sound, 1 - _ODD_BY_NATURE))
    return is_suspect or sum(eyes * math.log(eyes / voters / usual) for eyes, usual in shares if eyes) > _EVIDENCE


def _profile_means(scans: Scans) -> np.ndarray:
    """Estimate the mean of every 15° from a few of its points."""
    assert scans.series is not None
    length, samples = scans.series.shape[1], len(_PROFILE_ARCS) * _POINTS_PER_ARC
    points = np.round((np.arange(samples) - _POINTS_PER_ARC // 2) * length / samples).astype(int) % length
    return np.asarray(_means_at(scans.series, points.astype(np.uint64).reshape(-1, _POINTS_PER_ARC)))


@compiled()
def _means_at(series: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Average each series at each row of points."""
    means = np.empty((len(series), len(points)), np.float32)
    for scan in range(len(series)):
        for arc in range(len(points)):
            total = np.float32(0)
            for place in range(_POINTS_PER_ARC):
                total += series[scan, points[arc, place]]
            means[scan, arc] = total / np.float32(_POINTS_PER_ARC)
    return means


def _has_seam(scans: Scans) -> np.ndarray:
    assert scans.series is not None
    roughness = np.abs(np.diff(scans.series[:, :9], axis=1)).mean(axis=1)
    return np.asarray(scans.series[:, -1] - scans.series[:, 0] > np.maximum(_SEAM_UM, 3 * roughness))


def _vote(means: np.ndarray, form: Form, has_seam: np.ndarray) -> dict[str, np.ndarray]:
    """Give a mask of the eyes that vote for each reading."""
    shapes = _standardised(means)
    fits = {reading: (expected @ shapes.T).max(axis=0) for reading, expected in _expected_shapes(form).items()}
    sound = fits.pop(_SOUND)
    best = np.max(list(fits.values()), axis=0)
    has_shape = means.mean(axis=1) >= _THINNEST_VOTER_UM
    votes = {reading: (fit == best) & (best > sound + _CLEAR_LEAD) & has_shape for reading, fit in fits.items()}
    is_cut = has_seam & ~np.any(list(votes.values()), axis=0)
    votes["cut"] = votes.get("cut", is_cut) | is_cut
    votes[_ONE_POLE] = (is_mirrored := votes["mirrored"]).copy()
    votes[_ONE_POLE][is_mirrored] = _has_a_sound_pole(means[is_mirrored], form)
    return votes | {_SOUND: (sound > best) & has_shape & ~is_cut}


def _has_a_sound_pole(means: np.ndarray, form: Form) -> np.ndarray:
    """Mark the eyes whose upper or lower half is clearly nearer to the usual shape than to its mirror image."""
    found = np.zeros(len(means), bool)
    for half, usual, change in _poles(form):
        found |= (np.log(np.maximum(means[:, half], 1)) - usual) @ change < _SOUND_POLE * change @ change
    return found


@cache
def _poles(form: Form) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Give each half's arcs, their usual log thickness, and how mirroring changes it apart from its level."""
    usual, mirrored = np.log(_usual_means(form, [_DEGREES, 180 - _DEGREES]))
    height = np.sin(np.radians(_DEGREES + 0.5)) @ _into_arcs(form)
    change = mirrored - usual
    return [(half, usual[half], change[half] - change[half].mean()) for half in (height > 0.2, height < -0.2)]


@cache
def _expected_shapes(form: Form) -> dict[str, np.ndarray]:
    """Give what the usual eye would look like under each reading: (variants, arcs)."""
    tilts = (-10, 0, 10)  # of heads and foveas
    angles = {_SOUND: [_DEGREES + tilt for tilt in tilts], "mirrored": [180 - _DEGREES + tilt for tilt in tilts]}
    if form == PROFILE:
        angles["turned"] = [_DEGREES + turn for turn in range(30, 331, 15) if abs(turn - 180) > 15]
        angles["cut"] = [_DEGREES * twelfths / 12 for twelfths in range(3, 11)]
    return {reading: _standardised(_usual_means(form, variants)) for reading, variants in angles.items()}


def _usual_means(form: Form, angles: list[np.ndarray]) -> np.ndarray:
    """Give the usual eye's mean in each arc, for each way of taking its 360 angles."""
    known = np.arange(len(_USUAL)) * 360 / len(_USUAL)
    return np.asarray(np.interp(angles, known, _USUAL, period=360) @ _into_arcs(form))


def _into_arcs(form: Form) -> np.ndarray:
    degrees = {str(start): (start, start + 1) for start in range(360)}
    return geometry.shares_of(degrees, _PROFILE_ARCS if form == PROFILE else form.arcs())


def _standardised(means: np.ndarray) -> np.ndarray:
    centred = means - means.mean(axis=1, keepdims=True)
    return np.asarray(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6), np.float32)
