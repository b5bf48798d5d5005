"""Refusing requests quickly when there are more than a process can answer in time."""

from typing import Final

from starlette.types import ASGIApp, Receive, Scope, Send

from intently.api.problems import problem

PROBES: Final = frozenset({"/healthz", "/readyz", "/metrics"})


class Shedding:
    """Middleware."""

    def __init__(self, app: ASGIApp, most: int) -> None:
        self._app, self._room = app, most

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PROBES:
            return await self._app(scope, receive, send)
        if not self._room:
            detail = "The server is overloaded. Try again, or give it more --workers."
            return await problem(503, detail, headers={"Retry-After": "1"})(scope, receive, send)
        self._room -= 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._room += 1
