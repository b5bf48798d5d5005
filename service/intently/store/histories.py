"""Users' histories in Redis: reading them, and editing them with optimistic concurrency."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from itertools import batched, chain
from typing import Final, NamedTuple

import msgspec

from intently.config.settings import Settings
from intently.domain.events import Event, shard_of
from intently.errors import StoreError
from intently.store import keys
from intently.store.caps import capped
from intently.store.connection import READ_SECONDS, Connection, script
from intently.store.encoding import Rewrite, decode

BYTES_PER_TRIP: Final = 2**19
"""Bounds the histories that one round trip's scripts handle. A script blocks Redis, and this many
bytes take it up to about 30 ms."""
USERS_PER_READ: Final = 64
"""Bounds the size of one MGET's reply. A round value."""
_REPLACE: Final = script("history.lua", "replace.lua")
_OVERFLOW_SECONDS: Final = 3600
"""How long an event that left its history is still recognised as a duplicate. A round value."""
_TRIES: Final = 20
"""Attempts at an edit that keeps conflicting with other writes. A round value."""

Edit = Callable[[str, list[Event]], list[Event]]
"""Takes a user's id and history, and returns the new history."""


class Reading(NamedTuple):
    """What a recommendation request needs from Redis."""

    histories: list[list[Event]]
    """Each user's newest events, oldest first."""
    version: int
    """The catalogue version: the time of the newest item change."""
    is_filled: bool
    """Whether the backfill is complete. False while Redis lacks histories that the archive has."""


class Histories:
    def __init__(self, redis: Connection, settings: Settings) -> None:
        self._redis, self._settings = redis, settings
        self._script_config = msgspec.msgpack.encode(
            {
                "seconds": settings.history_days * 86_400,
                "overflow": settings.max_batch,
                "overflow_seconds": _OVERFLOW_SECONDS,
            }
        )

    async def read(self, user_ids: Iterable[str]) -> Reading:
        """Read histories, the catalogue version and the backfill's state in one round trip."""
        user_ids = list(user_ids)
        canary = keys.canary(shard_of(user_ids[0]) if user_ids else 0)
        names = [keys.VERSION, keys.HELD, canary, *map(keys.history, user_ids)]
        version, watermark, has_canary, *stored = await self._redis.get_quickly(names, READ_SECONDS)
        is_filled = (
            bool(watermark and has_canary) and msgspec.json.decode(watermark).get("end") is not None
        )
        return Reading(list(map(decode, stored)), int(version or 0), is_filled)

    async def of(self, user_ids: Iterable[str]) -> dict[str, list[Event]]:
        """The capped histories of these users. Users without a history are left out."""
        found: dict[str, list[Event]] = {}
        for chunk in batched(user_ids, USERS_PER_READ):
            stored = zip(chunk, await self._stored(chunk), strict=True)
            found |= {user: capped(decode(raw), self._settings) for user, raw in stored if raw}
        return found

    async def edit(
        self,
        user_ids: Iterable[str],
        edit: Edit,
        *,
        remember_dropped: bool = False,
        users_per_read: int = USERS_PER_READ,
        after_read: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Edit histories and apply their caps, with optimistic concurrency.

        Events appended meanwhile are kept; after any other concurrent change the edit is retried.
        With `remember_dropped`, a retry of an event that leaves its history is still recognised as
        a duplicate.
        """
        pending = list(user_ids)
        for _ in range(_TRIES):
            conflicts: list[str] = []
            for chunk in batched(pending, users_per_read):
                stored = await self._stored(chunk)
                if after_read:
                    await after_read()
                rewrites, size = {}, 0
                for user_id, raw in zip(chunk, stored, strict=True):
                    history = decode(raw)
                    if (edited := capped(edit(user_id, history), self._settings)) != history:
                        dropped = list(set(history) - set(edited)) if remember_dropped else []
                        rewrites[user_id] = Rewrite.of(raw, edited, dropped)
                        size += len(rewrites[user_id].history)
                    if (size := size + len(raw)) > BYTES_PER_TRIP:
                        conflicts += await self._replace(rewrites)
                        rewrites, size = {}, 0
                conflicts += await self._replace(rewrites)
            if not (pending := conflicts):
                return
        raise StoreError("A history changes faster than it can be rewritten. Try again.")

    async def _stored(self, user_ids: Sequence[str]) -> list[bytes]:
        return [raw or b"" for raw in await self._redis.get_all(list(map(keys.history, user_ids)))]

    async def _replace(self, rewrites: Mapping[str, Rewrite]) -> list[str]:
        """Write the edited histories, and return the users whose writes conflicted."""
        if not rewrites:
            return []
        shards = by_shard(rewrites)
        calls = [
            (
                keys.of_users(shard, users),
                [self._script_config, *chain(*map(rewrites.__getitem__, users))],
            )
            for shard, users in shards.items()
        ]
        replies = await self._redis.run(_REPLACE, calls, replicated=True)
        return [
            users[number - 1]
            for users, numbers in zip(shards.values(), replies, strict=True)
            for number in numbers
        ]


def by_shard(user_ids: Iterable[str]) -> dict[int, list[str]]:
    shards = defaultdict(list)
    for user_id in user_ids:
        shards[shard_of(user_id)].append(user_id)
    return shards
