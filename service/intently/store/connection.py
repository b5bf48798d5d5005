"""Connecting to one Redis server or a cluster, and putting its failures in our terms."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from typing import Any, Final, NamedTuple, Self

from redis.asyncio import BlockingConnectionPool, Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as LostConnection
from redis.exceptions import NoScriptError, OutOfMemoryError, RedisClusterException, RedisError

from intently.contract.errors import FullError, InputError, StoreError

Client = Redis | RedisCluster
Call = tuple[Sequence[str], Sequence[Any]]
"""A script's keys and arguments."""

READ_SECONDS: Final = 0.5
"""A list waits this long for its history, then falls back."""
_TIMEOUT_SECONDS: Final = 5
_WAIT_MS: Final = 1_000


class Script(NamedTuple):
    source: bytes
    sha: str


def script(name: str) -> Script:
    source = files(__package__).joinpath(name).read_bytes()
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest())


class Connection:
    """Each method is one round trip, and raises StoreError if it fails or takes too long."""

    def __init__(self, client: Client, url: str, replicas: int) -> None:
        self._client: Any = client  # redis-py types each reply as maybe awaitable.
        self._url, self._replicas = url, replicas
        # Lists read through a connection of their own, as the client costs more than Redis does.
        pool = getattr(client, "connection_pool", None)  # A cluster has none.
        self._reader = pool.make_connection() if pool else None
        self._reading = asyncio.Lock()

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, replicas: int = 0) -> AsyncIterator[Self]:
        connection = cls(await _connect(url), url, replicas)
        try:
            yield connection
        finally:
            await connection._client.aclose()
            if connection._reader:
                await connection._reader.disconnect(nowait=True)

    async def get_all(self, names: Sequence[str], seconds: float) -> Any:
        async with _attempt(self._url, seconds):
            if self._reader is None:
                return await self._client.mget_nonatomic(names)
            async with self._reading:
                with suppress(LostConnection):  # Redis may have closed it while it was idle.
                    await self._reader.send_command("MGET", *names)
                    return await self._reader.read_response()
            return await self._client.mget(names)

    async def call(self, *words: Any) -> Any:
        async with _attempt(self._url):
            return await self._client.execute_command(*words)

    async def calls(
        self, calls: Sequence[Sequence[Any]], seconds: float = _TIMEOUT_SECONDS
    ) -> list[Any]:
        async with _attempt(self._url, seconds):
            return _checked(await self._each(calls))

    async def run(self, lua: Script, calls: Sequence[Call], replicated: bool = False) -> list[Any]:
        """A `replicated` script's writes are waited for until the replicas have them."""
        waits_for = [names[0] for names, _ in calls] if replicated and self._replicas else []
        flat = [(len(names), *names, *values) for names, values in calls]
        async with _attempt(self._url):
            replies = await self._each([("EVALSHA", lua.sha, *call) for call in flat], waits_for)
            if unrun := [n for n, reply in enumerate(replies) if isinstance(reply, NoScriptError)]:
                again = await self._each([("EVAL", lua.source, *flat[n]) for n in unrun], waits_for)
                for number, reply in zip(unrun, again, strict=True):
                    replies[number] = reply
            return _checked(replies)

    async def _each(self, calls: Sequence[Sequence[Any]], keys: Sequence[str] = ()) -> list[Any]:
        """A call that failed gives its error. Then waits for the replicas of those `keys`, in the
        same pipeline, since WAIT covers only its own connection's writes."""
        pipeline = self._client.pipeline(transaction=False)
        for call in calls:
            pipeline.execute_command(*call)
        if isinstance(self._client, RedisCluster):
            for node in set(map(self._client.get_node_from_key, keys)):
                pipeline.execute_command("WAIT", self._replicas, _WAIT_MS, target_nodes=node)
        elif keys:
            pipeline.execute_command("WAIT", self._replicas, _WAIT_MS)
        replies = list(await pipeline.execute(raise_on_error=False))
        if any(copies < self._replicas for copies in _checked(replies[len(calls) :])):
            raise RedisError("too few replicas confirmed the write")
        return replies[: len(calls)]


def _checked(replies: list[Any]) -> list[Any]:
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


async def _connect(url: str) -> Client:
    options: dict[str, Any] = {
        "socket_timeout": None,  # `_attempt` sets one deadline, which costs less than one a read.
        "socket_connect_timeout": 2,
        # A post with no id or time is new each time it is sent, so it must not be sent twice.
        "retry": Retry(NoBackoff(), 0, (LostConnection,)),
    }
    try:
        pool = BlockingConnectionPool.from_url(url, timeout=None, **options)
    except ValueError as error:
        raise InputError(
            "--redis must be a URL such as redis://localhost:6379/0, rediss://... or unix://..."
        ) from error
    server = Redis.from_pool(pool)
    async with _attempt(url):
        try:
            if not (await server.info("cluster")).get("cluster_enabled"):
                return server
        except BaseException:
            await server.aclose()
            raise
        await server.aclose()
        return await RedisCluster.from_url(url, **options).initialize()


@asynccontextmanager
async def _attempt(url: str, seconds: float = _TIMEOUT_SECONDS) -> AsyncIterator[None]:
    """Any failure of Redis in the block, or its taking longer than `seconds`, is a StoreError."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except OutOfMemoryError as error:
        raise FullError("Redis is full, so nothing can be stored. Raise its maxmemory.") from error
    except (RedisError, RedisClusterException, OSError) as error:
        place = re.sub(r"//.*@", "//", url).partition("?")[0]  # Without the password.
        cause = str(error).rstrip(".") or "no answer in time"
        raise StoreError(
            f"Redis at {place} is not available: {cause}. "
            "Check that it is running and that the URL is right."
        ) from error
