"""How long a request to S3 is tried again: by the clock, since a count bounds no wait on a store that hangs."""

import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from botocore.utils import determine_content_length

from octdx.storage.failures import NO_ANSWER, PASSING_STATUSES, StoreDown

PATIENCE_SECONDS = 25  # from a request's first failure
_SMALL_BYTES, _SLOWEST_BYTES_A_SECOND = 1 << 20, 1 << 16


@dataclass
class _Outage:
    cause: str = ""
    until: float = 0


_outages: list[_Outage] = []


def teach_patience(client: Any) -> None:
    """Sets the delays of a botocore client's own retries, unless the user has limited them."""
    client.meta.events.register_last("before-call.s3", _send_small_bodies_at_once, unique_id="octdx-expect")
    if "AWS_MAX_ATTEMPTS" not in os.environ:
        client.meta.events.register_first("needs-retry.s3", _seconds_until_retry, unique_id="octdx-retry")
        client.meta.events.register("before-call.s3", _fail_during_outage, unique_id="octdx-outage")


def upload_seconds(size: int) -> float:
    """A limit for a whole upload: botocore's timeout starts only when the body has been sent."""
    return 3 * PATIENCE_SECONDS + size / _SLOWEST_BYTES_A_SECOND


@contextmanager
def waiting_once() -> Iterator[None]:
    """In this block, once a request has given up, those that follow it fail at once instead of each waiting."""
    _outages.append(_Outage())
    try:
        yield
    finally:
        _outages.pop()


def _send_small_bodies_at_once(params: dict[str, Any], **_: Any) -> None:
    """aiohttp waits for `100 Continue` without any timeout."""
    if "Expect" in params["headers"] and (determine_content_length(params["body"]) or 0) <= _SMALL_BYTES:
        del params["headers"]["Expect"]


def _seconds_until_retry(
    response: Any, caught_exception: Exception | None, request_dict: dict[str, Any], attempts: int, **_: Any
) -> float | None:
    if isinstance(caught_exception, NO_ANSWER):
        cause = type(caught_exception).__name__
    elif response and response[0].status_code in PASSING_STATUSES:
        cause = f"HTTP {response[0].status_code}"
    else:
        return None
    now = time.monotonic()
    if now - request_dict["context"].setdefault("failing_since", now) < PATIENCE_SECONDS:
        return random.uniform(0.5, 1) * min(2**attempts / 10, 3)
    for outage in _outages[-1:]:
        outage.cause, outage.until = cause, now + PATIENCE_SECONDS
    raise StoreDown(cause)  # which s3fs, unlike botocore's own errors, does not try five times more


def _fail_during_outage(**_: Any) -> None:
    for outage in _outages[-1:]:
        if time.monotonic() < outage.until:
            raise StoreDown(outage.cause)
