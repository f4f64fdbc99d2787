"""Explains a store's failures in plain words that are safe to log."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore import exceptions as boto

from octdx.errors import OctdxError, StoreError, StoreRefusal

STORE_ERRORS = (OSError, boto.BotoCoreError, boto.ClientError)
NO_ANSWER = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, ConnectionError, TimeoutError)
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_TRANSIENT_ERRNOS = {
    *(errno.EIO, errno.EBUSY, errno.EAGAIN, errno.ESTALE),
    *(errno.ETIMEDOUT, errno.EHOSTDOWN, errno.EHOSTUNREACH),
}
_ERRNO_OF_TYPE: dict[type, int] = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}  # s3fs sets none

_CHECK_FOLDER = "Check that the folder or bucket exists, its permissions and its free space"
_CHECK_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_RENEW = "Renew the AWS credentials"
_CHECK_REGION = "Set AWS_DEFAULT_REGION to the bucket's region"
_ADVICE_FOR_CODE = {
    "ExpiredToken": _RENEW,
    "TokenRefreshRequired": _RENEW,
    "InvalidToken": _RENEW,
    "InvalidAccessKeyId": _CHECK_KEYS,
    "SignatureDoesNotMatch": _CHECK_KEYS,
    "RequestTimeTooSkewed": "Set this machine's clock",
    "PermanentRedirect": _CHECK_REGION,
    "AuthorizationHeaderMalformed": _CHECK_REGION,
    "InvalidObjectState": "Restore the file from its archive",
}


class StoreDown(ConnectionError):
    """A request has been retried for long enough. The text is safe to log."""


@contextmanager
def explaining_store_errors() -> Iterator[None]:
    """Turn any failure of a store in the block into an OctdxError."""
    try:
        yield
    except STORE_ERRORS as error:
        raise store_failure(error) from None


def store_failure(error: Exception, file: str | None = None) -> OctdxError:
    """Return the error to raise in place of a store's own. It is a StoreError if trying again later may help."""
    kind = StoreError if _is_transient(error) else StoreRefusal
    file = file or getattr(error, "filename", None)
    return kind(f"Reading or writing failed: {_describe(error)}.", file and str(file))


def http_status(error: Exception) -> int | None:
    return _response_of(error).get("ResponseMetadata", {}).get("HTTPStatusCode")


def s3_error_code(error: Exception) -> str | None:
    """Return S3's name for the error, such as ExpiredToken. The answer to a HEAD request has none."""
    code = str(_response_of(error).get("Error", {}).get("Code") or "")
    return code if re.fullmatch(r"[A-Za-z][A-Za-z0-9.]{0,63}", code) else None


def _response_of(error: Exception) -> Any:
    answer = error if isinstance(error, boto.ClientError) else error.__cause__  # s3fs wraps it in an OSError
    return answer.response if isinstance(answer, boto.ClientError) else {}


def _is_transient(error: Exception) -> bool:
    if status := http_status(error):
        return status in TRANSIENT_STATUSES or s3_error_code(error) in ("RequestTimeout", "OperationAborted")
    return isinstance(error, NO_ANSWER) or getattr(error, "errno", None) in _TRANSIENT_ERRNOS


def _describe(error: Exception) -> str:
    """Give the cause and the way out, without the library's own text, which quotes file names."""
    if isinstance(error, boto.NoCredentialsError):
        return "no AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
    if isinstance(error, (boto.BotoCoreError, *NO_ANSWER)):
        cause = error if isinstance(error, StoreDown) else type(error).__name__
        return f"the store cannot be reached ({cause}). Check the store, AWS_ENDPOINT_URL and the AWS profile"
    if _is_transient(error):
        return f"the store is busy or failing ({_answer(error)}). Run again when it is back"
    code = s3_error_code(error)
    if not code and http_status(error) in (400, 401, 403):
        return f"the store answered {_answer(error)}. Check that the AWS credentials are current, and their permissions"
    return f"the store answered {_answer(error)}. {_ADVICE_FOR_CODE.get(code or '', _CHECK_FOLDER)}"


def _answer(error: Exception) -> str:
    status, code = http_status(error), s3_error_code(error)
    if status and code != "NoSuchKey":
        return f"{code}, HTTP {status}" if code else f"HTTP {status}"
    number = getattr(error, "errno", None) or _ERRNO_OF_TYPE.get(type(error))
    return repr(os.strerror(number) if number else type(error).__name__)
