"""Prometheus metrics, summed over all of a server's processes."""

import time
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REQUEST_SECONDS = Histogram(
    "intently_request_seconds",
    "Time to answer a request.",
    ["route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
LISTS = Counter("intently_lists", "Lists served, by strategy.", ["strategy"])
EVENTS = Counter("intently_events", "Events posted, accepted or duplicate.", ["outcome"])
REDIS_FAULTS = Counter("intently_redis_faults", "Calls to Redis that failed.")
BATCH_SIZE = Histogram(
    "intently_batch_size", "Lists made in one engine call.", buckets=(1, 2, 4, 8, 16, 32, 64)
)

# Looking labels up costs more than counting does.
_request_seconds = cache(REQUEST_SECONDS.labels)
lists = cache(LISTS.labels)


def exposition() -> bytes:
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    return generate_latest(registry)


class Timing:
    """Middleware. Its label is the route's pattern, never a path, which holds users' ids."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def timed_send(message: Message) -> None:
            await send(message)
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path_format", "other")
                _request_seconds(route, message["status"]).observe(time.perf_counter() - started)

        await self._app(scope, receive, timed_send)
