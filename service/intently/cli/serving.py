"""Commands that run until they are stopped."""

from typing import Annotated

from typer import Option

from intently.cli import options
from intently.errors import InputError


def serve(
    host: Annotated[
        str | None, Option(help="The address; any but loopback needs a key. [default: 127.0.0.1]")
    ] = None,
    port: options.Port = None,
    workers: Annotated[int | None, Option(help="Server processes. [default: 1]")] = None,
    redis: options.Redis = None,
    device: options.Device = None,
    home: options.Home = None,
) -> None:
    """Serve the live model. Without --redis, start a private Redis and the worker too."""
    from intently.api import server
    from intently.config.settings import Settings

    settings = Settings.load(
        host=host, port=port, workers=workers, redis=redis, device=device, home=home
    )

    def on_ready(url: str) -> None:
        print(f"Ready. Try it at {url}, or read {url}/docs. Ctrl-C stops it.", flush=True)
        if settings.redis:
            print("Run `intently worker` with the same --redis for archiving and jobs.", flush=True)

    server.serve(settings, on_ready)


def worker(redis: options.Redis = None, home: options.Home = None) -> None:
    """Archive posted events and run jobs, for servers that were given --redis."""
    import asyncio
    import logging.config
    import signal
    import threading

    from intently.config.settings import Settings
    from intently.util.logs import LOGGING
    from intently.worker.sync import Sync
    from intently.worker.worker import Worker

    settings = Settings.load(redis=redis, home=home)
    if settings.redis is None:
        raise InputError(
            "Give the worker the server's --redis URL. A server without one runs its own worker."
        )
    logging.config.dictConfig(LOGGING)
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())

    async def work(url: str) -> None:
        async with Sync.open(url, settings) as sync:
            print(
                f"Archiving events and running jobs in {settings.home}. Ctrl-C stops it.",
                flush=True,
            )
            await Worker(url, settings).run(sync, stop)

    asyncio.run(work(settings.redis.get_secret_value()))
