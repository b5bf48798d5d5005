"""Sans-I/O calls with retries, which the blocking and the asyncio client share.

A call is a generator. It yields a request and is sent the response or error, or it yields seconds
to sleep.
"""

import random
import time
from collections.abc import Generator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Final

import httpx
from pydantic import BaseModel, ValidationError

from intently.client.errors import ApiError, UnreachableError

type Steps[T] = Generator[httpx.Request | float, Any, T]
Result = httpx.Response | httpx.RequestError

_NEVER_SENT: Final = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_TRANSIENT_STATUSES: Final = frozenset({429, 502, 503, 504})
_FIRST_BACKOFF_SECONDS: Final = 0.25
_LONGEST_BACKOFF_SECONDS: Final = 30.0
"""The bounds of the exponential backoff are round values. A longer Retry-After ends the retries."""


def exchange(request: httpx.Request, retries: int, repeatable: bool) -> Steps[httpx.Response]:
    """Send a request, retrying with exponential backoff and jitter. One that is not `repeatable`
    (idempotent) is retried only if it was never sent."""
    result: Result = yield request
    for attempt in range(retries):
        if not (isinstance(result, _NEVER_SENT) or (repeatable and _is_transient(result))):
            break
        if (retry_after := _retry_after(result)) > _LONGEST_BACKOFF_SECONDS:
            break
        backoff = min(_FIRST_BACKOFF_SECONDS * 2**attempt, _LONGEST_BACKOFF_SECONDS)
        yield retry_after + backoff * random.uniform(0.5, 1)
        result = yield request
    if isinstance(result, httpx.RequestError):
        remedy = (
            "Check the URL, and that the server is running."
            if isinstance(result, _NEVER_SENT)
            else "The request may have taken effect."
        )
        where = request.url.netloc.decode()
        raise UnreachableError(f"No answer from {where}: {result!r}. {remedy}") from result
    if not result.is_success:
        raise ApiError.of(result)
    return result


def parsed[Model: BaseModel](model: type[Model], steps: Steps[httpx.Response]) -> Steps[Model]:
    response = yield from steps
    try:
        return model.model_validate_json(response.content)
    except ValidationError as error:
        raise ApiError.of(response) from error


def _is_transient(result: Result) -> bool:
    return isinstance(result, httpx.RequestError) or result.status_code in _TRANSIENT_STATUSES


def _retry_after(result: Result) -> float:
    """The Retry-After header in seconds, or 0. A proxy may give it as a date."""
    text = result.headers.get("Retry-After", "") if isinstance(result, httpx.Response) else ""
    with suppress(ValueError):
        seconds = (
            int(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
        )
        return max(seconds, 0)
    return 0
