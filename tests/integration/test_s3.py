"""Input, model, programme and output on an S3 server."""

import pytest

from octdx import OctdxError
from octdx.pipeline.run import Options
from octdx.programme import load_programme
from octdx.storage import Location
from tests.running import assert_same_rows, files_in, published, run_all, score, write

PROGRAMME = b"""
output = "../results"

[cohorts.study]
input = ["../exports/**/*.csv", "../exports/large.parquet"]
exclude = ["../exports/trial"]
model = "model"
"""


def test_a_programme_on_s3_gives_the_tables_of_a_local_run(s3, bucket, scans, sector_model, model, tmp_path, output):
    sector_model.save(f"{bucket}/setup/model")
    Location.of(f"{bucket}/setup/programme.toml").write(PROGRAMME)
    write(scans[:30], f"{bucket}/exports/a.csv")
    write(scans[30:60], f"{bucket}/exports/2027/01/a.csv")
    write(scans[60:], f"{bucket}/exports/large.parquet", row_group_size=50)
    for unwanted in ("exports/trial/a.csv", "exports/other.parquet", "exports-old/a.csv"):
        write(scans, f"{bucket}/{unwanted}")
    programme, options = load_programme(f"{bucket}/setup/programme.toml"), Options(piece_bytes=100, partition_rows=70)

    ((_, first),) = run_all(programme, None, options)
    score(write(scans, tmp_path / "scans.csv"), model, output)
    for table in ("glaucoma", "rejects", "strata", "performance"):
        assert_same_rows(published(f"{bucket}/results", table), published(output, table))
    pieces = s3.find(f"{bucket}/results/work")
    assert first.facts["pieces_scored"] == len(pieces) == 5

    for piece in pieces:
        s3.pipe_file(piece, s3.cat_file(piece)[:-10])
    Location.of(f"{bucket}/setup/programme.toml").write(PROGRAMME + b'strata = ["sex"]')
    programme = load_programme(f"{bucket}/setup/programme.toml")
    ((_, second),) = run_all(programme, None, options)
    write(scans[:30].assign(label=None), f"{bucket}/exports/a.csv")
    ((_, third),) = run_all(programme, None, options)
    assert [run.facts["pieces_scored"] for run in (second, third)] == [5, 1]
    assert published(f"{bucket}/results", "glaucoma").label.isna().sum() == 30


def test_a_whole_bucket_can_be_the_input_and_the_output(bucket, scans, model):
    write(scans, f"{bucket}/scans.csv")
    assert [score(bucket, model, f"{bucket}/").facts["rows_read"] for _ in range(2)] == [200, 200]


@pytest.mark.parametrize(
    ("missing", "message"), [("input", "names no file"), ("model", "no model at"), ("output", "bucket exists")]
)
def test_a_missing_bucket_is_reported_and_not_created(missing, message, s3, scans, model, tmp_path, output):
    places = {"input": write(scans, tmp_path / "scans.csv"), "model": model, "output": output}
    with pytest.raises(OctdxError, match=message):
        score(**places | {missing: "s3://absent/folder"})
    assert not s3.exists("absent")


def test_a_table_is_copied_again_only_if_its_content_differs_whatever_its_etag(s3, bucket, scans, model):
    file, table = write(scans, f"{bucket}/scans.csv"), Location.of(f"{bucket}/out/tables/glaucoma/study.parquet")
    score(file, model, f"{bucket}/out")
    earlier = table.read()
    score(file, model, f"{bucket}/out", strata=["sex"])
    current, copied = table.read(), files_in(table.parent.url)

    # As under SSE-KMS, the ETag of a multipart upload is no digest of the content.
    where = dict(zip(("Bucket", "Key"), table.path.split("/", 1), strict=True))
    where["UploadId"] = s3.call_s3("create_multipart_upload", **where)["UploadId"]
    part = {"PartNumber": 1, "ETag": s3.call_s3("upload_part", **where, PartNumber=1, Body=current)["ETag"]}
    s3.call_s3("complete_multipart_upload", **where, MultipartUpload={"Parts": [part]})
    uploaded = files_in(table.parent.url)
    assert score(file, model, f"{bucket}/out", strata=["sex"]).unchanged
    assert files_in(table.parent.url) == uploaded != copied

    table.write(earlier)
    score(file, model, f"{bucket}/out", strata=["sex"])
    assert table.read() == current != earlier
