"""Everything that intently asks of Redis."""

import hashlib
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any, Final, NamedTuple, Self, cast

import msgspec
from redis.asyncio import RedisCluster
from redis.exceptions import NoScriptError

from intently.contract.errors import check_format
from intently.contract.events import HIDING_TYPES, PASSIVE_TYPES, SEARCH, Event
from intently.contract.settings import Settings
from intently.store import keys
from intently.store.connection import Client, attempt, connect

_READ_SECONDS: Final = 0.5
"""A list waits this long for its history, then falls back."""
_OVERFLOW_SECONDS: Final = 3600

_MERGE: Final = files(__package__).joinpath("merge.lua").read_bytes()
_MERGE_SHA: Final = hashlib.sha1(_MERGE, usedforsecurity=False).hexdigest()
_SWAP: Final = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1
"""
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(list[Event]).decode


class Held(msgspec.Struct, frozen=True):
    """Which archive Redis holds."""

    archive: str
    filling: str
    """Random, and new each time that Redis is found empty, so a flush cannot go unnoticed."""
    end: int | None = None
    """Redis has the rows below this arrival number. None until it has been filled once."""
    format: int = keys.FORMAT


class Posted(NamedTuple):
    """A stretch of the streams."""

    histories: list[tuple[str, list[Event]]]
    entries: dict[str, list[bytes]]
    """The ids of each stream's entries."""


class Store:
    def __init__(self, client: Client, url: str, settings: Settings) -> None:
        self._client = cast(Any, client)  # redis-py types each reply as maybe awaitable.
        self._url = url
        is_cluster = isinstance(client, RedisCluster)
        self._get_all = self._client.mget_nonatomic if is_cluster else self._client.mget
        own_caps = dict.fromkeys((SEARCH, *PASSIVE_TYPES), settings.history_searches)
        caps = own_caps | dict.fromkeys(("", *HIDING_TYPES), settings.history_events)
        self.largest_cap = max(caps.values())
        self._rules = {
            "caps": caps,
            "seconds": settings.history_days * 86_400,
            "overflow": settings.max_batch,
            "overflow_seconds": _OVERFLOW_SECONDS,
        }

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, settings: Settings) -> AsyncIterator[Self]:
        client = await connect(url)
        try:
            yield cls(client, url, settings)
        finally:
            await client.aclose()

    async def histories(self, user_ids: Sequence[str]) -> list[list[Event]]:
        """Each user's newest events, oldest first, in one round trip."""
        async with attempt(self._url, _READ_SECONDS):
            stored = await self._get_all([keys.history(user_id) for user_id in user_ids])
        return [_unpack(packed) if packed else [] for packed in stored]

    async def merge(self, events: Mapping[str, Sequence[Event]], *, posted: bool) -> int:
        """Add events to users' histories and count the new ones. If they were `posted`, and so
        are not from the archive, stream the new ones to it."""
        shards: dict[int, list[str]] = defaultdict(list)
        for user_id in events:
            shards[keys.shard_of(user_id)].append(user_id)
        rules = _pack(self._rules | {"posted": posted})
        calls = []
        for shard, users in shards.items():
            names = [key(user) for user in users for key in (keys.history, keys.overflow)]
            values = [value for user in users for value in (user, _pack(events[user]))]
            calls.append((1 + len(names), keys.stream(shard), *names, rules, *values))
        async with attempt(self._url):
            replies = await self._each("EVALSHA", [(_MERGE_SHA, *call) for call in calls])
            for number, reply in enumerate(replies):
                if isinstance(reply, NoScriptError):  # Only this call did not run.
                    replies[number] = await self._client.eval(_MERGE, *calls[number])
            return sum(_checked(replies))

    async def unarchived(self, most_per_stream: int) -> Posted:
        """The oldest entries of each stream."""
        streams = [keys.stream(shard) for shard in range(keys.SHARDS)]
        async with attempt(self._url):
            calls = [(stream, "-", "+", "COUNT", most_per_stream) for stream in streams]
            replies = dict(zip(streams, _checked(await self._each("XRANGE", calls)), strict=True))
        entries = [fields for reply in replies.values() for _, fields in reply]
        return Posted(
            [(user.decode(), _unpack(own)) for fields in entries for user, own in fields.items()],
            {stream: [entry[0] for entry in reply] for stream, reply in replies.items() if reply},
        )

    async def forget(self, archived: Posted) -> None:
        async with attempt(self._url):
            calls = [(stream, *ids) for stream, ids in archived.entries.items()]
            _checked(await self._each("XDEL", calls))

    async def held(self) -> Held | None:
        async with attempt(self._url, 2 * _READ_SECONDS):
            stored = await self._client.get(keys.HELD)
        if stored is None:
            return None
        check_format("The data in Redis", json.loads(stored).get("format"), keys.FORMAT)
        return msgspec.json.decode(stored, type=Held)

    async def swap_held(self, old: Held | None, new: Held) -> bool:
        """Record `new`, unless the record is no longer `old`."""
        values = msgspec.json.encode(old) if old else b"", msgspec.json.encode(new)
        async with attempt(self._url):
            return bool(await self._client.eval(_SWAP, 1, keys.HELD, *values))

    async def _each(self, command: str, calls: Sequence[Sequence[Any]]) -> list[Any]:
        """Run a command several times in one round trip. A call that failed gives its error."""
        pipeline = self._client.pipeline(transaction=False)
        for call in calls:
            pipeline.execute_command(command, *call)
        return list(await pipeline.execute(raise_on_error=False))


def _checked(replies: list[Any]) -> list[Any]:
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies
