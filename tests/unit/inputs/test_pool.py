import pyarrow as pa
import pytest

from octdx.errors import OctdxError
from octdx.inputs.pool import Pool
from octdx.storage import Location
from tests.running import write
from tests.unit.inputs.reading import frame, reader_of


def batches_of(files, pool=None):
    reader = reader_of()
    batches = [scans for file in files for scans in reader.read_file(Location.of(file), pool=pool)]
    return [*batches, *(pool.scans() if pool else ())]


def rows_of(batches):
    rows = []
    for scans in batches:
        rows += scans.table.append_column("detail", scans.rejections.columns()["detail"]).to_pylist()
    return sorted(rows, key=lambda row: (row["source_file"], row["source_row"]))


def test_small_files_read_together_as_they_do_alone(tmp_path):
    texts = [
        "person_id,eye,age\na,OD,50.5\nb,OS,x\n",
        "person_id,eye,age\nc,OD\nd,OS,60.5\n",
        "person_id,eye,quality\ne,OD,20\n",
        "person_id,eye,age\nf,OD,70.5\ng,OS,7",
        "person_id,eye,age\nh,OS,40.5\n",
    ]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.csv").write_text(text)
    write(frame(age=[30.5]), tmp_path / "numbers.parquet")
    files = sorted(tmp_path.iterdir())
    together = batches_of(files, Pool())
    assert sorted(map(len, together)) == [1, 1, 2, 5]
    assert rows_of(together) == rows_of(batches_of(files))
    assert sum(bool(row["detail"]) for row in rows_of(together)) == 3


def test_a_failure_names_a_file_that_has_it(tmp_path):
    times = pa.array([1], pa.time32("s")).to_pandas()
    files = [write(frame(age=age), tmp_path / f"{name}.parquet") for name, age in (("a", [50]), ("b", times))]
    with pytest.raises(OctdxError, match="age is stored as a type") as error:
        batches_of(files, Pool())
    assert error.value.file == str(files[1])
