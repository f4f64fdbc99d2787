"""What a doctor is told of a flagged eye."""

import re
from pathlib import Path

import numpy as np
import pytest

import octdx
from octdx.conditions.glaucoma.defects import Loss, describe_loss
from octdx.inputs.formats.frame import FrameParser
from octdx.inputs.layout import Layout
from octdx.schema.words import describe_notes
from octdx.scoring.measuring import reader_for
from octdx.stats.rarity import rarity_of, tail_of
from tests.cohorts import cohort

ANGLES = np.arange(768) * 360 / 768
BIN_DEG = 360 / 48  # the finest that the score sees


@pytest.fixture(scope="module")
def model():
    return octdx.fit("glaucoma", cohort(500, seed=1))


@pytest.fixture(scope="module")
def healthy():
    return cohort(600, seed=5, prevalence_scale=0).drop(columns="label")


def thinned(eyes, lost):
    points = eyes.filter(regex=r"rnfl_\d").columns
    eyes = eyes.copy()
    eyes[points] = (eyes[points] * (1 - lost)).astype("float32")
    return eyes


def explained(model, eyes):
    """Each flagged result, with its explanation."""
    (scans,) = reader_for(model.bundle, Layout()).read(FrameParser(eyes), None)
    flagged = model.score(eyes).results.query("flagged")
    return [(result, model.bundle.scorer.explain(result, scans, at)) for at, result in flagged.iterrows()]


@pytest.mark.parametrize(("centre", "sector"), [(70, "TS"), (290, "TI")])
def test_a_planted_defect_is_drawn_where_it_is(centre, sector, model, healthy):
    found = explained(model, thinned(healthy[:40], 0.45 * 0.5 ** (((ANGLES - centre) / 12) ** 2)))
    charts = [each.parts[1] for _, each in found]
    measured = np.array([chart.lines[0].y.argmin() for chart in charts]) - centre
    pattern = np.array([chart.bands[0].low.argmin() for chart in charts]) - centre
    assert len(found) >= 15 and np.median(abs(measured)) <= BIN_DEG and np.median(abs(pattern)) <= BIN_DEG
    assert np.mean(["focal defect" in each.text and f"({sector})" in each.text for _, each in found]) >= 0.9


def test_even_thinning_is_called_diffuse(model, healthy):
    found = explained(model, thinned(healthy[:40], 0.22))
    assert len(found) >= 25 and np.mean(["diffuse thinning" in each.text for _, each in found]) >= 0.9


def test_an_eye_whose_sectors_are_all_green_is_explained(model, healthy):
    found = explained(model, thinned(healthy[:40], 0.45 * 0.5 ** (((ANGLES - 290) / 6) ** 2)))
    is_green = [result.filter(like="_centile").dropna().min() >= 5 for result, _ in found]
    assert any(is_green) and ["Every sector is green" in each.text for _, each in found] == is_green
    assert all(each.parts[1].title == "Pattern of loss" for _, each in found)


@pytest.mark.parametrize(
    ("superior", "inferior", "told"),
    [(0.3, 0.2, "2 focal defects"), (-0.1, 0.2, "a focal defect. From 280°"), (-0.1, 0, "No pattern of loss fits")],
)
def test_a_defect_is_named_only_where_the_eye_is_thin(superior, inferior, told, model):
    pattern, measured = np.zeros((2, 360))
    pattern[60:80] = pattern[280:300] = 0.4
    measured[60:80], measured[280:300] = superior, inferior
    text = describe_loss(Loss(measured, pattern, pattern, 5), model.bundle.scorer.finest.protocol)
    assert told in text and "thicker" not in text


def test_coarser_forms_have_a_pattern_too(model):
    for form in ("sectors", "quadrants", "clock_hours"):
        found = explained(model, cohort(10, seed=3, form=form, prevalence_scale=15))
        assert found and all(each.parts[1].bands[0].low.min() < -5 for _, each in found)


def test_one_in_n_is_true_of_new_healthy_eyes(model, healthy):
    scores, scorer = model.score(healthy).results.score, model.bundle.scorer
    tail = scorer.tail_of({"scored_form": scorer.finest.protocol.name})
    for one_in, limit in tail[:6]:
        assert (scores > limit).mean() == pytest.approx(1 / one_in, rel=0.4)


def test_rarity_is_only_a_bound_beyond_the_controls():
    tail = tail_of(np.arange(1000))
    told = [str(rarity_of(score, tail)) for score in (100, 900, 975, 5000)]
    assert told == ["more than 1 in 2", "about 1 in 10", "about 1 in 40", "fewer than 1 in 200"]
    assert tail_of(np.arange(9)) == []


def test_the_page_is_in_words(model, healthy):
    eyes = thinned(healthy[:2], 0.25).assign(person_id="P", axial_length_mm=np.nan, quality=27)
    page = model.explain(eyes, "P")
    assert "<h1>Screening result for P</h1>" in page and "27 (usable from 15)" in page
    assert re.search(r"1 in \d+ healthy eyes look like this", page)
    assert "The axial length is missing, and was estimated." in page and "_imputed" not in page


def test_the_page_gives_the_layouts_own_cut_for_quality(model, healthy):
    page = model.explain(healthy[:2].assign(person_id="P", quality=8), "P", layout={"min_quality": 6})
    assert "8 (usable from 6)" in page


def test_every_note_in_the_manual_has_words():
    pages = "\n".join(page.read_text() for page in (Path(__file__).parents[3] / "docs").rglob("*.md"))
    tables = re.findall(r"^\| (?:note|(?:code )?in `notes`) \|.*\n((?:\|.*\n)+)", pages, re.MULTILINE)
    cells = (line.split("|")[1] for table in tables for line in table.splitlines())
    codes = {code for cell in cells for code in re.findall("`(.+?)`", cell)}
    assert len(codes) > 30 and [code for code in codes if describe_notes(code)[0].startswith("Noted")] == []
