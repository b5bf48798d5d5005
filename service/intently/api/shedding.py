"""Refusing requests quickly when there are more than a process can answer in time."""

from typing import Final

from starlette.types import ASGIApp, Receive, Scope, Send

from intently.api.problems import problem

PROBES: Final = frozenset({"/healthz", "/readyz", "/metrics"})
_REFUSAL: Final = problem(
    503, "The server is overloaded. Try again, or give it more --workers.", [], {"Retry-After": "1"}
)
"""Made once, and not logged: what refusals cost is taken from the requests that are served."""


class Shedding:
    """Middleware."""

    def __init__(self, app: ASGIApp, most: int) -> None:
        self._app, self._room = app, most

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PROBES:
            return await self._app(scope, receive, send)
        if not self._room:
            scope["is_shed"] = True
            await send(
                {"type": "http.response.start", "status": 503, "headers": [*_REFUSAL.raw_headers]}
            )
            return await send({"type": "http.response.body", "body": _REFUSAL.body})
        self._room -= 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._room += 1
