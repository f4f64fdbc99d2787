"""A store's failures in plain words."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions as boto

from octdx.errors import OctdxError, StoreError

STORE_ERRORS = (OSError, boto.BotoCoreError, boto.ClientError)
_UNNUMBERED: dict[type, int] = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}  # as s3fs raises them
NO_ANSWER = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, ConnectionError, TimeoutError)
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PASSING = {errno.EIO, errno.EBUSY, errno.EAGAIN, errno.ESTALE, errno.ETIMEDOUT, errno.EHOSTDOWN, errno.EHOSTUNREACH}


class StoreDown(ConnectionError):
    """A request was tried again for long enough. Its text is safe to log."""


def store_failure(error: Exception, file: str | None = None) -> OctdxError:
    """A StoreError if it may pass: not for missing credentials, permissions, a missing bucket or a full disk."""
    kind = StoreError if _may_pass(error) else OctdxError
    file = file or getattr(error, "filename", None)
    return kind(f"Reading or writing failed: {_describe(error)}.", file and str(file))


def _describe(error: Exception) -> str:
    """The cause without the library's own text, which quotes file names."""
    if isinstance(error, boto.NoCredentialsError):
        return "no AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
    if isinstance(error, (boto.BotoCoreError, *NO_ANSWER)):
        cause = error if isinstance(error, StoreDown) else type(error).__name__
        return f"the store cannot be reached ({cause}). Check the store, AWS_ENDPOINT_URL and the AWS profile"
    if _may_pass(error):
        return f"the store is busy or failing ({_http_status(error) or _cause(error)}). Run again when it is back"
    return (
        f"the store answered {_cause(error)!r}. "
        "Check that the folder or bucket exists, its permissions and its free space"
    )


@contextmanager
def explaining_store_errors() -> Iterator[None]:
    try:
        yield
    except STORE_ERRORS as error:
        raise store_failure(error) from None


def _may_pass(error: Exception) -> bool:
    if status := _http_status(error):
        return status in PASSING_STATUSES
    return isinstance(error, NO_ANSWER) or getattr(error, "errno", None) in _PASSING


def _http_status(error: Exception) -> int | None:
    answer = error if isinstance(error, boto.ClientError) else error.__cause__  # s3fs wraps it in an OSError
    if not isinstance(answer, boto.ClientError):
        return None
    return answer.response.get("ResponseMetadata", {}).get("HTTPStatusCode")


def _cause(error: Exception) -> str:
    number = getattr(error, "errno", None) or _UNNUMBERED.get(type(error))
    return os.strerror(number) if number else type(error).__name__
