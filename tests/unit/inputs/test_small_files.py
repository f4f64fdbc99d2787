import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from octdx.errors import OctdxError
from octdx.inputs.small_files import SmallFiles
from octdx.storage import Location
from tests.running import write
from tests.unit.inputs.reading import frame, reader_of


def batches_of(files, small_files=None):
    reader = reader_of()
    batches = [scans for file in files for scans in reader.read_file(Location.of(file), small_files=small_files)]
    return [*batches, *(small_files.scans() if small_files else ())]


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
    together = batches_of(files, SmallFiles())
    assert sorted(map(len, together)) == [1, 1, 2, 2, 3]  # the file with text for an age is typed apart
    assert rows_of(together) == rows_of(batches_of(files))
    assert sum(bool(row["detail"]) for row in rows_of(together)) == 3


@pytest.mark.parametrize(
    ("column", "kind", "message"),
    [
        ("site", pa.string(), "site is stored as"),
        ("site", pa.binary(), "site is stored as"),
        ("sex", pa.string(), "encoding"),
    ],
)
def test_one_file_s_failure_names_that_file(column, kind, message, tmp_path):
    files = [tmp_path / f"{number}.parquet" for number in range(3)]
    for file, cell in zip(files, (b"F", b"F\xe9minin", b"F"), strict=True):
        pq.write_table(pa.table(frame(1)).append_column(column, pa.array([cell]).view(kind)), file)
    with pytest.raises(OctdxError, match=message) as error:
        batches_of(files, SmallFiles())
    assert error.value.file == str(files[1])
