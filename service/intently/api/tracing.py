"""Request tracing: every request gets an id, a latency metric and an access log line."""

import itertools
import re
import secrets
import sys
import time
from typing import Final

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from intently.api import metrics
from intently.api.shedding import PROBES
from intently.util.logs import REQUEST_ID, log_line

_HEADER: Final = b"x-request-id"
_VALID_ID: Final = re.compile(rb"[\w.-]{1,64}")


class TracingMiddleware:
    """Middleware that traces requests. It records the route's template, and never the path or
    the query string, which may hold personal data."""

    def __init__(self, app: ASGIApp, log_requests: bool) -> None:
        self._app, self._log_requests = app, log_requests
        self._ids = map("{:016x}".format, itertools.count(secrets.randbits(63)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        sent_id = dict(scope["headers"]).get(_HEADER, b"")
        request_id = sent_id.decode() if _VALID_ID.fullmatch(sent_id) else next(self._ids)
        REQUEST_ID.set(request_id)

        async def traced_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                scope["status"] = message["status"]
                message["headers"] = [*message["headers"], (_HEADER, request_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, traced_send)
        finally:
            seconds, status = time.perf_counter() - started, scope.get("status", 500)
            route = getattr(scope.get("route"), "path_format", "other")
            metrics.request_seconds(route, status).observe(seconds)
            if self._log_requests and route not in PROBES and "is_shed" not in scope:
                fields = {"method": scope["method"], "route": route, "status": status}
                # This bypasses `logging`, which would take longer than a short request does.
                sys.stderr.write(log_line("info", "request", **fields, ms=round(1000 * seconds, 2)))
