"""The summary tables against DuckDB and scikit-learn, which know nothing but the row-level tables."""

import duckdb
import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.metrics import roc_auc_score

from octdx.pipeline.run import Options
from octdx.schema.tables import SHARED_TABLES
from tests.cohorts import cohort
from tests.running import published, score, write

STANDARD = pd.DataFrame({"Age group": ["50-64", "65+"] * 2, "Sex": [*"FFMM"], "Population": [30, 25, 28, 17]})
STRATA = [
    *("axial_length_band", "axial_length_decile", "axial_length_top", "age_band", "sex", "site", "exam_month"),
    *("ethnicity", "flagged"),
    {"column": "iop", "edges": [15, 21]},
    {"column": "iop", "percentiles": [25, 90]},
    {"cross": ["age_band", "sex"]},
]
EDGES = "(SELECT quantile_cont(axial_length_mm, [.1, .2, .3, .4, .5, .6, .7, .8, .9]::DOUBLE[]) FROM eyes)"
DECILE = "1 + len(list_filter(edges, lambda edge: edge < axial_length_mm - 1e-12))"
QUARTER = "(SELECT quantile_cont(try_cast(iop AS DOUBLE), {}::DOUBLE) FROM eyes)"
SQL = {
    "all": "'all'",
    "axial_length_band": """CASE WHEN axial_length_mm < 22 THEN 'under 22' WHEN axial_length_mm < 24 THEN '22 to 24'
        WHEN axial_length_mm < 26 THEN '24 to 26' WHEN axial_length_mm >= 26 THEN '26 or more' END""",
    "axial_length_decile": f"CASE WHEN axial_length_mm IS NOT NULL THEN ({DECILE})::TEXT END",
    "age_band": "(floor(age / 10)::INT * 10) || '-' || (floor(age / 10)::INT * 10 + 9)",
    "sex": "sex",
    "site": "site",
    "exam_month": "strftime(exam_date, '%Y-%m')",
    "ethnicity": "ethnicity",
    "flagged": "flagged::TEXT",
    "iop_band": """CASE WHEN iop = 'high' THEN 'not a number' WHEN iop::DOUBLE < 15 THEN 'under 15'
        WHEN iop::DOUBLE < 21 THEN '15 to 21' WHEN iop IS NOT NULL THEN '21 or more' END""",
    "iop_percentile": f"""CASE WHEN iop = 'high' THEN 'not a number' WHEN iop::DOUBLE <= {QUARTER.format(0.25)} THEN
        'p0 to p25' WHEN iop::DOUBLE <= {QUARTER.format(0.9)} THEN 'p25 to p90'
        WHEN iop IS NOT NULL THEN 'p90 to p100' END""",
    "age_band_by_sex": "coalesce(age_band, 'missing') || ' × ' || coalesce(sex, 'missing')",
}


def awkward(people=300):
    """With ties, gaps, second visits and unusable scans."""
    rng, eyes = np.random.default_rng(0), cohort(people, seed=5, form="sectors", prevalence_scale=6)
    later = eyes[: people // 2].assign(exam_date=pd.Timestamp("2026-12-31").date(), age=lambda rows: rows.age + 0.5)
    eyes = pd.concat([eyes[eyes.exam_date != later.exam_date[0]], later], ignore_index=True)
    eyes["axial_length_mm"] = eyes.axial_length_mm.round(0)
    eyes["iop"] = rng.choice(["12", "15", "18.5", "21", "30", "high", None], len(eyes))
    eyes["ethnicity"] = rng.choice(["Han", "O'Neill; --", "<b>", None], len(eyes))
    for step, name in enumerate(["axial_length_mm", "age", "sex", "site", "label"], start=7):
        eyes[name] = eyes[name].mask(pd.factorize(eyes.person_id)[0] % step == 1)
    return eyes.assign(quality=eyes.quality.mask(eyes.index % 23 == 5, 3))


@pytest.fixture(
    params=[awkward, lambda: awkward().assign(label=0), lambda: awkward()[:1]], ids=["awkward", "one class", "one row"]
)
def database(request, model, tmp_path, output):
    files = write(request.param(), tmp_path / "eyes.parquet"), write(STANDARD, tmp_path / "standard.csv")
    settings = {"strata": STRATA, "standard_population": str(files[1]), "keep": ["iop", "ethnicity"]}
    score(tmp_path / "*.*", model, output, options=Options(partition_rows=100), **settings)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    for view, table in (("eyes", "glaucoma"), ("referrals", "referrals")):
        database.read_parquet(f"{output}/tables/{table}/*.parquet").create_view(view)
    return database


def strata_in(database, table="eyes"):
    """Each stratum's rows."""
    for name, expression in SQL.items():
        if table == "eyes" or not name.startswith(("axial", "flagged")):
            yield name, f"(SELECT *, coalesce({expression}, 'missing') AS stratum FROM {table}, {EDGES} t(edges))"
    if table == "eyes":
        tops = "(VALUES ('top10', 10), ('top20', 9), ('top30', 8)) tops(stratum, least)"
        yield (
            "axial_length_top",
            f"(FROM eyes, {EDGES} t(edges), {tops} WHERE axial_length_mm > 0 AND {DECILE} >= least)",
        )


def test_strata_and_performance(database, output):
    strata, performance = (published(output, name).set_index("stratum") for name in ("strata", "performance"))
    assert set(strata.stratifier) - {"axial_length_top"} == set(SQL)
    for name, rows in strata_in(database):
        expected = database.sql(f"""
            SELECT stratum, count(*) AS n, count(DISTINCT person_id) AS n_people, count_if(flagged) AS n_flagged,
                avg(flagged::INT) AS flagged_rate, avg(score) AS mean_score, count_if(raw_flagged) AS n_raw_flagged,
                count(DISTINCT person_id) FILTER (flagged) AS n_people_flagged,
                n_people_flagged / n_people AS people_flagged_rate,
                count(*) FILTER (age >= 50 AND sex IS NOT NULL) AS n_standardised
            FROM {rows} GROUP BY 1 ORDER BY 1""").df().set_index("stratum")  # fmt: skip
        found = strata.query(f"stratifier == {name!r} and n > 0").sort_index()
        assert list(found.index) == list(expected.index), name
        np.testing.assert_allclose(found[expected.columns].astype(float), expected.astype(float), err_msg=name)
        assert_standardised(database, rows, found)
        for stratum, eyes in database.sql(f"FROM {rows} WHERE label IS NOT NULL").df().groupby("stratum"):
            for variant, column in (("model", "score"), ("raw", "raw_score")):
                row = performance.query(f"stratifier == {name!r} and variant == {variant!r}").loc[stratum]
                assert (row.n_cases, row.n_controls) == (eyes.label.sum(), (eyes.label == 0).sum())
                if eyes.label.nunique() == 2 and pd.isna(row.caveat):
                    assert row.auroc == pytest.approx(roc_auc_score(eyes.label, eyes[column]))
                else:
                    assert pd.isna(row.auroc)
    assert performance.caveat.isna().mean() > 0.9

    for name, rows in strata_in(database, "referrals"):
        expected = dict(
            database.sql(f"SELECT stratum, count(*) FROM {rows} WHERE status = 'ungradable' GROUP BY 1").fetchall()
        )
        assert strata.query(f"stratifier == {name!r} and n_ungradable > 0").n_ungradable.to_dict() == expected
    assert strata.query("stratifier != 'axial_length_top'").groupby("stratifier").n_ungradable.sum().nunique() == 1

    for name, column, shares in (
        ("axial_length_decile", "axial_length_mm", np.arange(11) / 10),
        ("iop_percentile", "iop", [0, 0.25, 0.9, 1]),
    ):
        (edges,) = database.execute(
            f"SELECT quantile_cont(try_cast({column} AS DOUBLE), ?::DOUBLE[]) FROM eyes", [list(shares)]
        ).fetchone()
        for row in strata.query(f"stratifier == {name!r}").dropna(subset="lower").itertuples():
            assert (row.lower, row.upper) == pytest.approx(edges[row.stratum_order - 1 : row.stratum_order + 1])


def assert_standardised(database, rows, found):
    people = f"""(SELECT stratum, bool_or(flagged) AS flagged, arg_max_null(age, exam_date) AS age,
        any_value(sex) AS sex FROM {rows} GROUP BY stratum, person_id)"""
    for name, source in (("standardised_rate", rows), ("people_standardised_rate", people)):
        expected = dict(database.sql(f"""
            SELECT stratum, sum(rate * Population) / 100 FROM (
                SELECT stratum, sex, if(age < 65, '50-64', '65+') AS "Age group", avg(flagged::INT) AS rate
                FROM {source} WHERE age >= 50 GROUP BY ALL
            ) JOIN STANDARD USING (sex, "Age group") GROUP BY 1 HAVING count(*) = 4""").fetchall())  # fmt: skip
        assert found[name].dropna().to_dict() == pytest.approx(expected)
        known = found.dropna(subset=name)
        assert (known[f"{name}_low"] <= known[name]).all() and (known[name] <= known[f"{name}_high"]).all()


def test_three_libraries_read_every_folder_alike(model, tmp_path, output):
    """One cohort is full, one has nothing but rejects, and one has empty columns."""
    eyes = awkward(60)
    sparse = eyes.drop_duplicates(["person_id", "eye"]).assign(exam_date=None, site=None, label=None, ethnicity=None)
    for name, frame in {"full": eyes, "rejected": eyes.assign(quality=1), "sparse": sparse}.items():
        score(write(frame, tmp_path / f"{name}.parquet"), model, output, name=name, keep=["ethnicity"])
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "TimeZone": "UTC"})
    folders = sorted((output / "tables").iterdir())
    assert {folder.name for folder in folders} == {"glaucoma", *(table.name for table in SHARED_TABLES)}
    for folder in folders:
        by_polars = polars.read_parquet(folder)
        by_duckdb = database.read_parquet(f"{folder}/*.parquet").pl()
        by_pandas = polars.from_pandas(pd.read_parquet(folder, dtype_backend="pyarrow"))
        instants = polars.col(polars.Datetime).dt.epoch("ms")  # DuckDB holds them in microseconds
        expected, *others = (
            each.with_columns(instants).sort(polars.all()) for each in (by_polars, by_duckdb, by_pandas)
        )
        assert expected.height == sum(len(pd.read_parquet(file)) for file in folder.iterdir())
        assert expected.height or folder.name in ("lost_scans", "progression")
        for other in others:
            assert other.schema == expected.schema and other.equals(expected), folder.name
