"""The main job on real eyes: fit with the command, score to S3, and query with DuckDB."""

import duckdb
import pandas as pd
import pytest

from tests.running import published, succeed, write

pytestmark = pytest.mark.usefixtures("workers")


def test_real_eyes_are_scored_to_s3_and_queried(public_data, s3, bucket, tmp_path):
    eyes = pd.read_csv(public_data / "spectralis_sectors/eyes.csv", dtype={"person_id": str})
    is_training = eyes.person_id.isin(eyes.person_id.drop_duplicates().sample(frac=0.5, random_state=0))
    training, rest = write(eyes[is_training], tmp_path / "training.csv"), eyes[~is_training]
    model = f"{bucket}/model"
    succeed("fit", "glaucoma", training, "--model", model, "--method", "paper")
    succeed("score", write(rest, f"{bucket}/rest.csv"), "--model", model, "--output", f"{bucket}/results")

    database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    database.register_filesystem(s3)
    for table in ("glaucoma", "rejects", "strata", "performance"):
        database.read_parquet(f"{bucket}/results/tables/{table}/*.parquet").create_view(table)

    def ask(query):
        return database.sql(query).fetchall()

    ((used, rejected),) = ask("SELECT count(*), (SELECT count(*) FROM rejects) FROM glaucoma")
    assert used + rejected == len(rest) and used > 0.98 * len(rest)
    assert {person for (person,) in ask("SELECT person_id FROM glaucoma")} <= set(rest.person_id)
    assert ask("SELECT age_band, count(*), sum(flagged::INT) FROM glaucoma GROUP BY 1 ORDER BY 1") == ask(
        "SELECT stratum, n, n_flagged FROM strata WHERE stratifier = 'age_band' ORDER BY 1"
    )
    ((auroc, specificity),) = ask(
        "SELECT auroc, specificity FROM performance WHERE stratifier = 'all' AND variant = 'model'"
    )
    ((won_pairs,),) = ask(
        "SELECT avg((sign(a.score - b.score) + 1) / 2) FROM glaucoma a, glaucoma b WHERE a.label = 1 AND b.label = 0"
    )
    assert auroc == pytest.approx(won_pairs) and auroc > 0.7
    assert specificity > 0.9


def test_a_sector_model_scores_the_good_real_profile_and_rejects_the_failed_one(public_data, tmp_path):
    # The profiles come with no covariate but age.
    (layout := tmp_path / "layout.toml").write_text('ignore = ["sex", "disc_fovea_angle_deg", "disc_area_mm2"]')
    model, output = tmp_path / "model", tmp_path / "output"
    succeed("fit", "glaucoma", public_data / "spectralis_sectors/eyes.csv", "--model", model, "--layout", layout)
    succeed("score", public_data / "spectralis_circle/profiles.csv", "--model", model, "--output", output)

    results, rejects = (published(output, table, "glaucoma") for table in ("glaucoma", "rejects"))
    assert results.person_id.tolist() == ["good"]
    assert results.rnfl_g_um.item() == pytest.approx(110.9, abs=0.1)
    assert not results.flagged.item()
    assert rejects[["person_id", "reason"]].to_numpy().tolist() == [["failed_segmentation", "failed_segmentation"]]
