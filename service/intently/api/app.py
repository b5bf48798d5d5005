"""The application that each server process runs."""

import asyncio
import gc
import multiprocessing
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI

from intently import __version__
from intently.api import problems, routes
from intently.api.access import PUBLIC_PATHS, Access
from intently.api.metrics import Timing
from intently.api.service import Service
from intently.contract.settings import Settings
from intently.home.registry import Registry
from intently.store.store import Store


def create_app(settings: Settings, redis_url: str, models: Registry, archive_end: int) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Service]]:
        _stop_with_parent()
        async with Store.open(redis_url, settings) as store:
            service = Service(models, store, settings.device, archive_end)
            gc.freeze()  # A full collection over the libraries' objects stalls requests for 50 ms.
            watching = asyncio.create_task(service.watch())
            yield {"service": service}
            watching.cancel()

    app = _Documented(
        title="intently",
        version=__version__,
        summary="Next-item recommendations from each user's events and searches.",
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        routes=list(routes.router.routes),
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    problems.add_handlers(app)
    app.add_middleware(Access, settings=settings)
    app.add_middleware(Timing)
    return app


class _Documented(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add what FastAPI cannot see: the keys, and the media type of errors."""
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
    """A process that outlived a killed `intently serve` would keep its port from the next one."""
    if parent := multiprocessing.parent_process():
        loop = asyncio.get_running_loop()

        def stop() -> None:
            loop.remove_reader(parent.sentinel)
            os.kill(os.getpid(), signal.SIGTERM)

        loop.add_reader(parent.sentinel, stop)
