"""Connecting to one Redis server or a cluster, and putting its failures in our terms."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Final

from redis.asyncio import BlockingConnectionPool, Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as LostConnection
from redis.exceptions import RedisClusterException, RedisError

from intently.contract.errors import InputError, StoreError

Client = Redis | RedisCluster

_TIMEOUT_SECONDS: Final = 5


async def connect(url: str) -> Client:
    options: dict[str, Any] = {
        "socket_timeout": None,  # `attempt` sets one deadline, which costs less than one a read.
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
    async with attempt(url):
        try:
            if not (await server.info("cluster")).get("cluster_enabled"):
                return server
        except BaseException:
            await server.aclose()
            raise
        await server.aclose()
        return await RedisCluster.from_url(url, **options).initialize()


@asynccontextmanager
async def attempt(url: str, seconds: float = _TIMEOUT_SECONDS) -> AsyncIterator[None]:
    """Any failure of Redis in the block, or its taking longer than `seconds`, is a StoreError."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except (RedisError, RedisClusterException, OSError) as error:
        place = re.sub(r"//.*@", "//", url).partition("?")[0]  # Without the password.
        cause = str(error).rstrip(".") or "no answer in time"
        raise StoreError(
            f"Redis at {place} is not available: {cause}. "
            "Check that it is running and that the URL is right."
        ) from error
