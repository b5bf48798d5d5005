"""Reading the streams that carry posted events and erasures to the archive."""

from collections.abc import Mapping
from typing import Final, NamedTuple

import msgspec

from intently.domain.events import SHARDS, Event
from intently.store import keys
from intently.store.connection import READ_SECONDS, Connection

ENTRIES_PER_READ: Final = 2_000
"""The most entries read from each stream at once, which bounds a batch's memory. A round value."""
_STREAMS: Final = [keys.stream(shard) for shard in range(SHARDS)]
_unpack = msgspec.msgpack.Decoder(list[Event] | int).decode

Cursor = Mapping[str, bytes]
"""The id of the last entry that was read from each stream."""


class Stretch(NamedTuple):
    """A batch of consecutive entries from every shard's stream."""

    histories: list[tuple[str, list[Event]]]
    """(user, events) entries, except those that follow their user's erasure in this batch."""
    erasures: dict[str, int]
    """The time of erasure of each erased user."""
    afterwards: list[tuple[str, list[Event]]]
    """The (user, events) entries that follow their user's erasure."""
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
        batch = Stretch(
            histories=[],
            erasures={user: time for user, (_, time) in erased.items()},
            afterwards=[],
            end={**after, **{name: reply[-1][0] for name, reply in replies.items() if reply}},
            is_cut_short=ENTRIES_PER_READ in map(len, replies.values()),
        )
        for n, (user, events) in enumerate(entries):
            if isinstance(events, list):
                is_later = user in erased and n > erased[user][0]
                (batch.afterwards if is_later else batch.histories).append((user, events))
        return batch

    async def forget(self, archived: Cursor) -> None:
        """Delete each stream's entries up to and including the `archived` one."""
        trims = [("XTRIM", name, "MINID", last) for name, last in archived.items()]
        await self._redis.calls([*trims, *(("XDEL", *entry) for entry in archived.items())])

    async def backlog(self) -> int:
        """Count the unarchived entries. Each is up to ten events of one user and post."""
        return sum(await self._redis.calls([("XLEN", name) for name in _STREAMS], 2 * READ_SECONDS))
