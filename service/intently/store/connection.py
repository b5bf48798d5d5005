"""Connecting to one Redis server or a cluster, and putting its failures in our terms."""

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
"""A list waits this long for its history, then falls back."""
_TIMEOUT_SECONDS: Final = 5
_RELINK_SECONDS: Final = 1
"""A link is not replaced sooner than this."""


class Script(NamedTuple):
    source: bytes
    sha: str


def script(*names: str) -> Script:
    """The Lua files of this package, end to end."""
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
        self._linking: asyncio.Task[Link] | None = None
        self._linked_at = 0.0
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
        """As `get_all`, for short reads that must not wait behind writes."""
        async with self._attempt(seconds) as link:
            return await link.get_quickly(names)

    async def get_all(self, names: Sequence[str], seconds: float = _TIMEOUT_SECONDS) -> Any:
        async with self._attempt(seconds) as link:
            return await link.get_all(names)

    async def call(self, *words: Any) -> Any:
        async with self._attempt() as link:
            return await link.call(words)

    async def calls(
        self, calls: Sequence[Sequence[Any]], seconds: float = _TIMEOUT_SECONDS
    ) -> list[Any]:
        async with self._attempt(seconds) as link:
            return checked(await link.pipeline(calls))

    async def run(self, lua: Script, calls: Sequence[Call], replicated: bool = False) -> list[Any]:
        """A `replicated` script's writes are waited for until the replicas have them."""
        waited = [names[0] for names, _ in calls] if replicated and self._replicas else []
        flat = [(len(names), *names, *values) for names, values in calls]
        async with self._attempt() as link:
            replies = await link.pipeline([("EVALSHA", lua.sha, *call) for call in flat], waited)
            if unrun := [n for n, reply in enumerate(replies) if isinstance(reply, NoScriptError)]:
                again = await link.pipeline([("EVAL", lua.source, *flat[n]) for n in unrun], waited)
                for number, reply in zip(unrun, again, strict=True):
                    replies[number] = reply
            return checked(replies)

    @asynccontextmanager
    async def _attempt(self, seconds: float = _TIMEOUT_SECONDS) -> AsyncIterator[Link]:
        try:
            async with asyncio.timeout(seconds):
                yield self._link or await asyncio.shield(self._relink())
        except (RedisError, RedisClusterException, OSError) as error:
            translated = _translated(error, self._url)
            is_settled = time.monotonic() > self._linked_at + _RELINK_SECONDS
            if self._link and is_settled and not isinstance(translated, FullError):
                self._relink()
            raise translated from error

    def _relink(self) -> "asyncio.Task[Link]":
        """Connect in the background. Until that succeeds, the former link is used."""

        async def link() -> Link:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                new = await Link.to(self._url, self._replicas)
            if self._link:
                self._retired[self._link] = asyncio.create_task(self._retire(self._link))
            self._link, self._linked_at = new, time.monotonic()
            return new

        if self._linking is None or self._linking.done():
            self._linking = asyncio.create_task(link())
            # Reading the exception keeps asyncio from logging it.
            self._linking.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._linking

    async def _retire(self, link: Link) -> None:
        await asyncio.sleep(_TIMEOUT_SECONDS)  # By then its calls have ended.
        await link.close()
        del self._retired[link]

    async def _close(self) -> None:
        tasks = [*filter(None, [self._linking]), *self._retired.values()]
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
