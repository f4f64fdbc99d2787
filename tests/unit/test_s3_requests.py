"""Which requests go to S3, and what becomes of its errors."""

import os
import ssl
from functools import partial

import pandas as pd
import pytest
import s3fs
from werkzeug.serving import make_ssl_devcert

from octdx import OctdxError
from octdx.errors import StoreError
from octdx.inputs.layout import Layout
from octdx.inputs.people import read_people
from octdx.storage import SMALL_FILE_BYTES, Location, explaining_store_errors, list_all, list_files, s3
from tests.proxy import FlakyStore
from tests.running import write


@pytest.fixture
def proxy(s3, monkeypatch):
    """Gives a function that puts a proxy between this process and the S3 server."""
    started = []

    def start(tls=None):
        started.append(FlakyStore(os.environ["AWS_ENDPOINT_URL"], tls))
        monkeypatch.setenv("AWS_ENDPOINT_URL", started[0].url)
        s3fs.S3FileSystem.clear_instance_cache()
        return started[0]

    yield start
    started[0].stop()
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def store(proxy):
    return proxy()


@pytest.fixture
def root(bucket):
    return Location.of(bucket)


def methods(store, work):
    store.log.clear()
    work()
    return [request.method for request in store.log]


def test_each_small_job_takes_one_request(store, root):
    file = root / "in/a.csv"
    assert methods(store, lambda: file.write(b"12345")) == ["PUT"]
    assert "Expect" not in store.log[0].headers
    (listed,) = list_files(file)
    for work, method in [
        (file.read, "GET"),
        (lambda: file.read(-2), "GET"),
        (lambda: listed.fetch().open().read(), "GET"),
        ((root / "absent").read_if_there, "GET"),
        (lambda: list_files(root / "in"), "GET"),
        (lambda: list_files(file), "HEAD"),
        (lambda: list_all(root / "absent"), "GET"),
        (lambda: (root / "copy").copy_from(file, size=5), "PUT"),
        (file.remove, "DELETE"),
    ]:
        assert methods(store, work) == [method]
    assert (root / "copy").read() == b"12345"
    assert methods(store, lambda: (root / "copy").swap(b"12345", b"6")) == ["GET", "PUT"]


@pytest.mark.parametrize("name", ["people.csv", "people.parquet"])
def test_a_small_table_is_read_in_one_request(name, store, root):
    write(pd.DataFrame({"person_id": ["a", "b"]}), (root / name).url)
    store.log.clear()
    assert read_people(root / name, Layout()).to_pylist() == ["a", "b"]
    assert store.requests == 1


@pytest.mark.parametrize("size", [0, SMALL_FILE_BYTES, SMALL_FILE_BYTES + 1])
def test_an_opened_file_is_whole(size, store, root):
    (root / "a").write(content := os.urandom(size))
    assert (root / "a").open().read() == content


@pytest.mark.parametrize("subfolders", [0, 3, 70])
def test_a_listing_of_several_pages_is_whole(subfolders, store, root):
    names = ["top.csv", *(f"{number % subfolders if subfolders else 'x'}/{number}.csv" for number in range(70))]
    names = [name.replace("x/", "x") for name in names]
    root.fs.pipe({f"{root.path}/{name}": b"1" for name in names})
    s3.filesystem().s3.meta.events.register(
        "provide-client-params.s3.ListObjectsV2", lambda params, **_: params.update(MaxKeys=20)
    )
    assert [file.location for file in list_files(root)] == sorted(root / name for name in names)


def test_an_answer_that_breaks_off_is_fetched_again(store, root):
    (root / "a").write(b"12345678")
    store.cuts_short = iter([True, True, False]).__next__
    assert (root / "a").read() == b"12345678"
    store.cuts_short = lambda: True
    with pytest.raises(StoreError, match="cannot be reached"), explaining_store_errors():
        (root / "a").read()


def is_conditional(request):
    return bool({"If-Match", "If-None-Match"} & request.headers.keys())


def unconditional_writes(store):
    return [request for request in store.log if request.method == "PUT" and not is_conditional(request)]


@pytest.mark.parametrize("old", [None, b"old"])
def test_a_swap_that_meets_a_conflict_is_tried_again_with_its_condition(old, store, root):
    file = root / "pointer"
    if old:
        file.write(old)
    store.log.clear()
    conflicts = iter([(409, "ConditionalRequestConflict")] * 2)
    store.error_for = lambda request: next(conflicts, None) if request.method == "PUT" else None
    assert file.swap(old, b"new")
    assert (store.refused, unconditional_writes(store), file.read()) == (2, [], b"new")


def test_of_two_swaps_that_conflict_only_one_wins(store, root, s3):
    """The rival's write lands only after the loser has looked again and seen nothing new."""
    (file := root / "pointer").write(b"old")

    def rival(request):
        if request.method == "PUT" and not store.refused:
            return 409, "ConditionalRequestConflict"
        if request.method == "PUT":
            s3.pipe_file(file.path, b"the rival's")
        return None

    store.error_for = rival
    assert not file.swap(b"old", b"mine")
    assert file.read() == b"the rival's"


@pytest.mark.parametrize("error", [(403, "AccessDenied"), (400, "ExpiredToken"), (412, "PreconditionFailed")])
def test_no_other_error_makes_a_swap_unconditional(error, store, root, monkeypatch):
    monkeypatch.setattr(s3, "_SWAP_ATTEMPTS", 2)
    (file := root / "pointer").write(b"old")
    store.error_for = lambda request: error if is_conditional(request) else None
    with pytest.raises(OctdxError), explaining_store_errors():
        file.swap(b"old", b"new")
    assert file.read() == b"old"


def test_a_store_without_conditions_or_that_wants_bare_etags_can_swap(store, root):
    (file := root / "pointer").write(b"0")
    store.error_for = lambda request: (501, "NotImplemented") if is_conditional(request) else None
    assert [file.swap(b"0", b"1"), file.swap(b"0", b"2")] == [True, False]
    store.log.clear()
    store.error_for = lambda request: (
        (412, "PreconditionFailed") if '"' in request.headers.get("If-Match", "") else None
    )
    assert file.swap(b"1", b"3")
    assert (unconditional_writes(store), file.read()) == ([], b"3")


def test_an_upload_over_https_has_a_plain_body(proxy, root, tmp_path, monkeypatch):
    certificate, key = make_ssl_devcert(str(tmp_path / "store"), host="localhost")
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    monkeypatch.setenv("AWS_CA_BUNDLE", certificate)
    store = proxy(tls)
    (root / "a").write(b"12345")
    with (root / "b").replacing() as draft:
        draft.write_bytes(b"12345")
    assert (root / "c").swap(None, b"12345")
    uploads = [request.headers for request in store.log if request.method == "PUT"]
    assert [(each.get("Content-Encoding"), each.get("Content-Length")) for each in uploads] == [(None, "5")] * 3


@pytest.mark.parametrize(
    ("status", "code", "way_out"),
    [
        (400, "ExpiredToken", "Renew the AWS credentials"),
        (403, "InvalidAccessKeyId", "AWS_ACCESS_KEY_ID"),
        (403, "AccessDenied", "permissions"),
        (400, "KMS.DisabledException", "permissions"),
        (507, "XMinioStorageFull", "free space"),
    ],
)
def test_an_error_names_its_s3_code_and_no_file(status, code, way_out, store, root):
    store.error_for = lambda request: (status, code)
    write_empty, read_list = partial(Location.write, data=b""), partial(read_people, layout=Layout())
    for work in (Location.read, Location.exists, list_all, list_files, write_empty, read_list):
        with pytest.raises(OctdxError, match=f"{code}, HTTP {status}.*{way_out}") as failure, explaining_store_errors():
            work(root / "Quennell.csv")
        assert "Quennell" not in str(failure.value) and not isinstance(failure.value, StoreError)
