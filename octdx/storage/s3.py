"""Talks to S3: sets the client up, and makes the requests for which s3fs alone would make several."""

import logging
import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import fsspec
from fsspec.asyn import sync

from octdx.errors import StoreError
from octdx.storage.concurrency import MAX_REQUESTS, concurrently
from octdx.storage.failures import TRANSIENT_STATUSES, http_status, s3_error_code
from octdx.storage.outages import MAX_ATTEMPTS, watch_for_outages

logger = logging.getLogger(__name__)

_SWAP_ATTEMPTS = 6
_LARGEST_SINGLE_COPY = 150 << 20  # bytes; a larger copy could outlast the client's timeout
_SLOWEST_UPLOAD = 1 << 16  # bytes a second


class Download(NamedTuple):
    data: bytes
    etag: str
    size: int  # of the whole object


def filesystem() -> Any:
    """Return the process's s3fs file system. The user's own AWS and fsspec settings come before octdx's."""
    config: dict[str, Any] = {"max_pool_connections": MAX_REQUESTS}
    if "AWS_REQUEST_CHECKSUM_CALCULATION" not in os.environ:
        # Otherwise uploads over HTTPS are `aws-chunked`, which some stores refuse, and some keep in the object.
        config["request_checksum_calculation"] = "when_required"
    if default_retries := "AWS_MAX_ATTEMPTS" not in os.environ:
        # The standard mode allows about 35 retries among all requests, which one round of concurrent ones uses up.
        config["retries"] = {"mode": "legacy", "total_max_attempts": MAX_ATTEMPTS}
    config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    # A cached listing would hide what another process has just written.
    fs = fsspec.filesystem("s3", use_listings_cache=False, config_kwargs=config)
    fs.s3.meta.events.register_last("before-call.s3", _send_body_at_once, unique_id="octdx-expect")
    if default_retries:
        watch_for_outages(fs.s3)
    return fs


def _send_body_at_once(params: dict[str, Any], **_: Any) -> None:
    """Skip the wait for `100 Continue`, which costs a round trip and has no timeout in aiohttp."""
    params["headers"].pop("Expect", None)


def upload_timeout(size: int) -> float:
    """Return the seconds that a whole upload may take. botocore's own timeout starts only once the body is sent."""
    return 150 + size / _SLOWEST_UPLOAD


def _request(method: str, path: str, **options: Any) -> Any:
    fs = filesystem()
    bucket, key, _ = fs.split_path(path)
    return fs.call_s3(method, Bucket=bucket, Key=key, **options)


def download(path: str, start: int | None = None, end: int | None = None) -> Download:
    """Fetch an object, or its bytes `start:end`, in one request. A negative `start` asks for its last bytes."""
    from s3fs.core import S3_RETRYABLE_ERRORS

    span = str(start) if start and start < 0 else f"{start or 0}-{'' if end is None else end - 1}"
    fs = filesystem()
    for _ in range(fs.retries):  # botocore's retries end when the headers arrive, and the body can still break off
        try:
            response = _request("get_object", path, **({} if span == "0-" else {"Range": f"bytes={span}"}))
        except OSError as error:
            if http_status(error) == 416:  # the object has no such bytes
                return Download(b"", "", 0)
            raise
        try:
            data = sync(fs.loop, _read_body, response["Body"])
        except S3_RETRYABLE_ERRORS:
            continue
        size = int(response["ContentRange"].rpartition("/")[2]) if "ContentRange" in response else len(data)
        return Download(data, response.get("ETag", ""), size)
    raise ConnectionError


async def _read_body(body: Any) -> bytes:
    try:
        return bytes(await body.read())
    finally:
        body.close()


def head(path: str) -> dict[str, Any] | None:
    """Return an object's size, ETag and time, or None if there is no such object."""
    if "/" not in path:  # a bucket
        return None
    try:
        response = _request("head_object", path)
    except FileNotFoundError:
        return None
    except OSError as error:
        if http_status(error) not in (None, *TRANSIENT_STATUSES):
            download(path, 0, 1)  # which fails alike, but unlike HEAD gets a body that says why
        raise
    return {
        "size": response["ContentLength"],
        "ETag": response.get("ETag"),
        "LastModified": response.get("LastModified"),
    }


def is_folder(path: str) -> bool:
    bucket, key, _ = filesystem().split_path(path)
    try:
        page = filesystem().call_s3("list_objects_v2", Bucket=bucket, Prefix=f"{key}/" if key else "", MaxKeys=1)
    except FileNotFoundError:  # no such bucket
        return False
    return not key or bool(page.get("Contents"))


def copy(source: str, target: str, size: int | None) -> None:
    """Copy an object within the store: in one request, if it is known to be small enough."""
    if size is None or size > _LARGEST_SINGLE_COPY:
        filesystem().cp_file(source, target)
    else:
        bucket, key, _ = filesystem().split_path(source)
        _request("copy_object", target, CopySource={"Bucket": bucket, "Key": key})


def list_objects(folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each object under a folder: its path from there, and its size, ETag and time."""
    bucket, key, _ = filesystem().split_path(folder)
    prefix = f"{key}/" if key else ""
    for each in _objects_under(bucket, prefix):
        yield (
            each["Key"].removeprefix(prefix),
            {"size": each["Size"], "ETag": each.get("ETag"), "LastModified": each.get("LastModified")},
        )


def _objects_under(bucket: str, prefix: str) -> list[dict[str, Any]]:
    def list_page(**options: Any) -> Any:
        return filesystem().call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **options)

    page = list_page()
    if page.get("IsTruncated"):
        # Pages of 1,000 can only be asked for in turn, but a few subfolders can be listed at once.
        level = list_page(Delimiter="/")
        subfolders = [each["Prefix"] for each in level.get("CommonPrefixes", [])]
        if not level.get("IsTruncated") and len(subfolders) <= MAX_REQUESTS:
            below = concurrently(lambda subfolder: _objects_under(bucket, subfolder), subfolders)
            return [*level.get("Contents", []), *(each for objects in below for each in objects)]
    objects = list(page.get("Contents", []))
    while page.get("IsTruncated"):
        page = list_page(ContinuationToken=page["NextContinuationToken"])
        objects += page.get("Contents", [])
    return objects


def swap(path: str, old: bytes | None, new: bytes) -> bool:
    """Replace an object by a conditional write, if it still holds `old`. See `Location.swap`."""
    for attempt in range(_SWAP_ATTEMPTS):
        try:
            found = download(path)
        except FileNotFoundError:
            found = None
        if (content := found.data if found else None) != old:
            return content == new  # in which case the write went through, and only its answer was lost
        condition = {"IfNoneMatch": "*"}
        if found:  # some stores, such as Ceph, match an ETag only without its quotes
            condition = {"IfMatch": found.etag.strip('"') if attempt % 2 else found.etag}
        try:
            _request("put_object", path, Body=new, **condition)
        except OSError as error:
            if http_status(error) in (409, 412) or s3_error_code(error) == "NoSuchKey":
                time.sleep(0.05 * 2**attempt)  # another writer has won, or is about to
                continue
            if http_status(error) != 501 and s3_error_code(error) != "NotImplemented":
                raise
            logger.info("The store has no conditional writes, so the file was only compared before it was replaced.")
            _request("put_object", path, Body=new)
        return True
    raise StoreError(
        "The store keeps refusing a conditional write, though the file has not changed. Run again, and if this "
        "persists, check that the store handles If-Match and If-None-Match as S3 does."
    )
