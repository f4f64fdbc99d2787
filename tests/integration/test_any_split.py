"""Every scan is accounted for, and the tables do not depend on how the input is cut up."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from octdx.inputs.formats import lines
from octdx.pipeline.run import Options, run_cohort
from octdx.pipeline.workers import Workers
from octdx.programme import Programme
from tests.cohorts import cohort
from tests.running import assert_same_rows, published, score, write
from tests.servers import dask_cluster

pytestmark = pytest.mark.slow

TABLES = ("glaucoma", "rejects", "strata", "performance")


def messy_cohort(random, form):
    """Each row has its number in `row`."""
    clean = cohort(40, seed=int(random.integers(1000)), form=form)
    thickness = [name for name in clean if name.startswith("rnfl_")]
    clean["exam_date"] = clean.exam_date.mask(clean.person_id.isin(clean.person_id.sample(8, random_state=random)))

    def rescans(count, **changes):
        again = clean.sample(count, random_state=random)
        scaled = again[thickness].mul(random.uniform(0.8, 1.1, count), axis=0).astype(clean[thickness].dtypes)
        return pd.concat([again.drop(columns=thickness), scaled], axis=1).assign(**changes)

    parts = [
        clean,
        clean.sample(5, random_state=random),  # exported twice
        rescans(20),  # of the same quality
        rescans(10, quality=lambda rows: rows.quality + random.choice([-1, 1], len(rows))),
        rescans(3, quality=np.nan),
        rescans(3, quality=5.0),
        rescans(10, exam_date=lambda rows: rows.exam_date.map(lambda day: day + timedelta(200), na_action="ignore")),
        rescans(4, exam_date=None),
        rescans(2, sex=lambda rows: rows.sex.map({"F": "M", "M": "F"})),
        rescans(2, age=lambda rows: rows.age + 7),
        rescans(3, axial_length_mm=np.nan, label=None),
        rescans(1, person_id=None),
        rescans(1, eye="both"),
        rescans(2, age="sixty"),
        rescans(2, axial_length_mm=240.0),
        rescans(1, **{thickness[1]: "see notes"}),
    ]
    frame = pd.concat([part.astype(object) for part in parts], ignore_index=True)
    return pd.concat([frame, frame.index.to_series(name="row").astype(str)], axis=1)


def as_exported(rows):
    """A column is text in the files that hold one of its bad cells, and typed in the others."""
    rows = rows.infer_objects()
    mixed = [name for name in rows if rows[name].dtype == object and rows[name].dropna().map(type).nunique() > 1]
    return rows.assign(**{name: rows[name].map(str, na_action="ignore") for name in mixed})


def write_split(frame, folder, random):
    """Returns, for each file, the `row` of its records."""
    cuts = np.sort(random.integers(0, len(frame), random.integers(1, 8)))
    files = {}
    for number, rows in enumerate(np.split(random.permutation(len(frame)), cuts)):
        file = folder / f"{number}.{random.choice(['csv', 'parquet'])}"
        write(as_exported(frame.iloc[rows]), file, row_group_size=int(random.integers(5, 60)))
        files[str(file)] = rows
    return files


def assert_same_tables(output, expected):
    for table in TABLES:
        # Of two copies of one scan, either may be the one that is used.
        actual, wanted = (published(each, table).drop(columns="row", errors="ignore") for each in (output, expected))
        assert_same_rows(actual, wanted)


def assert_accounted_for(frame, files, output):
    results, rejects = published(output, "glaucoma"), published(output, "rejects")
    used, rejected = (
        frame.iloc[[files[file][row - 1] for file, row in zip(table.source_file, table.source_row, strict=True)]]
        for table in (results, rejects)
    )
    assert sorted([*used.index, *rejected.index]) == list(frame.index)
    assert results.row.tolist() == used.row.tolist()
    assert results.person_id.tolist() == used.person_id.tolist()
    counts = published(output, "runs").loc[0, ["rows_read", "rows_used", "rows_rejected"]]
    assert counts.tolist() == [len(frame), len(results), len(rejects)]

    exam = ["person_id", "eye", "exam_date"]
    assert not results.duplicated(exam).any()
    beaten = rejected[(rejects.reason == "superseded").to_numpy()]
    rivals = beaten.fillna({"exam_date": "none"}).merge(used.fillna({"exam_date": "none"}), on=exam)
    assert len(rivals) == len(beaten) > 0
    assert (rivals.quality_x.astype(float).fillna(0) <= rivals.quality_y.astype(float).fillna(0)).all()
    assert {"identity_conflict", "low_quality", "unreadable_value", "implausible_value"} <= set(rejects.reason)


@pytest.mark.parametrize(("seed", "form"), [*((seed, "sectors") for seed in range(8)), (8, "profile")])
def test_any_split_gives_the_same_tables(seed, form, sector_model, profile_model, tmp_path):
    random = np.random.default_rng(seed)
    (profile_model if form == "profile" else sector_model).save(model := tmp_path / "model")
    frame = messy_cohort(random, form)
    score(write(as_exported(frame), tmp_path / "whole.parquet"), model, tmp_path / "whole", keep=["row"])

    files = write_split(frame, tmp_path / "input", random)
    options = Options(piece_bytes=int(2 ** random.uniform(9, 19)), partition_rows=int(2 ** random.uniform(2, 8)))
    score(tmp_path / "input", model, tmp_path / "split", keep=["row"], options=options)

    assert_accounted_for(frame, files, tmp_path / "split")
    assert_same_tables(tmp_path / "split", tmp_path / "whole")


def test_a_large_csv_file_is_cut_into_pieces_that_give_its_tables(model, tmp_path, monkeypatch):
    frame = messy_cohort(np.random.default_rng(0), "sectors").assign(remark="two\nlines")
    file = write(as_exported(frame), tmp_path / "all.csv")
    score(file, model, tmp_path / "whole", keep=["row"])

    monkeypatch.setattr(lines, "BLOCK_BYTES", 1000)  # which only this process sees, so it does the work
    cohorts = {"study": {"input": str(file), "model": str(model)}}
    programme = Programme(output=str(tmp_path / "cut"), keep=["row"], cohorts=cohorts)
    assert run_cohort(programme, "study", Workers(), Options(piece_bytes=200)).summary.facts["pieces_scored"] > 4
    assert_accounted_for(frame, {str(file): np.arange(len(frame))}, tmp_path / "cut")
    for table in TABLES:
        cut, whole = (published(tmp_path / each, table).drop(columns="cohort") for each in ("cut", "whole"))
        assert_same_rows(cut, whole)


def test_one_worker_gives_the_tables_of_two(model, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    write_split(messy_cohort(random, "sectors"), tmp_path / "input", random)
    options = Options(piece_bytes=1000, partition_rows=30)
    score(tmp_path / "input", model, tmp_path / "two", options=options)
    with dask_cluster(workers=1) as cluster:
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", cluster.scheduler_address)
        score(tmp_path / "input", model, tmp_path / "one", options=options)
    assert_same_tables(tmp_path / "one", tmp_path / "two")
