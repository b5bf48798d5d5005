"""The stream that carries updates of the live statistics from the worker to the servers."""

from typing import Final, NamedTuple

from intently.store import keys
from intently.store.connection import Connection

_AT_ONCE: Final = 4
"""Bounds one reply, as an update can have a few megabytes."""


class Published(NamedTuple):
    lineage: str
    start: int
    end: int
    """The update covers the archive's rows from `start` up to this arrival number."""
    encoded: bytes


class Updates:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    async def append(self, update: Published) -> None:
        origin = f"{update.lineage} {update.start}"
        await self._redis.call("XADD", keys.STATISTICS, f"{update.end}-0", origin, update.encoded)

    async def after(self, end: int) -> list[Published]:
        """The first few updates that go beyond `end`."""
        entries = await self._redis.call("XRANGE", keys.STATISTICS, end + 1, "+", "COUNT", _AT_ONCE)
        return [
            Published(lineage, int(start), int(name.partition(b"-")[0]), encoded)
            for name, fields in entries
            for origin, encoded in fields.items()
            for lineage, start in [origin.decode().split()]
        ]

    async def count(self) -> int:
        return int(await self._redis.call("XLEN", keys.STATISTICS))

    async def keep_newest(self, count: int) -> None:
        await self._redis.call("XTRIM", keys.STATISTICS, "MAXLEN", count)

    async def clear(self) -> None:
        await self._redis.call("DEL", keys.STATISTICS)
