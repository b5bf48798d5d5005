"""Everything that intently asks of Redis, and the record of what Redis holds."""

import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final, Self

import msgspec

from intently.config.settings import Settings
from intently.domain.events import SHARDS
from intently.errors import check_format
from intently.store import keys
from intently.store.changes import Changes
from intently.store.connection import READ_SECONDS, Connection
from intently.store.erasures import Erasures
from intently.store.histories import Histories
from intently.store.jobs import Queue
from intently.store.posting import Poster
from intently.store.streams import Streams

_SWAP: Final = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1
"""
_CANARIES: Final = [keys.canary(shard) for shard in range(SHARDS)]
_CANARY_LIFE: Final = 1 / 50
"""As a share of a history's: a week by default. A clock that jumps less far expires only the
histories that were nearly due, and a stop that lasts longer costs one refill."""
_RENEWAL_SECONDS: Final = 60


class Watermark(msgspec.Struct, frozen=True):
    """Which archive Redis holds."""

    archive: str
    filling: str
    """Random, and new each time that Redis has lost data, so a flush cannot go unnoticed."""
    end: int | None = None
    """Redis has the rows below this arrival number. None until it has been filled once."""
    format: int = keys.FORMAT

    def holds(self, archive_end: int) -> bool:
        return self.format == keys.FORMAT and self.end is not None and self.end >= archive_end


class Store:
    def __init__(self, redis: Connection, settings: Settings, secret: str) -> None:
        self.redis, self.jobs, self.changes = redis, Queue(redis), Changes(redis)
        self.histories, self.streams = Histories(redis, settings), Streams(redis)
        self.post = Poster(redis, self.histories, settings, secret)
        self.erasures = Erasures(redis, self.histories, secret)
        self._canary_seconds = round(settings.history_days * 86_400 * _CANARY_LIFE)

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, settings: Settings, secret: str) -> AsyncIterator[Self]:
        """`secret` is the archive's. Redis need not be up yet."""
        async with Connection.open(url, settings.redis_replicas) as redis:
            yield cls(redis, settings, secret)

    async def watermark(self) -> Watermark | None:
        (stored,) = await self.redis.get_quickly([keys.HELD], 2 * READ_SECONDS)
        if stored is None:
            return None
        if (found := json.loads(stored).get("format")) not in range(1, keys.FORMAT):
            check_format("The data in Redis", found, keys.FORMAT)
        return msgspec.json.decode(stored, type=Watermark)

    async def check_room(self) -> None:
        """Raises FullError. These writes change nothing, but a full Redis refuses them."""
        await self.redis.calls([("SETRANGE", name, 0, "") for name in _CANARIES], 2 * READ_SECONDS)

    async def has_canaries(self) -> bool:
        """Whether every shard has kept its histories since `start_afresh`."""
        return all(await self.redis.get_quickly(_CANARIES, 2 * READ_SECONDS))

    async def renew_canaries(self) -> bool:
        """As `has_canaries`, and keeps them from expiring."""
        life = self._canary_seconds
        left = await self.redis.calls([("TTL", name) for name in _CANARIES], 2 * READ_SECONDS)
        if min(left) < 0:
            return False
        if any(abs(life - seconds) > _RENEWAL_SECONDS for seconds in left):
            await self.redis.calls([("EXPIRE", name, life) for name in _CANARIES])
        return True

    async def start_afresh(self, old: Watermark | None, archive: str) -> None:
        """Record that Redis belongs to `archive`, and must be filled."""
        if await self.swap_watermark(old, Watermark(archive, secrets.token_hex(8))):
            await self.redis.calls(
                [("SET", name, 1, "EX", self._canary_seconds) for name in _CANARIES]
            )

    async def swap_watermark(self, old: Watermark | None, new: Watermark) -> bool:
        encode = msgspec.json.encode
        return await self.swap(keys.HELD, encode(old) if old else None, encode(new))

    async def swap(self, key: str, old: bytes | None, new: bytes) -> bool:
        """Set a key, unless its value is no longer `old`."""
        return bool(await self.redis.call("EVAL", _SWAP, 1, key, old or b"", new))
