"""`intently serve`: one supervisor for the server processes, the worker and the private Redis."""

import asyncio
import errno
import http.client
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any, Final

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from intently.bundle.manifest import verify
from intently.config.settings import Settings, is_loopback
from intently.errors import ForeignRedisError, InputError, IntentlyError
from intently.home.layout import Home
from intently.store.private import PrivateRedis, find_program
from intently.util.logs import LOGGING
from intently.util.tasks import repeat
from intently.worker.sync import Sync
from intently.worker.worker import Worker

_GRACE_SECONDS: Final = 10
"""A graceful shutdown waits this long for requests in flight. A round value."""


def serve(settings: Settings, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM, and call `on_ready` with the URL once the server is ready."""
    home = Home(settings.home)
    _check_model(home, settings)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings))
        if settings.redis:
            url, private = settings.redis.get_secret_value(), None
        else:
            private = stack.enter_context(PrivateRedis.running(home.redis))
            url = private.url
        archive_end = home.archive.contents().end
        stack.enter_context(_worker_thread(settings, url, private))
        metrics = stack.enter_context(tempfile.TemporaryDirectory(prefix="intently-"))
        # The server processes read these on import. Every process is to use one core.
        os.environ.update(PROMETHEUS_MULTIPROC_DIR=metrics, OPENBLAS_NUM_THREADS="1")
        config = uvicorn.Config(
            partial(_app, settings, url, archive_end),
            factory=True,
            workers=settings.workers,
            http="intently.api.coalescing:CoalescingProtocol",
            ws="none",
            log_config=LOGGING,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            timeout_worker_healthcheck=60,  # A round value: a busy machine starts slowly.
        )
        threading.Thread(target=_announce, args=(settings, on_ready), daemon=True).start()
        hangup = signal.getsignal(signal.SIGHUP)
        processes = _Supervisor(config, [listener])
        # uvicorn would restart on a hang-up, and outlive its terminal. Under nohup, stay.
        stays = hangup == signal.SIG_IGN
        signal.signal(signal.SIGHUP, hangup if stays else lambda *_: processes.should_exit.set())
        processes.run()
        if any(process.exitcode == STARTUP_FAILURE for process in processes.processes):
            raise IntentlyError("A server process could not start. The log above says why.")


def _app(*arguments: Any) -> Any:
    """Create the app. The late import spares the supervisor FastAPI's and the engine's imports."""
    from intently.api.app import create_app

    return create_app(*arguments)


def _check_model(home: Home, settings: Settings) -> None:
    """Verify the live model, so that a bad one fails once here and not in every process."""
    if settings.device == "cuda":
        from intently.engine.engine import Engine

        Engine(home.models.bundle(), None, "cuda")
    else:
        verify(home.models.live())


class _Supervisor(Multiprocess):
    """uvicorn's process supervisor, with two workarounds."""

    def init_processes(self) -> None:
        """Start the processes with SIGINT ignored, so Ctrl-C during imports prints no traceback."""
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        super().init_processes()
        signal.signal(signal.SIGINT, handler)

    def keep_subprocess_alive(self) -> None:
        # uvicorn holds both ends of each process's pipe. If the process died during a health
        # check, the pipe would stay open, and its successor would wait for the check's time-out.
        for process in self.processes:
            process.child_conn.close()
        super().keep_subprocess_alive()


def check_can_serve(settings: Settings) -> None:
    """Fail early if `serve` could not listen on its port or find a Redis program."""
    _listen(settings).close()
    find_program()


def _listen(settings: Settings) -> socket.socket:
    """Open the listening socket, unless the settings would expose a server that has no keys."""
    host, port = settings.host, settings.port
    if settings.cors_origins and not settings.has_keys:
        raise InputError(
            "INTENTLY_CORS_ORIGINS would let those pages call every route. "
            "Set INTENTLY_API_KEY and INTENTLY_ADMIN_KEY too."
        )
    if not settings.has_keys and not is_loopback(host):
        raise InputError(
            f"Listening on {host} would open every route to the network. "
            "Set INTENTLY_API_KEY and INTENTLY_ADMIN_KEY, or leave out --host."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is already in use. Stop what uses it, or choose another --port."
        else:
            message = f"Cannot listen on {host}:{port}: {error.strerror}. Check --host and --port."
        raise InputError(message) from error


@contextmanager
def _worker_thread(settings: Settings, url: str, private: PrivateRedis | None) -> Iterator[None]:
    """Run the worker in a thread. With --redis it only backfills Redis from the archive, and
    `intently worker` does the rest."""
    started: Future[None] = Future()
    stop = threading.Event()

    async def work() -> None:
        async with Sync.open(url, settings) as sync:
            started.set_result(None)
            try:
                if private:
                    await Worker(url, settings, private).run(sync, stop)
                else:
                    await repeat(sync.fill, stop)
            except ForeignRedisError:
                signal.raise_signal(signal.SIGTERM)  # The server stops, and then says why.
                raise

    with ThreadPoolExecutor(1) as thread:
        ended = thread.submit(asyncio.run, work())
        try:
            next(as_completed([started, ended])).result()
            yield
        finally:
            stop.set()
        ended.result()


def _announce(settings: Settings, on_ready: Callable[[str], None]) -> None:
    """Poll the readiness probe, and call `on_ready` with the server's URL once it passes."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    while True:
        connection = http.client.HTTPConnection(host, settings.port)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            connection.request("GET", "/readyz")
            if connection.getresponse().status == 200:
                break
        time.sleep(0.05)
    on_ready(f"http://{f'[{host}]' if ':' in host else host}:{settings.port}")
