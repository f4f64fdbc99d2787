import pytest

from octdx.errors import ConfigurationError
from octdx.programme import load_programme
from octdx.storage import Location

COHORT = 'input = "../in/**/*.csv"\nexclude = ["/old"]\nmodel = "s3://models/m/"\n'
TEXT = f'output = "out"\nkeep = "ward"\n[cohorts.a]\n{COHORT}'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "programme.toml").write_text(text, "utf-8-sig")
        return load_programme(tmp_path / "programme.toml")

    return load


def test_relative_paths_start_at_the_file(load, tmp_path):
    programme = load(f'{TEXT}layout.decimal = ","')
    cohort = programme.cohorts["a"]
    assert (programme.output, programme.keep) == (f"{tmp_path}/out", ("ward",))
    assert (cohort.input, cohort.exclude) == ([f"{tmp_path.parent}/in/**/*.csv"], ["/old"])
    assert (cohort.model, cohort.layout.decimal) == ("s3://models/m", ",")


def test_relative_paths_stay_in_the_files_store(monkeypatch):
    monkeypatch.setattr(Location, "read", lambda _: TEXT.encode())
    programme = load_programme("s3://bucket/study/programme.toml")
    assert (programme.output, programme.cohorts["a"].input) == ("s3://bucket/study/out", ["s3://bucket/in/**/*.csv"])


def test_cohorts_are_chosen_by_name(load):
    programme = load(f'{TEXT}[cohorts."Kailuan 2"]\n{COHORT}')
    assert (programme.chosen(None), programme.chosen("a")) == (["a", "Kailuan 2"], ["a"])
    with pytest.raises(ConfigurationError, match="Did you mean 'Kailuan 2'"):
        programme.chosen("kailuan2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'outptu = "hunter2"\n{TEXT}', "Did you mean 'output'"),
        (f'{TEXT}stratta = "hunter2"', "cohorts.a: unknown key 'stratta'. Did you mean 'strata'"),
        (f'{TEXT}layout.min_quality = "hunter2"', "cohorts.a.layout.min_quality"),
        (f"{TEXT}layout = hunter2", "not TOML"),
        ('output = "out"', "cohorts: Field required"),
        (f"{TEXT}[cohorts.A]\n{COHORT}", "differ only in case"),
        (TEXT.replace('"ward"', '["ward", "Ward"]'), "differ only in case"),
        *((f'{TEXT}[cohorts."{name}"]\n{COHORT}', "also a file's") for name in ("../x", "_x", "", "x*")),
    ],
)
def test_a_wrong_programme_is_refused_without_quoting_values(load, text, message):
    with pytest.raises(ConfigurationError, match=message) as error:
        load(text)
    assert "hunter2" not in str(error.value)


def test_a_missing_programme_is_named(tmp_path):
    with pytest.raises(ConfigurationError, match="There is no file"):
        load_programme(tmp_path / "gone.toml")


def sources(load, of_cohort, *of_sources):
    own = (f'[cohorts.a.sources.s{at}]\ninput = "s{at}"\n{keys}\n' for at, keys in enumerate(of_sources))
    return load(f"{TEXT}{of_cohort}\n{''.join(own)}").cohorts["a"].all_sources("a")


def test_a_source_inherits_its_cohorts_model_and_layout_key_by_key(load, tmp_path):
    of_cohort = 'layout = { decimal = ",", columns = { age = "Alter", sex = "G" }, covariates.bio.input = "bio.csv" }'
    found = sources(load, of_cohort, 'layout.columns.sex = "Sexe"', 'model = "own"\nlayout.columns = {}')
    assert [each.model for each in found.values()] == ["s3://models/m", "s3://models/m", f"{tmp_path}/own"]
    assert (found["s0"].layout.columns, found["s1"].layout.columns) == ({"age": "Alter", "sex": "Sexe"}, {})
    assert (found["s1"].layout.decimal, found["s1"].layout.side_inputs) == (",", [f"{tmp_path}/bio.csv"])
    assert (found["s0"].input, found["s0"].exclude) == ([f"{tmp_path}/s0"], [])


def test_another_device_does_not_inherit_the_quality_scale(load):
    of_cohort = 'layout = { preset = "spectralis", min_quality = 20 }'
    found = sources(
        load, of_cohort, "", 'layout.preset = "cirrus"', 'layout.device = "Other"', 'layout.preset = "spectralis"'
    )
    assert [each.layout.min_quality for each in found.values()] == [20, 20, 6, None, 20]
    assert found["s2"].layout.preset is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{TEXT}sources.b = {{ input = "b", layout.ids_per_site = true }}', "only some sources have `ids_per_site`"),
        (f'{TEXT}sources.A.input = "b"', "Give the other another name"),
        (f'{TEXT}sources.b = {{ input = "b", layout.preset = "cirus" }}', "sources.b.layout.*Did you mean 'cirrus'"),
        (f'{TEXT}sources.b = "b"', "cohorts.a.sources.b"),
        ('output = "out"\ncohorts.a.sources.b.input = "b"', "sources.b.model: Field required"),
        ('output = "out"\ncohorts.a.model = "m"', "an `input`, or `sources`"),
        ('output = "out"\ncohorts.a.input = "in"', "a `model`"),
    ],
)
def test_wrong_sources_are_refused(load, text, message):
    with pytest.raises(ConfigurationError, match=message):
        load(text)
