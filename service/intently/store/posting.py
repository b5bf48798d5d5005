"""Posting events: into their users' histories, and onto the streams to the archive."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import batched, chain
from typing import Final

import msgspec

from intently.config.settings import Settings
from intently.domain.erasure import user_key
from intently.domain.events import NOW, SHARDS, Event
from intently.domain.orders import numbered
from intently.errors import FullError, StoreError
from intently.store import keys
from intently.store.caps import smallest_cap
from intently.store.connection import Connection, script
from intently.store.histories import BYTES_PER_TRIP, USERS_PER_READ, Histories, by_shard
from intently.store.logins import Posted, ids_in, is_login, visits_by_owner, with_times, with_visits

_POST: Final = script("history.lua", "post.lua")
_FLOORS: Final = script("history.lua", "floors.lua")
_EVENTS_PER_TRIP: Final = 500
"""Bounds how long one round trip blocks Redis. A round value."""
_TRIMS_PER_CAP: Final = 20
"""A history may pass its cap by a twentieth, so that few posts pay for trimming. A round value."""
_pack = msgspec.msgpack.Encoder().encode


class Poster:
    def __init__(
        self, redis: Connection, histories: Histories, settings: Settings, secret: str
    ) -> None:
        self._redis, self._histories, self._secret = redis, histories, secret
        self._script_config = {
            "secret": secret,
            "replicas": settings.redis_replicas,
            "seconds": settings.history_days * 86_400,
            "backlog": -(-settings.max_backlog // SHARDS),
            "smallest_cap": smallest_cap(settings),
            "trim_every": max(settings.history_events // _TRIMS_PER_CAP, 1),
        }

    async def __call__(self, events: Iterable[Posted]) -> int:
        """Store events, stitch visitors to the users they log in as, and count the new events."""
        logins: dict[str, dict[str, None]] = defaultdict(dict)  # Each visitor's users, in order.
        floors: dict[str, int] = {}
        accepted = 0
        for chunk in batched(numbered(events), _EVENTS_PER_TRIP):
            for user_id, event in chunk:
                if is_login(user_id, event):
                    logins[event.anonymous_id][user_id] = None
            if logins and any(event.time == NOW for _, event in chunk):
                accepted += await self._append(await self._timestamped(chunk, floors))
            else:
                accepted += await self._append(chunk)
        for visitors in batched(logins, USERS_PER_READ):
            await self._stitch({visitor: logins[visitor] for visitor in visitors})
        return accepted

    async def _timestamped(self, posted: Sequence[Posted], floors: dict[str, int]) -> list[Posted]:
        shards = by_shard({sender for pair in posted for sender in ids_in(*pair)})
        calls = [
            ([keys.stream(shard), *map(keys.history, ids)], [_pack({})])
            for shard, ids in shards.items()
        ]
        replies = await self._redis.run(_FLOORS, calls)
        for sender, floor in zip(chain(*shards.values()), chain(*replies), strict=True):
            floors[sender] = max(floors.get(sender, 0), int(floor))
        return with_times(posted, floors)

    async def _append(self, posted: Sequence[Posted]) -> int:
        """Append events to histories and streams, and count the new ones. All shards go in one
        round trip; a shard that runs out of its byte budget continues in a trip of its own."""
        events: dict[str, list[Event]] = defaultdict(list)
        for user_id, event in posted:
            events[user_id].append(event)
        trips, accepted, to_trim = [by_shard(events)], 0, list[str]()
        while trips:
            shards = trips.pop()
            replies = await self._run(shards, events)
            for (shard, users), (done, new, *positions) in zip(
                shards.items(), replies, strict=True
            ):
                accepted += new
                to_trim += (users[position - 1] for position in positions)
                if done < len(users):
                    trips.append({shard: users[done:]})
        with suppress(StoreError):  # The events are stored, and a later post trims again.
            await self._histories.edit(to_trim, lambda _, kept: kept, remember_dropped=True)
        return accepted

    async def _run(
        self, shards: Mapping[int, list[str]], events: Mapping[str, list[Event]]
    ) -> list[list[int]]:
        config, calls = _pack(self._script_config | {"is_alone": len(shards) == 1}), []
        for shard, users in shards.items():
            posted = _pack([(user_id, events[user_id]) for user_id in users])
            hashes = b"".join([user_key(user_id, self._secret) for user_id in users])
            values = [config, posted, hashes, BYTES_PER_TRIP // len(shards)]
            calls.append((keys.of_users(shard, users), values))
        if not all(replies := await self._redis.run(_POST, calls, replicated=True)):
            raise FullError(
                "Too many events are waiting to be archived. Start `intently worker`, or raise "
                "INTENTLY_MAX_BACKLOG, then send these again. Some may be stored, which is safe "
                "if they have an event_id, an order_id or a timestamp."
            )
        return replies

    async def _stitch(self, logins: Mapping[str, Collection[str]]) -> None:
        """Move visitors' anonymous events to the users they logged in as. It copies and then
        removes, so if it stops half way, a retry or the worker can finish it."""
        visitors = await self._histories.of(logins)
        # Logins are read back, since only the stored copy of a retried one has its true time.
        users = await self._histories.of({user for visitor in visitors for user in logins[visitor]})
        gained: dict[str, list[Event]] = defaultdict(list)
        lost: dict[str, set[Event]] = defaultdict(set)
        for visitor, history in visitors.items():
            user_histories = {user_id: users.get(user_id, ()) for user_id in logins[visitor]}
            for user_id, visits in visits_by_owner(visitor, history, user_histories).items():
                gained[user_id][:0] = visits
                lost[visitor].update(visits)
        await self._histories.edit(gained, lambda user, events: with_visits(events, gained[user]))
        await self._histories.edit(
            lost,
            lambda visitor, events: [event for event in events if event not in lost[visitor]],
            remember_dropped=True,
        )
