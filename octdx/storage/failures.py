"""A store's failures in plain words."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from octdx.errors import OctdxError

STORE_ERRORS = (OSError, BotoCoreError, ClientError)
_UNNUMBERED: dict[type, int] = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}  # as s3fs raises them


def describe_store_error(error: Exception) -> str:
    """The cause without the library's own text, which quotes file names."""
    if isinstance(error, NoCredentialsError):
        return "no AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
    if isinstance(error, BotoCoreError):
        return f"the store cannot be reached ({type(error).__name__}). Check AWS_ENDPOINT_URL and the AWS profile"
    number = getattr(error, "errno", None) or _UNNUMBERED.get(type(error))
    cause = os.strerror(number) if number else type(error).__name__
    return f"the store answered {cause!r}. Check that the folder or bucket exists, its permissions and its free space"


@contextmanager
def explaining_store_errors() -> Iterator[None]:
    try:
        yield
    except STORE_ERRORS as error:
        file = getattr(error, "filename", None)
        raise OctdxError(f"Reading or writing failed: {describe_store_error(error)}.", file and str(file)) from None
