"""Reading the streams that carry posted events and erasures to the archive."""

from collections.abc import Mapping
from typing import Final, NamedTuple

import msgspec

from intently.domain.events import SHARDS, Event
from intently.store import keys
from intently.store.connection import READ_SECONDS, Connection

ENTRIES_PER_READ: Final = 2_000
"""From each stream."""
_STREAMS: Final = [keys.stream(shard) for shard in range(SHARDS)]
_unpack = msgspec.msgpack.Decoder(list[Event] | int).decode

Cursor = Mapping[str, bytes]
"""The id of the last entry that was read from each stream."""


class Stretch(NamedTuple):
    """Consecutive entries of each stream."""

    histories: list[tuple[str, list[Event]]]
    """Those that came before their user's erasure, if there is one."""
    erasures: dict[str, int]
    """Each erased user's time."""
    afterwards: list[tuple[str, list[Event]]]
    end: Cursor
    is_cut_short: bool
    """Whether more entries may follow."""


class Streams:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    async def read(self, after: Cursor) -> Stretch:
        starts = {name: b"(" + after[name] if name in after else "-" for name in _STREAMS}
        calls = [
            ("XRANGE", name, starts[name], "+", "COUNT", ENTRIES_PER_READ) for name in _STREAMS
        ]
        replies = dict(zip(_STREAMS, await self._redis.calls(calls), strict=True))
        entries = [
            (user.decode(), _unpack(packed))
            for reply in replies.values()
            for _, fields in reply
            for user, packed in fields.items()
        ]
        erased = {
            user: (n, time) for n, (user, time) in enumerate(entries) if isinstance(time, int)
        }
        stretch = Stretch(
            histories=[],
            erasures={user: time for user, (_, time) in erased.items()},
            afterwards=[],
            end={**after, **{name: reply[-1][0] for name, reply in replies.items() if reply}},
            is_cut_short=ENTRIES_PER_READ in map(len, replies.values()),
        )
        for n, (user, events) in enumerate(entries):
            if isinstance(events, list):
                is_later = user in erased and n > erased[user][0]
                (stretch.afterwards if is_later else stretch.histories).append((user, events))
        return stretch

    async def forget(self, archived: Cursor) -> None:
        trims = [("XTRIM", name, "MINID", last) for name, last in archived.items()]
        await self._redis.calls([*trims, *(("XDEL", *entry) for entry in archived.items())])

    async def backlog(self) -> int:
        """Entries that wait to be archived. Each is up to ten events of one user and post."""
        return sum(await self._redis.calls([("XLEN", name) for name in _STREAMS], 2 * READ_SECONDS))
