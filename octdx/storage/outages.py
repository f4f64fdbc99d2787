"""Stops waiting for a store that is down.

botocore decides which requests to retry, and when. It only counts attempts, though, so each request to a store that
hangs would wait for minutes, s3fs would then try it five times more, and the next request would start anew.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from octdx.storage.failures import NO_ANSWER, TRANSIENT_STATUSES, StoreDown

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 8  # between which botocore waits for a minute in all, on average
RETRY_SECONDS = 25  # after a request's first failure, from when any further failure is its last


@dataclass
class _Outage:
    cause: str = ""
    until: float = 0


_outages: list[_Outage] = []  # one for each open block of `remembering_outages`


@contextmanager
def remembering_outages() -> Iterator[None]:
    """Make requests in this block fail at once for a while, after one of them has given up on the store."""
    _outages.append(_Outage())
    try:
        yield
    finally:
        _outages.pop()


def watch_for_outages(client: Any) -> None:
    """Make a botocore client give up on a store that stays down."""
    client.meta.events.register_first("needs-retry.s3", _give_up_if_overdue, unique_id="octdx-give-up")
    client.meta.events.register_first("needs-retry.s3", _retry_expired_token_once, unique_id="octdx-expired")
    client.meta.events.register("before-call.s3", _fail_during_outage, unique_id="octdx-outage")


def _give_up_if_overdue(
    response: Any, caught_exception: Exception | None, request_dict: dict[str, Any], attempts: int, **_: Any
) -> None:
    if isinstance(caught_exception, NO_ANSWER):
        cause = type(caught_exception).__name__
    elif response and response[0].status_code in TRANSIENT_STATUSES:
        cause = f"HTTP {response[0].status_code}"
    else:
        return
    logger.debug("Attempt %d at a request to the store failed: %s.", attempts, cause)
    now = time.monotonic()
    if attempts >= MAX_ATTEMPTS or now - request_dict["context"].setdefault("failing_since", now) >= RETRY_SECONDS:
        for outage in _outages[-1:]:
            outage.cause, outage.until = cause, now + 3 * RETRY_SECONDS  # longer than botocore's longest wait
        raise StoreDown(cause)
    _fail_during_outage()


def _retry_expired_token_once(response: Any, attempts: int, **_: Any) -> bool | None:
    """Refuse a second retry. One lets botocore renew what credentials it can, and waiting longer mends no others."""
    has_expired = response and response[1].get("Error", {}).get("Code") == "ExpiredToken"
    return False if has_expired and attempts > 1 else None


def _fail_during_outage(**_: Any) -> None:
    for outage in _outages[-1:]:
        if time.monotonic() < outage.until:
            raise StoreDown(outage.cause)
