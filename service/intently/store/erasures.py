"""Erasing users from Redis, and the tombstones that reject their events if they are sent again."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import batched
from typing import Final

from intently.domain.erasure import Tombstone, tombstones, user_key
from intently.domain.events import shard_of
from intently.store import keys
from intently.store.connection import Connection, script
from intently.store.encoding import decode
from intently.store.histories import Histories

_ERASE: Final = script("erase.lua")
_ADD: Final = script("tombstones.lua")
_TOMBSTONES_PER_TRIP: Final = 2_000
"""Bounds how long one round trip blocks Redis. A round value."""


class Erasures:
    def __init__(self, redis: Connection, histories: Histories, secret: str) -> None:
        self._redis, self._histories, self._secret = redis, histories, secret

    async def erase(self, user_id: str) -> None:
        """Erase a user, and the anonymous events of the visitors (anonymous ids) in their history.
        The worker finds any other visitors of theirs in the archive."""
        call = (
            keys.of_users(shard_of(user_id), [user_id]),
            [user_id, user_key(user_id, self._secret)],
        )
        ((time, stored),) = await self._redis.run(_ERASE, [call], replicated=True)
        time, history = int(time), decode(stored)
        visitors = {event.anonymous_id for event in history} - {""}
        await self.add(dict(tombstones(user_id, history, time, self._secret)).items(), visitors)
        await self._histories.edit(
            visitors,
            lambda visitor, events: [
                e for e in events if e.anonymous_id != visitor or e.time > time
            ],
        )

    async def add(self, added: Iterable[Tombstone], visitors: Iterable[str] = ()) -> None:
        """Store tombstones, and delete erased `visitors`' overflow sets, whose keys hold their
        ids."""
        for chunk in batched(visitors, _TOMBSTONES_PER_TRIP):
            await self._redis.calls([("DEL", keys.overflow(visitor)) for visitor in chunk])
        for pairs in batched(added, _TOMBSTONES_PER_TRIP):
            shards: dict[int, list[bytes | int]] = defaultdict(list)
            for key, time in pairs:
                shards[key[0]] += key, time
            calls = [([keys.tombstones(shard)], values) for shard, values in shards.items()]
            await self._redis.run(_ADD, calls, replicated=True)
