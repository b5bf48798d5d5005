"""Everything that intently asks of Redis."""

import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final, NamedTuple, Self

import msgspec

from intently.contract.errors import check_format
from intently.contract.events import SHARDS, Event
from intently.contract.settings import Settings
from intently.store import keys
from intently.store.changes import Changes
from intently.store.connection import READ_SECONDS, Connection
from intently.store.histories import Histories
from intently.store.jobs import Queue

_SWAP: Final = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1
"""
_STREAMS: Final = [keys.stream(shard) for shard in range(SHARDS)]
_MARKS: Final = [keys.mark(shard) for shard in range(SHARDS)]
_unpack = msgspec.msgpack.Decoder(list[Event] | int).decode


class Held(msgspec.Struct, frozen=True):
    """Which archive Redis holds."""

    archive: str
    filling: str
    """Random, and new each time that Redis has lost data, so a flush cannot go unnoticed."""
    end: int | None = None
    """Redis has the rows below this arrival number. None until it has been filled once."""
    format: int = keys.FORMAT


class Posted(NamedTuple):
    """A stretch of the streams."""

    histories: list[tuple[str, list[Event]]]
    """Those that came before their user's erasure, if there is one."""
    erasures: dict[str, int]
    """Each erased user's time."""
    afterwards: list[tuple[str, list[Event]]]
    entries: dict[str, list[bytes]]
    """The ids of each stream's entries."""


class Store:
    def __init__(self, redis: Connection, settings: Settings, secret: str) -> None:
        self.redis, self.jobs = redis, Queue(redis)
        self.histories, self.changes = Histories(redis, settings, secret), Changes(redis)

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, settings: Settings, secret: str) -> AsyncIterator[Self]:
        """`secret` is the archive's."""
        async with Connection.open(url, settings.redis_replicas) as redis:
            yield cls(redis, settings, secret)

    async def unarchived(self, most_per_stream: int) -> Posted:
        """The oldest entries of each stream."""
        calls = [("XRANGE", stream, "-", "+", "COUNT", most_per_stream) for stream in _STREAMS]
        replies = dict(zip(_STREAMS, await self.redis.calls(calls), strict=True))
        ids = {stream: [entry_id for entry_id, _ in own] for stream, own in replies.items() if own}
        fields = (field for own in replies.values() for _, each in own for field in each.items())
        entries = [(user.decode(), _unpack(packed)) for user, packed in fields]
        erased = {user: (n, own) for n, (user, own) in enumerate(entries) if isinstance(own, int)}
        posted = Posted([], {user: time for user, (_, time) in erased.items()}, [], ids)
        for n, (user, own) in enumerate(entries):
            if isinstance(own, list):
                is_later = user in erased and n > erased[user][0]
                (posted.afterwards if is_later else posted.histories).append((user, own))
        return posted

    async def forget(self, archived: Posted) -> None:
        lasts = {stream: ids[-1] for stream, ids in archived.entries.items()}
        trims = [("XTRIM", stream, "MINID", last) for stream, last in lasts.items()]
        await self.redis.calls([*trims, *(("XDEL", *each) for each in lasts.items())])

    async def backlog(self) -> int:
        """Entries that wait to be archived. Each is up to ten events of one user and post."""
        return sum(await self.redis.calls([("XLEN", name) for name in _STREAMS], 2 * READ_SECONDS))

    async def held(self) -> Held | None:
        (stored,) = await self.redis.get_all([keys.HELD], 2 * READ_SECONDS)
        if stored is None:
            return None
        check_format("The data in Redis", json.loads(stored).get("format"), keys.FORMAT)
        return msgspec.json.decode(stored, type=Held)

    async def check_room(self) -> None:
        """Raises FullError. These writes change nothing, but a full Redis refuses them."""
        await self.redis.calls([("SETRANGE", name, 0, "") for name in _MARKS], 2 * READ_SECONDS)

    async def is_whole(self) -> bool:
        """Whether every shard has lasted since `start_afresh`."""
        return all(await self.redis.get_all(_MARKS, 2 * READ_SECONDS))

    async def start_afresh(self, old: Held | None, archive: str) -> None:
        """Record that Redis belongs to `archive`, and must be filled."""
        if await self.swap_held(old, Held(archive, secrets.token_hex(8))):
            await self.redis.calls([("SET", name, 1) for name in _MARKS])

    async def swap_held(self, old: Held | None, new: Held) -> bool:
        encode = msgspec.json.encode
        return await self.swap(keys.HELD, encode(old) if old else None, encode(new))

    async def swap(self, key: str, old: bytes | None, new: bytes) -> bool:
        """Set a key, unless its value is no longer `old`."""
        return bool(await self.redis.call("EVAL", _SWAP, 1, key, old or b"", new))
