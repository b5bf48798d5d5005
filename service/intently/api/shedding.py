"""Load shedding: an overloaded process refuses requests at once instead of queueing them."""

from typing import Final

from starlette.types import ASGIApp, Receive, Scope, Send

from intently.api.problems import problem

PROBES: Final = frozenset({"/healthz", "/readyz", "/metrics"})
"""The monitoring paths, whose requests are neither shed nor logged."""
_REFUSAL: Final = problem(
    503, "The server is overloaded. Try again, or give it more --workers.", [], {"Retry-After": "1"}
)
"""The refusal is built once and never logged, to leave the CPU to the requests that are served."""


class LoadSheddingMiddleware:
    """Middleware that answers 503 while `max_in_flight` requests are already in progress."""

    def __init__(self, app: ASGIApp, max_in_flight: int) -> None:
        self._app, self._free_slots = app, max_in_flight

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PROBES:
            return await self._app(scope, receive, send)
        if not self._free_slots:
            scope["is_shed"] = True
            await send(
                {"type": "http.response.start", "status": 503, "headers": [*_REFUSAL.raw_headers]}
            )
            return await send({"type": "http.response.body", "body": _REFUSAL.body})
        self._free_slots -= 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._free_slots += 1
