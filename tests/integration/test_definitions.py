"""`octdx definitions`. DuckDB runs them; docs/how-to/connect-a-bi-tool.md says how the other engines' were tried."""

import re
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octdx import ConfigurationError, OctdxError
from octdx.conditions import find_condition
from octdx.operations.definitions import definitions
from octdx.report.sql.views import sql_name
from octdx.schema.tables import STRATA
from octdx.storage import Location
from tests.cohorts import cohort
from tests.running import arrow_table, files_in, score, succeed, write

EARLIER = Path(__file__).parents[1] / "fixtures/format-1/output"
KEEP = ['Father\'s "job"; --', "民族", "select", "IOP"]
BANDS = ["Iop band", "iop band", "iop_band"]
STRATIFIERS = [
    "axial_length_top",
    *KEEP[:3],
    *({"column": "IOP", "edges": [edge], "name": name} for edge, name in enumerate(BANDS, 12)),
    {"cross": ["age_band", "sex"]},
]


@pytest.fixture(scope="module")
def scored(model, shared_cluster, tmp_path_factory):
    """A cohort with awkward names."""
    folder = tmp_path_factory.mktemp("definitions")
    scans = cohort(60, seed=2, form="sectors")
    scans = scans.assign(**{name: 10 + scans.index % (3 + at) for at, name in enumerate(KEEP)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DASK_SCHEDULER_ADDRESS", shared_cluster.scheduler_address)
        score(write(scans, folder / "scans.csv"), model, folder / "output", name="new", keep=KEEP, strata=STRATIFIERS)
    return folder / "output"


@pytest.fixture
def database():
    with duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}) as opened:
        yield opened


def copy_tables(source, output):
    for name in files_in(source / "tables"):
        Location.of(f"{output}/tables/{name}").write((source / "tables" / name).read_bytes())


def one(database, query):
    return database.sql(query).fetchall()[0]


def views(database, prefix):
    names = database.sql("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall()
    return [name for (name,) in names if name.startswith(prefix)]


def add_column(output, table, name, values, cohort="study"):
    rows = arrow_table(output, table, cohort)
    file = Location.of(f"{output}/tables/{table}/{cohort}.parquet")
    file.write_table(rows.append_column(name, pa.repeat(values, len(rows))))


@pytest.mark.parametrize("store", ["disk", pytest.param("s3", marks=pytest.mark.slow)])
def test_the_tables_hold_the_files_whatever_the_path(store, scored, database, tmp_path, bucket, s3):
    root = f"{tmp_path if store == 'disk' else bucket}/site=north/O'Neil 开滦 50% "
    copy_tables(scored, f"{root}[ab]*")
    copy_tables(EARLIER, f"{root}a")  # which the path matches as a glob
    database.register_filesystem(s3)
    database.execute(definitions(f"{root}[ab]*", "duckdb"))
    database.execute("SET TimeZone = 'UTC'")
    for folder in (scored / "tables").iterdir():
        expected, found = arrow_table(scored, folder.name, "new"), database.table(folder.name).to_arrow_table()
        assert sorted(found.column_names) == sorted(expected.column_names)
        assert found.select(expected.column_names).to_pylist() == expected.to_pylist()


@pytest.mark.slow
def test_the_command_prints_utf8_and_nothing_else(scored):
    options = ["--engine", "trino", "--schema", "eyes", "--location", "s3://bucket/results", "--omit", "IOP"]
    printed = succeed("definitions", scored, *options, PYTHONIOENCODING="ascii", COLUMNS="40").stdout
    assert printed == definitions(str(scored), "trino", "eyes", "s3://bucket/results", ["IOP"])
    assert '"民族"' in printed and '"IOP"' not in printed


def test_no_view_counts_a_result_twice(scored, database):
    database.execute(definitions(str(scored), "duckdb"))
    assert len(views(database, "strata_by_")) == len(STRATIFIERS)  # with `all`, without the nested one
    whole = one(database, "SELECT count(*), count_if(flagged) FROM glaucoma")
    labelled = one(database, "SELECT count(label) FROM glaucoma WHERE NOT in_training")
    assert min(*whole, *labelled) > 0
    for view in views(database, "strata_by_"):
        assert one(database, f"SELECT sum(n), sum(n_flagged) FROM {view}") == whole
        for prefix, variant in (("performance", "model"), ("raw_performance", "raw")):
            figures = f"SELECT sum(n_cases + n_controls), list(DISTINCT variant) FROM {view.replace('strata', prefix)}"
            assert one(database, figures) == (*labelled, [variant])
    for tenths in (1, 2, 3):
        expected = one(database, f"SELECT count(*) FROM glaucoma WHERE axial_length_decile > 10 - {tenths}")
        assert one(database, f"SELECT sum(n) FROM strata_in_axial_length_top{tenths}0") == expected
    for name in (*KEEP[:3], *BANDS, "age_band_by_sex"):
        assert one(database, f"SELECT list(DISTINCT stratifier) FROM strata_by_{sql_name(name)}") == ([name],)


def test_an_earlier_cohort_has_nulls_and_the_script_can_be_run_again(scored, database, output):
    for table in ("glaucoma", "strata"):  # without the referrals, and without a column
        rows = arrow_table(EARLIER, table)
        rows = rows.select([name for name in rows.column_names if name != "in_training"])
        Location.of(f"{output}/tables/{table}/study.parquet").write_table(rows)
    database.execute(definitions(str(output), "duckdb", schema="eyes"))
    assert not views(database, "referrals")
    assert one(database, "SELECT count(*), count(in_training) FROM eyes.glaucoma") == (47, 0)
    assert database.sql("SELECT in_training FROM eyes.glaucoma").types == ["BOOLEAN"]

    copy_tables(scored, output)
    counts = "SELECT count(*), count(in_training) FROM eyes.glaucoma"
    assert one(database, counts) == (167, 120)
    database.execute(definitions(str(output), "duckdb", schema="eyes"))
    assert one(database, counts) == (167, 120)
    assert one(database, 'SELECT count("民族") FROM eyes.glaucoma') == (120,)
    assert one(database, "SELECT sum(n) FROM eyes.strata_by_all") == (167,)
    assert views(database, "referrals") and views(database, "strata_by_age_band_by_sex")


def test_another_condition_may_use_the_nested_stratifiers_name(scored, database, output):
    copy_tables(scored, output)
    Location.of(output / "tables/ms/other.parquet").write_table(find_condition("ms").results_table().from_records([]))
    strata = STRATA.from_records([{"stratifier": "axial_length_top", "stratum": "yes", "n": 7}], cohort="other")
    Location.of(output / "tables/strata/other.parquet").write_table(strata)
    database.execute(definitions(str(output), "duckdb"))
    assert one(database, "SELECT count(*) FROM ms") == (0,)
    assert one(database, "SELECT sum(n) FROM strata_by_axial_length_top") == (7,)
    assert not views(database, "keratoconus") + views(database, "raw_performance_by_axial_length_top")


@given(st.sets(st.text("aA_ é-", min_size=1, max_size=4).flatmap(lambda end: st.sampled_from([end, "a" * 59 + end]))))
def test_stratifiers_never_share_a_view(names):
    assert len(set(map(sql_name, names))) == len(names)
    assert all(re.fullmatch("[a-z0-9_]{1,70}", sql_name(name)) for name in names)


def test_trino_and_athena_get_their_own_quoting(scored):
    trino = definitions(str(scored), "trino")
    assert '"Father\'s ""job""; --" VARCHAR' in trino and f"external_location = 'file://{scored}/tables/drift'" in trino
    athena = definitions(str(scored), "athena", "eyes", "s3a://bucket/night ly/", KEEP[:2])
    assert "`select` STRING" in athena and "LOCATION 's3://bucket/night ly/tables/drift/';\n" in athena
    for sql in (trino, athena):
        assert """WHERE "stratifier" = 'Father''s "job"; --';\n""" in sql
        assert all(each.split()[0] in ("CREATE", "DROP") for each in sql.split(";\n")[:-1])
    assert all(("`" in each) != each.lstrip().startswith("CREATE OR") for each in athena.split(";\n")[:-1])


@pytest.mark.parametrize(
    ("column", "value", "how", "message"),
    [
        ("ward", "", {"engine": "athena"}, "only s3://.*--location"),
        ("ward", "", {"engine": "athena", "location": "s3://bucket/it's"}, "path.*--location"),
        ("blood group", "", {"engine": "athena", "location": "s3://bucket"}, "'blood group'.*--omit"),
        ("a,b", "", {"engine": "trino"}, "'a,b'.*--omit"),
        ("a\rb", "", {}, "--omit"),
        ("ward", "", {"omit": ["wards"]}, "Did you mean 'ward'"),
        ("ward", "", {"engine": "duck"}, "Did you mean 'duckdb'"),
        ("ward", "", {"schema": "a.b"}, "schema's name"),
        ("in_training", "yes", {}, "clashes"),  # kept before octdx had a column of that name
        ("Site", "", {}, "clashes"),
        ("novelty", 1.5, {}, "Upgrade octdx"),
    ],
)
def test_what_an_engine_cannot_take_is_refused(column, value, how, message, output):
    copy_tables(EARLIER, output)
    add_column(output, "glaucoma", column, value)
    with pytest.raises(OctdxError, match=message):
        definitions(str(output), **{"engine": "duckdb", **how})


@pytest.mark.parametrize("folder", ["absent", "tables", "tables/strata"])
def test_a_folder_that_is_no_output_is_refused(folder):
    with pytest.raises(ConfigurationError, match="holds no tables"):
        definitions(str(EARLIER / folder), "duckdb")
