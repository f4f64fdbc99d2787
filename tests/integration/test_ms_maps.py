"""The networks on simulated maps, from fitting to published tables."""

import functools
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import octdx
from octdx.errors import ConfigurationError
from octdx.pipeline.pieces import read_piece
from octdx.pipeline.run import Options
from octdx.storage import Location
from tests.ms_maps import (
    aurocs_of,
    best_whole_map_auroc,
    each_layer,
    map_cohort,
    require_networks,
    saved_again,
    shuffled,
)
from tests.programs import CHECKOUT
from tests.running import assert_same_rows, published, score, succeed, write

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Some rows were not used")]
every_method = pytest.mark.parametrize("method", ["lopez-dorado", "ortiz", "bimodal-resnet18"])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    require_networks()
    return map_cohort(tmp_path_factory.mktemp("study"), 60, seed=1)


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    """One visit each."""
    return map_cohort(tmp_path_factory.mktemp("others"), 80, seed=2)[::2].reset_index(drop=True)


@pytest.fixture(scope="module")
def fitted(study):
    return functools.cache(lambda method: octdx.fit("ms", study, method=method))


@pytest.mark.long
@every_method
def test_a_network_beats_the_whole_map_mean_where_the_loss_is_focal(method, fitted, study, others):
    assert aurocs_of(fitted(method))["result"] > best_whole_map_auroc(study)
    results = fitted(method).score(others).results
    assert len(results) == 80
    assert roc_auc_score(results.label, results.score) > best_whole_map_auroc(others)
    assert results.flagged[results.label == 0].sum() <= 6 < results.flagged[results.label == 1].sum()


@every_method
def test_on_shuffled_labels_only_person_wise_validation_stays_at_chance(method, study):
    aurocs = aurocs_of(octdx.fit("ms", shuffled(study, seed=0), method=method))
    assert [aurocs["result"], aurocs["person-wise"]] == pytest.approx([0.5, 0.5], abs=0.17)  # two SDs for 60 people
    assert aurocs["record-wise"] > aurocs["person-wise"] + 0.1


@pytest.mark.parametrize("method", ["lopez-dorado", "ortiz"])
def test_severe_loss_of_any_pattern_is_flagged(method, fitted, others, tmp_path):
    model, healthy = fitted(method), others[others.label == 0]
    assert set(model.score(healthy).results.notes.dropna()) <= {"diffuse_thinning"}
    above_the_fovea = np.hypot(*np.indices((24, 24)) - np.array([4, 11.5])[:, None, None]) < 3
    for share in (0.6, 0.3, np.where(above_the_fovea, 0.1, 1), np.where(above_the_fovea, 0, 1)):
        thin = each_layer(lambda each, share=share: each * share)
        eyes = saved_again(healthy[:12], tmp_path, lambda layers, thin=thin: thin(layers) | {"inl": layers["inl"]})
        results = model.score(eyes).results
        assert results.flagged.tolist() == [True] * 6 and set(results.notes) == {"severe_thinning"}
    assert "far thinner" in model.explain(eyes, eyes.person_id.iloc[0])


@every_method
def test_a_diffuse_loss_of_a_fifth_is_flagged(method, fitted, others, tmp_path):
    healthy, thin = others[others.label == 0], each_layer(lambda each: each * 0.8)
    inner = saved_again(healthy, tmp_path, lambda layers: thin(layers) | {"inl": layers["inl"]})
    assert fitted(method).score(inner).results.flagged.all()
    # With the spared layer as thin, only the level shows it, and the thickest retinas are still within the norm.
    assert fitted(method).score(saved_again(healthy, tmp_path, thin)).results.flagged.mean() > 0.6


@pytest.mark.filterwarnings("ignore:.*set aside")
def test_a_failed_scan_among_the_controls_is_set_aside(study, tmp_path):
    rows = study.index[study.label == 0][[0, 6]]
    spoiled = saved_again(study, tmp_path, lambda layers: layers | {"gcl": layers["gcl"] * 0.4}, rows)
    model = octdx.fit("ms", spoiled, method="ortiz")
    assert set(rows) <= set(model.set_aside.index) and "Set aside: " in model.card


def test_the_card_shows_the_three_protocols(fitted):
    model = fitted("lopez-dorado")
    assert all(words in model.card for words in ("record-wise", "eye-wise", "person-wise", "whole-map mean"))
    assert model.describe()["person-wise AUROC"].startswith(f"{aurocs_of(model)['result']:.3f}")


def test_ortiz_has_the_papers_shape_and_a_fold_knows_nothing_of_its_own_people(fitted, study, tmp_path):
    arrays = fitted("ortiz").bundle.scorer.arrays
    shapes = [each.shape for name, each in arrays.items() if name.startswith("weights.both_eyes.0.") and each.ndim > 1]
    assert shapes == [(16, 2, 3, 3), (32, 16, 3, 3), (1, 4 * 4 * 32)]

    changed = saved_again(study, tmp_path, each_layer(lambda each: each * 0.8), range(4))  # the first person
    again = octdx.fit("ms", changed, method="ortiz").bundle.scorer.arrays
    same = [
        all(np.array_equal(each, again[name]) for name, each in arrays.items() if f"{eyes}.{fold}." in name)
        for eyes in ("both_eyes", "one_eye")
        for fold in range(5)
    ]
    assert sum(same[:5]) == sum(same[5:]) == 1


def test_the_same_scans_in_any_order_give_the_same_model(fitted, study):
    assert octdx.fit("ms", study.sample(frac=1, random_state=0), method="ortiz").model_id == fitted("ortiz").model_id


@every_method
def test_workers_give_the_results_of_one_frame_from_narrow_rows(method, fitted, others, tmp_path, output):
    fitted(method).save(tmp_path / "model")
    eyes = saved_again(others[:12], tmp_path, each_layer(lambda each: np.where(np.eye(24), np.nan, each)), [5])
    eyes.loc[0, "maps"] = str(tmp_path / "lost.npz")
    files = [write(eyes[rows], tmp_path / name) for name, rows in (("a.csv", slice(3)), ("b.parquet", slice(3, None)))]

    score(files, tmp_path / "model", output, options=Options(piece_bytes=1, partition_rows=6))

    results, expected = published(output, "ms").sort_values("person_id"), fitted(method).score(eyes).results
    own = ["person_id", "score", "eyes", "notes"]
    assert_same_rows(results[own], expected[own])
    np.testing.assert_allclose(results.score, expected.score, atol=1e-9, rtol=0)
    assert results.eyes.tolist() == ["OS", *["both"] * 5]
    assert results.notes.fillna("").tolist() == ["one_eye", "", "map_holes", "", "", ""]
    assert published(output, "rejects").reason.tolist() == ["missing_image"]
    pieces = [read_piece(Location.of(file))[1] for file in (output / "work/study").glob("*.arrows")]
    lists = {getattr(field.type, "list_size", 0) for piece in pieces for field in piece.schema}
    assert len(pieces) == 2 and max(lists) <= (3 * 64 if method == "ortiz" else 0)


@pytest.mark.parametrize("method", ["lopez-dorado", "ortiz"])
def test_eyes_can_change_places_and_one_is_enough(method, fitted, others, tmp_path):
    model, eyes = fitted(method), others[:8]
    swapped = saved_again(eyes, tmp_path, each_layer(np.fliplr)).assign(eye=eyes.eye.map({"OD": "OS", "OS": "OD"}))
    np.testing.assert_allclose(model.score(swapped).results.score, model.score(eyes).results.score, atol=1e-9)
    lone = model.score(others[others.eye == "OS"]).results
    assert lone.flagged[lone.label == 0].sum() <= 6 < lone.flagged[lone.label == 1].sum()


def test_training_scans_are_known_and_a_result_is_explained(fitted, study, others):
    model = fitted("ortiz")
    results = model.score(pd.concat([study[:4], others[:2]], ignore_index=True)).results
    assert results.in_training.tolist() == [True, True, False]
    assert "gcl_map_mean_um" in model.explain(others, others.person_id[0])
    assert model.score(others[:2].assign(quality=1)).results.empty


def test_a_study_of_single_eyes_gives_a_model_for_one_eye_or_two(study, others):
    model = octdx.fit("ms", study[study.eye == "OD"][:64])
    assert model.bundle.method == "lopez-dorado"  # the default, where there are only maps
    assert list(model.bundle.scorer.settings["detectors"]) == ["one_eye"]
    results = model.score(others[:3]).results
    assert results.score.notna().all() and results.flagged.isna().all()  # under 19 controls, scanned twice


def test_weights_are_stored_as_safetensors_and_covered_by_the_id(fitted, tmp_path):
    (model := fitted("lopez-dorado")).save(tmp_path)
    assert {file.suffix for file in tmp_path.iterdir()} == {".json", ".html", ".npz", ".safetensors"}
    assert octdx.load_model(tmp_path).model_id == model.model_id
    whole = (file := tmp_path / f"{model.model_id}.safetensors").read_bytes()
    for damage in (
        lambda: file.write_bytes(whole[:-2] + b"\x01\x01"),
        lambda: file.write_bytes(whole[:99]),
        file.unlink,
    ):
        damage()
        with pytest.raises(ConfigurationError, match="changed or damaged"):
            octdx.load_model(tmp_path)


def test_the_backbone_takes_weights_from_the_file_named(fitted, study, tmp_path, monkeypatch):
    from safetensors.numpy import save_file

    from octdx.conditions.ms.maps.backbone import starting_weights

    assert "random weights" in fitted("bimodal-resnet18").describe()["network"]
    given = {name: np.asarray(each + 1) for name, each in starting_weights("resnet18").items()}
    save_file(given | {"fc.bias": np.zeros(1000)}, file := tmp_path / "model.safetensors")
    monkeypatch.setenv("OCTDX_BACKBONE_WEIGHTS", str(file))
    np.testing.assert_equal(starting_weights("resnet18"), given)
    with pytest.raises(ConfigurationError, match="not those of timm's resnet101"):
        octdx.fit("ms", study, method="bimodal")
    shutil.copy(study.maps[0], file)
    with pytest.raises(ConfigurationError, match="must name a local"):
        starting_weights("resnet18")


def test_the_bimodal_network_needs_the_image(fitted, study, others):
    with pytest.raises(ConfigurationError, match="IR-SLO"):
        octdx.fit("ms", study.drop(columns="slo"), method="bimodal-resnet18")
    model, eyes = fitted("bimodal-resnet18"), others[:4]
    scored = model.score(eyes.assign(slo=[None, eyes.slo[1], *others.slo[4:6]]))
    assert scored.rejects.reason.tolist() == ["bad_image"]
    assert scored.results.score.iloc[1] != pytest.approx(model.score(eyes).results.score.iloc[1])


def test_a_tabular_method_loads_no_network_library():
    code = (
        "import sys, octdx; from tests.cohorts import simulated; eyes = simulated('ms', 24);"
        "octdx.fit('ms', eyes, method='kenney').score(eyes);"
        "print({'torch', 'timm', 'skorch', 'safetensors'} & set(sys.modules))"
    )
    assert succeed("-c", code, program=sys.executable, cwd=CHECKOUT).stdout.strip() == "set()"
