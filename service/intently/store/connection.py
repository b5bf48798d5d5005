"""Connecting to one Redis server or a cluster, and translating its failures into StoreError."""

import asyncio
import hashlib
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any, Final, NamedTuple, Self

from redis.exceptions import (
    AuthenticationError,
    NoScriptError,
    OutOfMemoryError,
    RedisClusterException,
    RedisError,
)

from intently.errors import DeniedError, FullError, StoreError
from intently.store.link import Link, checked

Call = tuple[Sequence[str], Sequence[Any]]
"""A script's keys and arguments."""

READ_SECONDS: Final = 0.5
"""How long a recommendation request waits for its history before it falls back. A round value."""
_TIMEOUT_SECONDS: Final = 5
"""The deadline of other calls and of connecting. A round value."""
_RECONNECT_SECONDS: Final = 1
"""The least time between reconnections, so that a burst of failures causes one. A round value."""


class Script(NamedTuple):
    source: bytes
    sha: str


def script(*names: str) -> Script:
    """Concatenate Lua files of this package into one script."""
    source = b"".join(files(__package__).joinpath(name).read_bytes() for name in names)
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest())


class Connection:
    """Each method is one round trip, and raises StoreError if it fails or takes too long.

    It connects when first used, and after any failure connects to the URL again. That leads to the
    new master after a fail-over behind one address, and to a cluster whose nodes have all moved.
    """

    def __init__(self, url: str, replicas: int) -> None:
        self._url, self._replicas = url, replicas
        self._link: Link | None = None
        self._connecting: asyncio.Task[Link] | None = None
        self._connected_at = 0.0
        self._retired: dict[Link, asyncio.Task[None]] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, replicas: int = 0) -> AsyncIterator[Self]:
        connection = cls(url, replicas)
        try:
            yield connection
        finally:
            await connection._close()

    async def get_quickly(self, names: Sequence[str], seconds: float) -> Any:
        """MGET on a dedicated connection, for short reads that must not wait behind writes."""
        async with self._attempt(seconds) as link:
            return await link.get_quickly(names)

    async def get_all(self, names: Sequence[str], seconds: float = _TIMEOUT_SECONDS) -> Any:
        async with self._attempt(seconds) as link:
            return await link.get_all(names)

    async def call(self, *command: Any) -> Any:
        async with self._attempt() as link:
            return await link.call(command)

    async def calls(
        self, calls: Sequence[Sequence[Any]], seconds: float = _TIMEOUT_SECONDS
    ) -> list[Any]:
        """Send the commands as one pipeline, and return their replies."""
        async with self._attempt(seconds) as link:
            return checked(await link.pipeline(calls))

    async def run(self, lua: Script, calls: Sequence[Call], replicated: bool = False) -> list[Any]:
        """Run a script once per call, in one pipeline. If `replicated`, WAIT for the replicas."""
        wait_keys = [names[0] for names, _ in calls] if replicated and self._replicas else []
        flat = [(len(names), *names, *values) for names, values in calls]
        async with self._attempt() as link:
            replies = await link.pipeline([("EVALSHA", lua.sha, *call) for call in flat], wait_keys)
            if missed := [n for n, reply in enumerate(replies) if isinstance(reply, NoScriptError)]:
                retried = await link.pipeline(
                    [("EVAL", lua.source, *flat[n]) for n in missed], wait_keys
                )
                for number, reply in zip(missed, retried, strict=True):
                    replies[number] = reply
            return checked(replies)

    @asynccontextmanager
    async def _attempt(self, seconds: float = _TIMEOUT_SECONDS) -> AsyncIterator[Link]:
        """Yield the client (a `Link`) under a deadline. On failure, reconnect and raise
        StoreError."""
        try:
            async with asyncio.timeout(seconds):
                yield self._link or await asyncio.shield(self._reconnect())
        except (RedisError, RedisClusterException, OSError) as error:
            translated = _translated(error, self._url)
            may_reconnect = time.monotonic() > self._connected_at + _RECONNECT_SECONDS
            if self._link and may_reconnect and not isinstance(translated, FullError):
                self._reconnect()
            raise translated from error

    def _reconnect(self) -> asyncio.Task[Link]:
        """Connect in the background. Until that succeeds, the previous client stays in use."""

        async def link() -> Link:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                new = await Link.to(self._url, self._replicas)
            if self._link:
                self._retired[self._link] = asyncio.create_task(self._retire(self._link))
            self._link, self._connected_at = new, time.monotonic()
            return new

        if self._connecting is None or self._connecting.done():
            self._connecting = asyncio.create_task(link())
            # Reading the exception keeps asyncio from logging it.
            self._connecting.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._connecting

    async def _retire(self, link: Link) -> None:
        await asyncio.sleep(_TIMEOUT_SECONDS)  # By then the old client's calls have ended.
        await link.close()
        del self._retired[link]

    async def _close(self) -> None:
        tasks = [*filter(None, [self._connecting]), *self._retired.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for link in filter(None, [self._link, *self._retired]):
            await link.close()


def _translated(error: Exception, url: str) -> StoreError:
    if isinstance(error, OutOfMemoryError):
        return FullError("Redis is full, so nothing can be stored. Raise its maxmemory.")
    if "MISCONF" in str(error):
        return FullError(
            "Redis cannot write to its disk, so nothing can be stored. Make room on it."
        )
    place = re.sub(r"//.*@", "//", url).partition("?")[0]  # Without the password.
    if isinstance(error, AuthenticationError):
        return DeniedError(f"Redis at {place} refuses the user or the password. Check the URL.")
    cause = str(error).rstrip(".") or "no answer in time"
    return StoreError(
        f"Redis at {place} is not available: {cause}. "
        "Check that it is running and that the URL is right."
    )
