"""From files to the arrays that a network is shown. None of this needs PyTorch."""

import sys

import numpy as np
import pytest

import octdx
from octdx.conditions.ms.maps.columns import reduce_layers, reduce_slo
from octdx.conditions.ms.maps.grids import averaged_to
from octdx.conditions.ms.maps.preparation import best_mean_and_difference, means_and_differences, regions_by_effect
from octdx.conditions.ms.maps.simulator import healthy_maps
from octdx.conditions.ms.maps.study import TrainingMaps
from octdx.conditions.ms.maps.template import Template
from octdx.conditions.ms.maps.thinning import Thinning
from octdx.errors import ConfigurationError
from octdx.inputs.formats.frame import FrameParser
from octdx.inputs.layout import Layout
from octdx.operations.fit import Trainer
from octdx.schema.columns import BadImage, Picture
from octdx.scoring.measuring import narrow_rows
from octdx.scoring.visits import choose_scans
from tests.ms_maps import each_layer, layers_in, map_cohort, saved_again

MIRROR = each_layer(np.fliplr)
MAP = np.full((8, 10), 30.0)
PATCH = np.hypot(*np.indices((24, 24)) - np.array([18, 7])[:, None, None]) < 2.5


@pytest.fixture(scope="module")
def eyes(tmp_path_factory):
    return map_cohort(tmp_path_factory.mktemp("maps"), 22, seed=1)[::2].reset_index(drop=True)


def screened(frame, method=None, **layout):
    """The batches, the positions to learn from, and why each other row is not."""
    trainer = Trainer.fitting("ms", Layout.of(layout), method)
    trainer.screen(batches := list(trainer.reader.read(FrameParser(frame), None)))
    order, rejects = choose_scans(narrow_rows(*batches))
    return batches, order, {row["source_row"] - 1: row["detail"] for row in rejects.to_pylist()}


def study_of(frame, **layout):
    return TrainingMaps.of(*screened(frame, "bimodal", **layout)[:2], with_slo="slo" in frame)


def test_left_eyes_are_mirrored_once(eyes):
    study = study_of(eyes)
    np.testing.assert_array_equal(study.maps[0, 0], layers_in(eyes.maps[0])["gcl"])
    np.testing.assert_array_equal(study.maps[1, 0], layers_in(eyes.maps[1])["gcl"][:, ::-1])
    assert np.corrcoef(study.slo[1].ravel(), np.load(eyes.slo[1])[:, ::-1].ravel())[0, 1] > 0.9999


def test_left_eyes_that_are_already_mirrored_are_refused_until_that_is_stated(eyes, tmp_path):
    eyes = eyes.drop(columns="slo")
    mirrored = saved_again(eyes, tmp_path, MIRROR, eyes.index[eyes.eye == "OS"])
    with pytest.raises(ConfigurationError, match='left_eye_mirrored = "yes"'):
        screened(mirrored)
    np.testing.assert_array_equal(study_of(mirrored, constants={"left_eye_mirrored": "yes"}).maps, study_of(eyes).maps)
    np.testing.assert_array_equal(study_of(mirrored.assign(left_eye_mirrored="yes")).maps, study_of(eyes).maps)


def test_left_eyes_wrongly_said_to_be_mirrored_are_told_to_drop_that(eyes):
    with pytest.raises(ConfigurationError, match="Remove it"):
        screened(eyes, constants={"left_eye_mirrored": "yes"})
    (detail,) = screened(eyes.assign(left_eye_mirrored=np.where(eyes.index < 2, "yes", "no")))[2].values()
    assert "Remove it" in detail


@pytest.mark.parametrize("scale", [1 / 1.95, 0.75, 1.3])
def test_cases_saved_otherwise_than_controls_are_refused(scale, eyes, tmp_path):
    with pytest.raises(ConfigurationError, match=r"people with MS differ.*another unit"):
        screened(saved_again(eyes, tmp_path, each_layer(lambda each: each * scale), eyes.index[eyes.label == 1]))


def test_a_map_of_another_kind_rejects_only_its_row(eyes, tmp_path):
    changes = {
        "mirrored": MIRROR,
        "turned": each_layer(np.transpose),
        "another unit": each_layer(lambda each: each / 1.95),
        "Save thicknesses in µm": each_layer(lambda each: each * 2),
        "rnfl is far thicker": lambda layers: layers | {"rnfl": layers["rnfl"] * 10},
        "gcl is far thicker": lambda layers: layers | {"gcl": layers["gcl"] + layers["ipl"]},
        "code for a hole": each_layer(lambda each: np.where(PATCH, 255, each)),
        "no value from 2": each_layer(lambda each: each / 1000),
        "24 rows and 24 columns": each_layer(lambda each: each[2:-2, 2:-2]),
        "is missing": each_layer(lambda each: np.where(np.arange(24) < 4, -1, each)),
        "have the layers": lambda layers: {"gcl": layers["gcl"]},
    }
    for row, change in enumerate(changes.values()):
        eyes = saved_again(eyes, tmp_path, change, [row])
    rejected = screened(eyes)[2]
    assert sorted(rejected) == list(range(len(changes)))
    assert [words for row, words in enumerate(changes) if words not in rejected[row]] == []


def test_a_stack_in_another_order_or_with_another_layer_is_rejected(eyes, tmp_path):
    def stack(*order):
        return lambda layers: np.array(list(layers.values()))[list(order)]

    stacked = saved_again(eyes, tmp_path, stack(0, 1, 2, 3))
    saved_again(eyes, tmp_path, stack(3, 2, 1, 0), [0])
    saved_again(eyes, tmp_path, stack(0, 1, 2, 3, 3), [1])
    rejected = screened(stacked)[2]
    assert sorted(rejected) == [0, 1] and "another order" in rejected[0] and "have the layers" in rejected[1]


def test_severe_disease_is_no_misfit():
    usual = healthy_maps()
    wasted = np.stack([usual * np.array([share, share, share, 1.15])[:, None, None] for share in (0.8, 0.6, 0.3)])
    flat = np.concatenate([np.full((3, 24, 24), 18.0), usual[3:]])
    for layers in (("layer_1", "layer_2", "layer_3", "layer_4"), ("rnfl", "gcl", "ipl", "inl")):
        misfits = Template(layers, usual).misfits(np.array([*wasted, flat]))
        assert [detail for detail, rows in misfits if rows.any()] == []


def test_thinning_counts_only_far_beyond_the_controls_and_rises_with_the_loss(eyes):
    study = study_of(eyes.drop(columns="slo"))
    controls = study.maps[study.eyes.is_control]
    thinning = Thinning.of(study.template.layers, controls[:12], 0.95).severe
    assert study.template.layers[:2] == ("gcl", "inl") and not thinning(controls).any()
    for where, shares in ((True, (0.5, 0.3)), (PATCH, (0.3, 0))):
        less, more = (thinning(controls * np.where(where & (np.arange(4) == 0)[:, None, None], k, 1)) for k in shares)
        assert (less > 0).all() and (more > less).all()
    assert not thinning(controls * np.array([1, 0.3, 1, 1])[:, None, None]).any()


def test_a_file_for_each_layer_reads_as_one_file_does(eyes, tmp_path):
    eyes = eyes.assign(label=eyes.label.mask(eyes.index < 2, 1))  # as a control, it would be set aside
    eyes = saved_again(eyes, tmp_path, lambda layers: layers | {"gcl": layers["gcl"] * ~PATCH}, [0])
    eyes = saved_again(eyes, tmp_path, each_layer(lambda each: each * ~PATCH), [2])
    apart = eyes.drop(columns=["maps", "slo"])
    for layer in ("rnfl", "gcl", "ipl", "inl"):
        apart[f"{layer}_map"] = saved_again(eyes, tmp_path / layer, lambda layers, own=layer: layers[own]).maps
    np.testing.assert_array_equal(study_of(apart).maps, maps := study_of(eyes).maps)
    assert not maps[0, 0, PATCH].any() and maps[2].all()  # 0 is a hole only where every layer is 0


def test_a_hole_is_filled_from_its_own_map_and_a_round_field_has_none():
    inside = np.hypot(*np.indices((24, 24)) - 11.5) < 12
    template = Template(("gcl",), np.where(inside, 40.0, np.nan)[None])
    maps = np.where(inside, 20.0, np.nan)[None, None].repeat(2, axis=0)
    maps[1, 0, 10:13, 10:13] = np.nan
    assert template.holes(maps) == pytest.approx([0, 9 / inside.sum()])
    assert (template.filled(maps) == 20).all()


def test_layers_are_known_by_name():
    arrays = {"GCL": MAP, "GCL+": MAP + 1, "GCL++": MAP + 2, "NFL (µm)": MAP + 3, "mask": MAP}
    reduced = {name: each.flat[0] for name, each in reduce_layers(Picture(arrays)).items()}
    assert reduced == {"size": 8, "gcl": 30, "gclp": 31, "gclpp": 32, "rnfl": 33}


@pytest.mark.parametrize(
    "arrays",
    [
        {},
        {"thickness": MAP},
        {"gcipl": MAP, "gclp": MAP},
        {"gcl": MAP, "ipl": MAP.T},
        {"gcl": MAP[:4]},
        {"gcl": MAP * 1000},
        {"": np.full((8, 8, 9), 30)},
        {"": np.full((45, 60, 9), 30)},
        {"": MAP[0]},
    ],
)
def test_a_file_that_could_be_misread_is_not_read(arrays):
    with pytest.raises(BadImage):
        reduce_layers(Picture(arrays))


def test_large_files_are_averaged_down_without_their_holes():
    large = np.full((128, 512), 30.0)
    large[0, 0], large[2:4, :8] = 9999, 0
    small = reduce_layers(Picture({"gcl": large}))["gcl"]
    assert small.shape == (64, 64) and np.argwhere(small != 30).tolist() == [[1, 0]] and np.isnan(small[1, 0])
    uneven = np.random.default_rng(0).random((45, 60))
    np.testing.assert_allclose(averaged_to(uneven[:, ::-1], 8, 8), averaged_to(uneven, 8, 8)[:, ::-1])
    assert averaged_to(uneven, 8, 8).mean() == pytest.approx(uneven.mean())


def test_an_image_reads_the_same_at_any_brightness_and_depth():
    image = np.random.default_rng(0).integers(256, size=(300, 300))
    grey, deep = (reduce_slo(Picture({"": each}))[""] for each in (image, np.dstack([image * 200 + 9] * 3)))
    np.testing.assert_allclose(grey, deep, atol=1e-5)
    with pytest.raises(BadImage, match="blank"):
        reduce_slo(Picture({"": image * 0 + 7}))


def test_regions_and_layers_are_chosen_where_the_groups_differ():
    label, eyes = np.arange(400) % 2, np.random.default_rng(0).normal(30, 1, (2, 400, 3, 8, 8))
    eyes[:, label == 1, 1, :4] -= 2
    eyes[:, label == 1, 2] += np.array([1, -1])[:, None, None, None]
    regions = regions_by_effect(eyes[0, :, :2], label)
    assert regions.channels.tolist() == [1] and (regions.scale[0, :4] > 0).all() and not regions.scale[0, 4:].any()
    assert best_mean_and_difference(means_and_differences(eyes), label).channels.tolist() == [1, 3 + 2]


@pytest.mark.parametrize(("method", "words"), [(None, r"pip install '.\[maps\]'"), ("paper", "For maps, choose")])
def test_a_method_that_cannot_run_says_why(eyes, method, words, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ConfigurationError, match=words):
        octdx.fit("ms", eyes[:4], method=method)


def test_a_tabular_method_reads_no_maps_and_a_network_only_what_it_needs(eyes):
    table = eyes.assign(gcipl_um=70 - 5 * eyes.label + eyes.age / 10, maps="lost.npz")[::2]
    batches, order, rejected = screened(table)
    assert (batches[0].images, len(order), rejected) == ({}, 22, {})
    batches, order, _ = screened(table.assign(maps=eyes.maps, gcipl_um=None, slo="lost.png"), "ortiz")
    assert (list(batches[0].images), len(order)) == (["maps"], 22)
