"""A simulated cohort, saved in each ordinary way, gives the same tables or a message that names the cause."""

import csv
import gzip
from functools import partial

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

from octdx.errors import OctdxError
from octdx.inputs.file_checks import check_files, count_rows
from octdx.inputs.layout import Layout
from octdx.scoring.deciding import decide_people
from octdx.scoring.measuring import measure_scans, reader_for
from octdx.storage import Location
from tests.cohorts import cohort

SCANS = cohort(20, seed=4, form="sectors").round(2)
SCANS = SCANS.assign(person_id=[f"{row // 2:03d}" for row in range(40)], site="Köln")
SCANS = SCANS.astype(dict.fromkeys(SCANS.select_dtypes("float32"), str)).astype(
    dict.fromkeys(SCANS.select_dtypes("float32"), float)
)
SCANS.loc[3, "axial_length_mm"] = None
THICKNESS = list(SCANS.filter(like="rnfl_"))


def text(rows=SCANS, **how):
    return rows.to_csv(index=False, **how)


def dated(pattern):
    return text(SCANS.assign(exam_date=pd.to_datetime(SCANS["exam_date"]).dt.strftime(pattern)))


def wide():
    shared = ["person_id", "exam_date", "age", "sex", "site"]
    eyes = SCANS.pivot(index=shared, columns="eye")
    return text(eyes.set_axis(["_".join(names) for names in eyes.columns], axis=1).reset_index())


SAME = {
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "byte-order mark": "\ufeff" + text(),
    "CRLF": text(lineterminator="\r\n"),
    "CR": text(lineterminator="\r"),
    "upper case": text(SCANS.rename(columns=str.upper).assign(EYE=SCANS["eye"].str.lower())),
    "padding": text().replace(",", " , "),
    "blank rows": text().replace("\n", "\n\n,,\n"),
    "title": "Cohort export, 2026\n\n" + text(),
    "NA": text(na_rep="NA"),
    "n/a": text(na_rep="n/a"),
    "reordered": text(SCANS.iloc[::-1, ::-1]),
    "extra columns": SCANS.assign(remark="x").to_csv(),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "line breaks": text(SCANS.assign(remark='seen "twice",\nagain')),
    "no last line break": text(SCANS.assign(remark="x")).rstrip(),
    "month names": dated("%d %b %Y"),
    "timestamps": dated("%Y/%m/%d 14:30"),
    "both eyes in a row": wide(),
}
WITH_LAYOUT = {
    "decimal commas": (text(sep=";", decimal=",").encode(), {"decimal": ","}),
    "cp1252": (text().encode("cp1252"), {"encoding": "cp1252"}),
    "UTF-16": (text().encode("utf-16-le"), {"encoding": "utf-16-le"}),
    "day first": (dated("%d/%m/%Y").encode(), {"date_format": "%d/%m/%Y"}),
    "month first": (dated("%m/%d/%y").encode(), {"date_format": "%m/%d/%y"}),
    "eye codes": (text(SCANS.assign(eye=[2, 1] * 20)).encode(), {"codes": {"eye": {2: "OD", 1: "OS"}}}),
    "mm": (text(SCANS.assign(**SCANS[THICKNESS] / 1000)).encode(), {"units": {"rnfl_*": "mm"}}),
    "other names": (
        text(SCANS.rename(columns={"axial_length_mm": "Länge"})).encode(),
        {"columns": {"axial_length_mm": "Länge"}},
    ),
}
WRITERS = {
    "csv.gz": lambda file: file.write_bytes(gzip.compress(text().encode())),
    "parquet": SCANS.to_parquet,
    "xlsx": partial(SCANS.to_excel, index=False),
    "sav": partial(pyreadstat.write_sav, SCANS),
    "dta": partial(pyreadstat.write_dta, SCANS),
}


@pytest.fixture
def assert_same_tables(sector_model, tmp_path):
    def tables(file, layout=None):
        bundle = sector_model.bundle
        batches = reader_for(bundle, Layout.of(layout)).read_file(Location.of(file))
        rows = pa.concat_tables(measure_scans(bundle, scans) for scans in batches)
        check_files(count_rows(rows), bundle.condition)
        results, rejects, *_ = decide_people(bundle, rows)
        unlike = ["source_file", "source_row", "scan:hash"]
        return results.drop_columns(unlike).to_pandas(), rejects.num_rows

    def assert_same_tables(file, layout=None):
        (clean := tmp_path / "clean.csv").write_bytes(text().encode())
        (results, rejected), (expected, _) = tables(file, layout), tables(clean)
        assert (len(results), rejected, results["person_id"][0]) == (40, 0, "000")
        pd.testing.assert_frame_equal(results, expected, check_exact=True)

    return assert_same_tables


@pytest.mark.parametrize("form", SAME)
def test_ordinary_text_needs_no_layout(assert_same_tables, tmp_path, form):
    (tmp_path / "a.csv").write_bytes(SAME[form].encode())
    assert_same_tables(tmp_path / "a.csv")


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats_need_no_layout(assert_same_tables, tmp_path, suffix):
    WRITERS[suffix](tmp_path / f"a.{suffix}")
    assert_same_tables(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("form", WITH_LAYOUT)
def test_an_ambiguous_form_names_the_setting_that_reads_it(assert_same_tables, tmp_path, form):
    data, layout = WITH_LAYOUT[form]
    (tmp_path / "a.csv").write_bytes(data)
    with pytest.raises(OctdxError, match=f"{next(iter(layout))} = "):
        assert_same_tables(tmp_path / "a.csv")
    assert_same_tables(tmp_path / "a.csv", layout)
