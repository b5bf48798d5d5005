"""The facade over all uses of Redis, and the watermark that records how far it is backfilled."""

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
from intently.store.updates import Updates

_COMPARE_AND_SET: Final = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1
"""
_CANARIES: Final = [keys.canary(shard) for shard in range(SHARDS)]
"""One expiring sentinel key for each shard. A missing one shows that histories may be lost."""
_CANARY_TTL_SHARE: Final = 1 / 50
"""A canary's TTL as a share of a history's: a round value, a week by default. A smaller clock jump
expires only the histories that were nearly due, and a longer downtime costs one backfill."""
_RENEWAL_SECONDS: Final = 60
"""How far a canary's TTL may run down before it is renewed, to save writes. A round value."""


class Watermark(msgspec.Struct, frozen=True):
    """Which archive Redis was backfilled from, and up to which row."""

    archive: str
    """The archive's id."""
    filling: str
    """A random id of the backfill, new whenever Redis has lost data, so no flush goes unnoticed."""
    end: int | None = None
    """Redis has the archive's rows below this row number. None until the first backfill ends."""
    format: int = keys.FORMAT
    event_types: str | msgspec.UnsetType = msgspec.UNSET
    """The archive's event types at the backfill, as JSON."""

    def holds(self, archive_end: int) -> bool:
        return self.format == keys.FORMAT and self.end is not None and self.end >= archive_end


class Store:
    def __init__(self, redis: Connection, settings: Settings, secret: str) -> None:
        self.redis, self.jobs, self.changes = redis, Queue(redis), Changes(redis)
        self.histories, self.streams = Histories(redis, settings), Streams(redis)
        self.updates = Updates(redis)
        self.post = Poster(redis, self.histories, settings, secret)
        self.erasures = Erasures(redis, self.histories, secret)
        self._canary_seconds = round(settings.history_days * 86_400 * _CANARY_TTL_SHARE)

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, settings: Settings, secret: str) -> AsyncIterator[Self]:
        """Open a store; Redis need not be up yet. `secret` is the archive's key for hashing ids."""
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
        """Raise FullError if Redis is full. It probes with writes that change nothing."""
        await self.redis.calls([("SETRANGE", name, 0, "") for name in _CANARIES], 2 * READ_SECONDS)

    async def has_canaries(self) -> bool:
        """Whether every shard has kept its histories since `start_afresh`."""
        return all(await self.redis.get_quickly(_CANARIES, 2 * READ_SECONDS))

    async def renew_canaries(self) -> bool:
        """Extend the canaries' TTL. Returns False if any shard has lost its canary."""
        full_ttl = self._canary_seconds
        ttls = await self.redis.calls([("TTL", name) for name in _CANARIES], 2 * READ_SECONDS)
        if min(ttls) < 0:
            return False
        if any(abs(full_ttl - seconds) > _RENEWAL_SECONDS for seconds in ttls):
            await self.redis.calls([("EXPIRE", name, full_ttl) for name in _CANARIES])
        return True

    async def start_afresh(self, old: Watermark | None, archive: str) -> None:
        """Reset the watermark and canaries: Redis belongs to `archive`, and needs a full
        backfill."""
        if await self.swap_watermark(old, Watermark(archive, secrets.token_hex(8))):
            await self.redis.calls(
                [("SET", name, 1, "EX", self._canary_seconds) for name in _CANARIES]
            )

    async def swap_watermark(self, old: Watermark | None, new: Watermark) -> bool:
        encode = msgspec.json.encode
        return await self.swap(keys.HELD, encode(old) if old else None, encode(new))

    async def swap(self, key: str, old: bytes | None, new: bytes) -> bool:
        """Compare and set: write `new` only if the key still holds `old`. Returns whether it
        did."""
        return bool(await self.redis.call("EVAL", _COMPARE_AND_SET, 1, key, old or b"", new))
