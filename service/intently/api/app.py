"""The FastAPI application of one server process: its lifespan, middleware and routes."""

import asyncio
import multiprocessing
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Final

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from starlette.types import Receive, Scope, Send

from intently.api import problems
from intently.api.access import PUBLIC_PATHS, AccessMiddleware
from intently.api.live import Live
from intently.api.routes import ROUTES
from intently.api.service import Service
from intently.api.shedding import LoadSheddingMiddleware
from intently.api.tracing import TracingMiddleware
from intently.config.settings import Settings
from intently.home.layout import Home
from intently.store.store import Store
from intently.version import __version__

_SWITCH_SECONDS: Final = 0.0002
"""The GIL's switch interval. While a thread loads a model, the event loop waits this long after
every system call or array operation. A list makes dozens, so Python's default of 5 ms would add
tenths of a second. This is a round value well below that."""


def create_app(settings: Settings, redis_url: str, archive_end: int) -> FastAPI:
    """Create the app, which reports ready once Redis holds the archive up to `archive_end`."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Service]]:
        _stop_with_parent()
        sys.setswitchinterval(_SWITCH_SECONDS)
        home = Home(settings.home)
        async with Store.open(redis_url, settings, home.archive.contents().secret) as store:
            live = Live(home, store, settings)
            await live.refresh()
            service = Service(live, store, archive_end)
            tasks = asyncio.gather(live.watch(), service.health.until_ready())
            yield {"service": service}
            tasks.cancel()
            with suppress(asyncio.CancelledError):
                await tasks

    app = _App(
        title="intently",
        version=__version__,
        summary="Next-item recommendations from each user's events and searches.",
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        routes=ROUTES,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    problems.add_handlers(app)
    # The middleware that is added last runs first.
    app.add_middleware(LoadSheddingMiddleware, max_in_flight=settings.max_in_flight)
    app.add_middleware(AccessMiddleware, settings=settings)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["Authorization", "X-Request-ID"],
            expose_headers=["X-Request-ID", "Retry-After"],
        )
    app.add_middleware(TracingMiddleware, log_requests=settings.log_requests)
    return app


class _App(FastAPI):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Route on the percent-encoded path, or the id `a/similar` would match another route."""
        if scope["type"] == "http":
            scope["path"] = scope["raw_path"].decode("latin-1")
            # No route reads cookies, but FastAPI would parse any amount in one call, at 40 ms a MB.
            scope["headers"] = [header for header in scope["headers"] if header[0] != b"cookie"]
            if scope["path"] == self.openapi_url and not self.openapi_schema:
                await asyncio.to_thread(self.openapi)  # Building it takes tenths of a second.
        await super().__call__(scope, receive, send)

    def openapi(self) -> dict[str, Any]:
        """Build the OpenAPI document, adding the bearer keys and the media type of errors."""
        if self.openapi_schema:
            return self.openapi_schema
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, operations in schema["paths"].items():
            for operation in operations.values():
                operation["security"] = [] if path in PUBLIC_PATHS else [{"key": []}]
                content = operation["responses"]["4XX"]["content"]
                content[problems.MEDIA_TYPE] = content.popitem()[1]
        return schema


def _stop_with_parent() -> None:
    """Stop this process when the supervisor dies, since an orphan would keep the port."""
    if parent := multiprocessing.parent_process():
        loop = asyncio.get_running_loop()

        def stop() -> None:
            loop.remove_reader(parent.sentinel)
            os.kill(os.getpid(), signal.SIGTERM)

        loop.add_reader(parent.sentinel, stop)
