"""Calls without I/O, so that both clients share them.

A call is a generator. It yields a request and is sent what came of it, or yields seconds to sleep.
"""

import random
import time
from collections.abc import Generator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Final, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from intently.client.errors import ApiError, UnreachableError

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)
Steps = Generator[httpx.Request | float, Any, T]
Result = httpx.Response | httpx.RequestError

_NEVER_SENT: Final = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_PASSING_STATUSES: Final = frozenset({429, 502, 503, 504})
_FIRST_PAUSE_SECONDS: Final = 0.25
_LONGEST_PAUSE_SECONDS: Final = 30.0


def exchange(request: httpx.Request, retries: int, repeatable: bool) -> Steps[httpx.Response]:
    """A request that is not `repeatable` is tried again only if it never left."""
    result: Result = yield request
    for attempt in range(retries):
        if not (isinstance(result, _NEVER_SENT) or (repeatable and _may_pass(result))):
            break
        if (asked := _retry_after(result)) > _LONGEST_PAUSE_SECONDS:
            break
        backoff = min(_FIRST_PAUSE_SECONDS * 2**attempt, _LONGEST_PAUSE_SECONDS)
        yield asked + backoff * random.uniform(0.5, 1)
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


def parsed(model: type[Model], steps: Steps[httpx.Response]) -> Steps[Model]:
    response = yield from steps
    try:
        return model.model_validate_json(response.content)
    except ValidationError as error:
        raise ApiError.of(response) from error


def _may_pass(result: Result) -> bool:
    return isinstance(result, httpx.RequestError) or result.status_code in _PASSING_STATUSES


def _retry_after(result: Result) -> float:
    """In seconds. A proxy may give a date."""
    text = result.headers.get("Retry-After", "") if isinstance(result, httpx.Response) else ""
    with suppress(ValueError):
        seconds = (
            int(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
        )
        return max(seconds, 0)
    return 0
