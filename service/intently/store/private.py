"""The Redis server that `intently serve` runs for itself when it is given none."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Final, Self
from urllib.parse import quote

import redis

from intently.errors import InputError, StoreError
from intently.util.disk import claimed

_OPTIONS: Final = {
    "port": "0",
    "unixsocketperm": "700",
    "appendonly": "yes",
    "appendfsync": "always",
    "aof-use-rdb-preamble": "no",  # A snapshot would keep the deleted entries of a stream.
    "save": "",
    "maxmemory-policy": "noeviction",
    "logfile": "redis.log",
    "loglevel": "warning",
}
_EXIT_WITH_PARENT: Final = 'exec 3<&0; (read _ <&3; kill 0) & exec "$@"'
"""A shell wrapper that ends its command when standard input closes, as it does even if this process
gets `kill -9`."""
_STOP_SECONDS: Final = 10
"""How long Redis gets to shut down before it is killed. A round value."""
_INSTALLERS: Final = {
    "apt-get": "sudo apt-get install redis-server",
    "brew": "brew install redis",
    "dnf": "sudo dnf install valkey",
    "apk": "apk add redis",
}


class PrivateRedis:
    """A child Redis that listens on a Unix socket for this user only, and fsyncs every write."""

    def __init__(self, program: str, folder: Path, socket: Path, lock: IO[str]) -> None:
        self.url = f"unix://{quote(str(socket))}"
        self._folder, self._lock = folder, lock
        options = _OPTIONS | {"unixsocket": str(socket)}
        self._command = [program, *(w for name, v in options.items() for w in (f"--{name}", v))]
        self._process = self._start()

    @classmethod
    @contextmanager
    def running(cls, folder: Path) -> Iterator[Self]:
        program = find_program()
        if not os.access(folder.parent, os.W_OK):
            raise InputError(
                f"{folder.parent} is read-only, so the private Redis has nowhere to keep events. "
                "Make it writable, or give --redis URL: a server then only reads its home."
            )
        folder.mkdir(exist_ok=True)
        busy = (
            f"Another `intently serve` is using {folder.parent}. Stop it, use --workers for more "
            "processes, or give both the same --redis."
        )
        # The wait lets the Redis of a server that was just killed finish. The socket is not in
        # the home, because a socket's path may have only about 100 bytes.
        with (
            claimed(folder / "lock", busy, wait_seconds=3) as lock,
            tempfile.TemporaryDirectory(prefix="intently-") as sockets,
        ):
            server = cls(program, folder, Path(sockets) / "redis.sock", lock)
            try:
                server._wait_until_loaded()
                yield server
            finally:
                server._stop()

    def revive(self) -> None:
        """Start Redis again if it has died."""
        if self._process.poll() is not None:
            self._process.communicate()
            self._process = self._start()

    def rewrite_files(self) -> None:
        """Rewrite the append-only file, which drops deleted data from disk, and wait for that."""

        def finished() -> dict[str, Any]:
            while True:
                state: Any = client.info("persistence")
                if not state["aof_rewrite_in_progress"] and not state["aof_rewrite_scheduled"]:
                    return dict(state)
                time.sleep(0.02)

        try:
            with redis.Redis.from_url(self.url) as client:
                finished()  # A rewrite that is under way may have begun too early.
                client.bgrewriteaof()
                is_done = finished()["aof_last_bgrewrite_status"] == "ok"
        except redis.RedisError as error:
            raise StoreError(f"The private Redis did not rewrite its files: {error}") from error
        if not is_done:
            raise StoreError(f"The private Redis could not rewrite its files. {self._log_tail()}")

    def _stop(self) -> None:
        try:
            self._process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:  # It has synced every write already.
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            ["/bin/sh", "-c", _EXIT_WITH_PARENT, "sh", *self._command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            cwd=self._folder,
            env=os.environ | {"LC_ALL": "C"},  # Redis 7.2 and later stop if a locale is missing.
            pass_fds=[self._lock.fileno()],  # No second Redis may open these files while it lives.
            start_new_session=True,  # Ctrl-C must not reach it before the last events are archived.
        )

    def _wait_until_loaded(self) -> None:
        with redis.Redis.from_url(self.url) as client:
            while self._process.poll() is None:
                with suppress(redis.ConnectionError):
                    client.ping()
                    return
                time.sleep(0.01)
        raise StoreError(
            f"The private Redis did not start. {self._log_tail()} If its files are damaged, move "
            "the home's folder `redis` aside: it is filled again from the archive, and only what "
            "was posted in the last second before a crash can be lost."
        )

    def _log_tail(self) -> str:
        log = self._folder / "redis.log"
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        return f"Its log ends: {lines[-1].partition('# ')[2].rstrip('.')}." if lines else ""


def check_files(folder: Path) -> None:
    """Raise what `serve` would raise for the private Redis's files, by starting one on a copy."""
    with tempfile.TemporaryDirectory(prefix="intently-") as scratch:
        copy = shutil.copytree(folder, Path(scratch) / "redis", copy_function=shutil.copyfile)
        with PrivateRedis.running(copy):
            pass


def find_program() -> str:
    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        return str(Path(program).absolute())
    installers = (command for tool, command in _INSTALLERS.items() if shutil.which(tool))
    default = _INSTALLERS["brew" if sys.platform == "darwin" else "apt-get"]
    raise InputError(
        f"There is no redis-server on PATH. Install it with `{next(installers, default)}`, "
        "or use a running one with --redis URL."
    )
