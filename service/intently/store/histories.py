"""Users' histories in Redis."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Final, Literal, NamedTuple

import msgspec

from intently.contract.errors import FullError
from intently.contract.events import LAST_TIME, NOW, SEARCH, SHARDS, Event, erasure_hash, shard_of
from intently.contract.settings import Settings
from intently.store import keys
from intently.store.connection import READ_SECONDS, Connection, script

_MERGE: Final = script("merge.lua")
_ERASE: Final = script("erase.lua")
_OVERFLOW_SECONDS: Final = 3600
_pack = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[float, list[Event]]).decode

ByUser = Mapping[str, Sequence[Event]]


class Reading(NamedTuple):
    histories: list[list[Event]]
    """Each user's newest events, oldest first."""
    version: int
    """The catalogue's."""
    is_filled: bool
    """False while Redis is being filled from nothing."""


class Histories:
    def __init__(self, redis: Connection, settings: Settings, secret: str) -> None:
        self._redis, self._secret = redis, secret
        by_role = {"ignore": settings.history_searches, "hide": settings.history_events}
        caps = {
            name: by_role[m.role] for name, m in settings.event_types.items() if m.role in by_role
        }
        caps |= {SEARCH: settings.history_searches, "": settings.history_events}
        self.largest_cap = max(caps.values())
        self._rules = {
            "caps": caps,
            "replicas": settings.redis_replicas,
            "seconds": settings.history_days * 86_400,
            "overflow": settings.max_batch,
            "overflow_seconds": _OVERFLOW_SECONDS,
            "backlog": -(-settings.max_backlog // SHARDS),
        }

    async def read(self, user_ids: Iterable[str]) -> Reading:
        """In one trip."""
        names = [keys.VERSION, keys.HELD, *map(keys.history, user_ids)]
        version, held, *stored = await self._redis.get_all(names, READ_SECONDS)
        is_filled = held is not None and msgspec.json.decode(held).get("end") is not None
        return Reading(list(map(_events, stored)), int(version or 0), is_filled)

    async def of(self, user_ids: Iterable[str]) -> dict[str, list[Event]]:
        """The histories of those that have one."""
        stored = (await self.read(user_ids := list(user_ids))).histories
        return {user_id: own for user_id, own in zip(user_ids, stored, strict=True) if own}

    async def post(self, events: Iterable[tuple[str, Event]]) -> int:
        """Add users' events, stream the new ones to the archive and count them. An event that
        names a visitor too moves that visitor's history, as it then stands, to its user."""
        by_user: dict[str, list[Event]] = defaultdict(list)
        joins: dict[str, str] = {}
        owners: set[str] = set()
        accepted, events = 0, list(events)
        if any(event.anonymous_id not in {"", user_id} for user_id, event in events):
            events.sort(key=lambda own: LAST_TIME if own[1].time == NOW else own[1].time)
        for user_id, event in events:
            visitor = "" if event.anonymous_id == user_id else event.anonymous_id
            if user_id in joins or visitor in owners or joins.get(visitor, user_id) != user_id:
                accepted += await self._post(by_user, joins)  # It builds on an earlier login.
                by_user, joins, owners = defaultdict(list), {}, set()
            by_user[user_id].append(event)
            if visitor:
                joins[visitor] = user_id
                owners.add(user_id)
        return accepted + await self._post(by_user, joins)

    async def merge(
        self,
        events: ByUser,
        mode: Literal["post", "add", "join", "move", "remove", "replace"],
        replicated: bool = False,
    ) -> int:
        """Only a post reaches the archive. To join is to add, but before events of the same time.
        To move is to remove, but still know as a duplicate. Counts the events that were new."""
        shards: dict[int, list[str]] = defaultdict(list)
        for user in filter(events.get, events):
            shards[shard_of(user)].append(user)
        rules, calls = _pack(self._rules | {"mode": mode}), []
        for shard, users in shards.items():
            hashes = b"".join([erasure_hash(user, self._secret) for user in users])
            own = _pack([(user, events[user]) for user in users])
            calls.append((keys.of_users(shard, users), [rules, own, hashes]))
        counts = await self._redis.run(_MERGE, calls, replicated=replicated)
        if -1 in counts:
            raise FullError(
                "Too many events are waiting to be archived. Start `intently worker`, or raise "
                "INTENTLY_MAX_BACKLOG, then send these again."
            )
        return sum(counts)

    async def erase(self, user_id: str, unless_since: int = LAST_TIME) -> None:
        """Also the visitors that the history names; the worker finds any others in the archive."""
        names = keys.of_users(shard_of(user_id), [user_id])
        values = user_id, erasure_hash(user_id, self._secret), unless_since
        ((time, history),) = await self._redis.run(_ERASE, [(names, values)], replicated=True)
        for visitor in {event.anonymous_id for event in _events(history)}:
            if visitor:
                await self.erase(visitor, min(int(time), unless_since))

    async def restore_erasures(self, erasures: Sequence[tuple[bytes, int]]) -> None:
        """Each is an `erasure_hash` and a time."""
        for first in range(0, len(erasures), 5_000):
            some = erasures[first : first + 5_000]
            await self._redis.calls([("HSETNX", keys.erasures(h[0]), h, time) for h, time in some])

    async def _post(self, by_user: ByUser, joins: Mapping[str, str]) -> int:
        accepted = await self.merge(by_user, "post", replicated=True)
        if joins:
            await self._join(joins, by_user, is_retry=accepted < sum(map(len, by_user.values())))
        return accepted

    async def _join(self, joins: Mapping[str, str], posted: ByUser, is_retry: bool) -> None:
        """Copy, then remove: if this stops half way, the client's retry finishes it."""
        visits = await self.of(joins)
        if visits and is_retry:  # Only the stored copy of a login says when it was.
            posted = await self.of(map(joins.__getitem__, visits))
        moved: dict[str, list[Event]] = defaultdict(list)
        for visitor, own in visits.items():
            logins = [e.time for e in posted.get(joins[visitor], ()) if e.anonymous_id == visitor]
            until = LAST_TIME if NOW in logins else max(logins, default=0)
            visits[visitor] = [event for event in own if event.time <= until]
            moved[joins[visitor]] += visits[visitor]
        await self.merge(moved, "join", replicated=True)
        await self.merge(visits, "move", replicated=True)


def _events(stored: bytes | None) -> list[Event]:
    return _decode(stored)[1] if stored else []
