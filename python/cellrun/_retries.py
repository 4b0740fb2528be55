"""Repeats a request while the network or a proxy is failing."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import httpx

from cellrun._errors import RequestError, UnreachableError
from cellrun._http import Transport

T = TypeVar("T")

_FIRST_DELAY_S = 0.05
_LONGEST_DELAY_S = 2
_LOCAL_REFUSAL_S = 3  # if nothing listens on this machine, the server has most likely ended
_PROXY_STATUSES = (502, 504)


async def with_retries(
    transport: Transport, attempt: Callable[[], Awaitable[T]], limit_s: float
) -> T:
    """Returns what `attempt` does. Tries again for up to `limit_s` after its first failure."""
    delay_s = _FIRST_DELAY_S
    failed_at = None
    while True:
        try:
            return await attempt()
        except (UnreachableError, RequestError) as error:
            if isinstance(error, RequestError) and error.status not in _PROXY_STATUSES:
                raise
            failed_at = failed_at or time.monotonic()
            waited_s = time.monotonic() - failed_at
            is_refused = (
                isinstance(error.__cause__, httpx.ConnectError) and transport.endpoint.is_loopback
            )
            if waited_s >= (min(limit_s, _LOCAL_REFUSAL_S) if is_refused else limit_s):
                raise
        await transport.sleep(delay_s)
        delay_s = min(2 * delay_s, _LONGEST_DELAY_S)
