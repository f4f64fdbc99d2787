import json

import numpy as np
import pandas as pd
import pytest

import octdx
from tests.cohorts import cohort


@pytest.fixture
def folder(sector_model, tmp_path):
    sector_model.save(tmp_path / "model")
    return tmp_path / "model"


def edit(folder, change):
    stored = json.loads((folder / "model.json").read_text())
    change(stored)
    (folder / "model.json").write_text(json.dumps(stored))


def test_a_saved_model_scores_the_same(sector_model, folder):
    loaded, eyes = octdx.load_model(folder), cohort(20, form="sectors")
    assert loaded.model_id == sector_model.model_id
    pd.testing.assert_frame_equal(loaded.score(eyes).results, sector_model.score(eyes).results, check_exact=True)


def test_a_model_is_json_and_plain_numbers(sector_model, folder):
    with np.load(folder / f"{sector_model.model_id}.npz", allow_pickle=False) as arrays:
        assert {array.dtype.kind for array in arrays.values()} == {"f", "i"}
    assert json.loads((folder / "model.json").read_text())["format_version"] == 2


def test_a_model_is_never_overwritten(profile_model, sector_model, folder):
    with pytest.raises(octdx.ConfigurationError, match="already holds a model"):
        profile_model.save(folder)
    assert octdx.load_model(folder).model_id == sector_model.model_id


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: edit(folder, lambda stored: stored["settings"].update(threshold=1.0)),
        lambda folder: edit(folder, lambda stored: stored.pop("settings")),
        lambda folder: (folder / "model.json").write_text("{"),
        lambda folder: next(folder.glob("*.npz")).write_bytes(b"PK"),
        lambda folder: next(folder.glob("*.npz")).unlink(),
    ],
)
def test_a_changed_or_damaged_model_is_refused(folder, damage):
    damage(folder)
    with pytest.raises(octdx.ConfigurationError, match="changed or damaged"):
        octdx.load_model(folder)


def test_a_model_from_a_later_release_says_so(folder):
    edit(folder, lambda stored: stored.update(format_version=99))
    with pytest.raises(octdx.ConfigurationError, match="Upgrade"):
        octdx.load_model(folder)


def test_a_model_of_simulated_data_refuses_other_data():
    eyes = cohort(30, form="sectors")
    model = octdx.fit("glaucoma", eyes.assign(simulated=True))
    with pytest.raises(octdx.ConfigurationError, match="simulated"):
        model.score(eyes)
    with pytest.warns(UserWarning, match="1 not_simulated"):
        assert len(model.score(eyes.head(2).assign(simulated=[True, None])).results) == 1


def test_a_model_refuses_another_device():
    eyes = cohort(30, form="sectors")
    model = octdx.fit("glaucoma", eyes, layout={"device": "Spectralis"})
    assert len(model.score(eyes, layout={"device": "spectralis"}).results) == 60
    with pytest.raises(octdx.ConfigurationError, match="Spectralis, and the layout says Cirrus"):
        model.score(eyes, layout={"device": "Cirrus"})


def test_a_model_remembers_its_devices_quality_cut(tmp_path):
    eyes = cohort(30, form="sectors")
    octdx.fit("glaucoma", eyes.assign(quality=60), layout={"min_quality": 40}).save(tmp_path / "model")
    model, poor = octdx.load_model(tmp_path / "model"), eyes.head(2).assign(quality=[20, 41])
    with pytest.warns(UserWarning, match="1 low_quality"):
        model.score(poor)
    assert model.score(poor, layout={"min_quality": 15}).rejects.empty


def test_a_save_that_failed_at_the_card_can_be_tried_again(profile_model, sector_model, tmp_path):
    sector_model.save(folder := tmp_path / "model")
    (folder / "card.html").unlink()
    with pytest.raises(octdx.ConfigurationError, match="already holds a model"):
        profile_model.save(folder)
    sector_model.save(folder)
    assert sector_model.model_id in (folder / "card.html").read_text()
