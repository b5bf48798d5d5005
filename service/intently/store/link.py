"""redis-py's client for one server or for a cluster, behind the same few calls."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Final, Self

from redis.asyncio import BlockingConnectionPool, Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as LostConnection
from redis.exceptions import RedisError

from intently.errors import InputError

_WAIT_MS: Final = 1_000
"""How long a write waits for the replicas to confirm it. A round value."""
_MOST_IN_FLIGHT: Final = 48
"""Bounds concurrent round trips. The cluster client raises beyond 100 connections a node, where it
should wait, so this is a round value well below that."""


class Link:
    def __init__(self, client: Redis | RedisCluster, replicas: int) -> None:
        self._client: Any = client  # redis-py types each reply as maybe awaitable.
        self._replicas, self._in_flight = replicas, asyncio.Semaphore(_MOST_IN_FLIGHT)
        # Serving reads on a dedicated connection, as redis-py's client costs more than Redis does.
        pool = getattr(client, "connection_pool", None)  # A cluster has none.
        self._reader = pool.make_connection() if pool else None
        self._reading = asyncio.Lock()

    @classmethod
    async def to(cls, url: str, replicas: int) -> Self:
        options: dict[str, Any] = {
            "socket_timeout": None,  # `Connection` sets one deadline, which is cheaper than many.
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
        try:
            if not (await server.info("cluster")).get("cluster_enabled"):
                return cls(server, replicas)
        except BaseException:
            await server.aclose()
            raise
        await server.aclose()
        return cls(await RedisCluster.from_url(url, **options).initialize(), replicas)

    async def close(self) -> None:
        await self._client.aclose()
        if self._reader:
            await self._reader.disconnect(nowait=True)

    async def get_quickly(self, names: Sequence[str]) -> Any:
        async with self._reading:
            if self._reader is None:
                return await self._client.mget_nonatomic(names)
            with suppress(LostConnection):  # Redis may have closed it while it was idle.
                await self._reader.send_command("MGET", *names)
                return await self._reader.read_response()
        return await self.get_all(names)

    async def get_all(self, names: Sequence[str]) -> Any:
        async with self._in_flight:
            return await (self._client.mget if self._reader else self._client.mget_nonatomic)(names)

    async def call(self, command: Sequence[Any]) -> Any:
        async with self._in_flight:
            return await self._client.execute_command(*command)

    async def pipeline(self, calls: Sequence[Sequence[Any]], keys: Sequence[str] = ()) -> list[Any]:
        """Send commands as one pipeline. A failed command's reply is its exception.

        The pipeline ends with a WAIT for the replicas of `keys`, since WAIT covers only the writes
        of its own connection.
        """
        pipeline = self._client.pipeline(transaction=False)
        for call in calls:
            pipeline.execute_command(*call)
        if isinstance(self._client, RedisCluster):
            for node in set(map(self._client.get_node_from_key, keys)):
                pipeline.execute_command("WAIT", self._replicas, _WAIT_MS, target_nodes=node)
        elif keys:
            pipeline.execute_command("WAIT", self._replicas, _WAIT_MS)
        async with self._in_flight:
            replies = list(await pipeline.execute(raise_on_error=False))
        if any(copies < self._replicas for copies in checked(replies[len(calls) :])):
            raise RedisError("too few replicas confirmed the write")
        return replies[: len(calls)]


def checked(replies: list[Any]) -> list[Any]:
    """Return a pipeline's replies, or raise the first that is an error."""
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies
