"""The stream of posted item changes, which the worker archives and every server process follows.

The catalogue version is the time of the newest change, in microseconds.
"""

import time
from collections.abc import Sequence
from typing import Final, NamedTuple

import msgspec

from intently.domain.events import SECOND
from intently.domain.items import Change
from intently.errors import FullError
from intently.store import keys
from intently.store.connection import Connection, script

_APPEND: Final = script("change.lua")
_RETENTION: Final = 60 * SECOND
"""How long an archived change stays in the stream, so that a server process need not read the
archive for it. A round value."""
_MOST_BYTES: Final = 2**28
"""The limit on unarchived changes, which bounds Redis's memory with no worker. A round value."""
_decode = msgspec.json.Decoder(list[Change]).decode


class Tail(NamedTuple):
    """The item changes after some catalogue version."""

    changes: list[tuple[int, Change]]
    """(time, change) pairs. The time is the catalogue version after that change."""
    follows: int
    """The catalogue version before the first change."""


class Changes:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    async def append(self, changes: Sequence[Change], known_version: int) -> int:
        """Append the changes, and return the new catalogue version, which exceeds
        `known_version`."""
        names = [keys.CHANGES, keys.VERSION, keys.CHANGED_BYTES]
        values = [msgspec.json.encode(changes), known_version, _MOST_BYTES]
        (version,) = await self._redis.run(_APPEND, [(names, values)], replicated=True)
        if version is None:
            raise FullError(
                "Too many item changes are waiting. Start `intently worker`, or import a large "
                "catalogue as a file."
            )
        return int(version)

    async def waiting_bytes(self) -> int:
        """The size of the unarchived changes. We count it, as some managed services lack MEMORY
        USAGE."""
        return int(await self._redis.call("GET", keys.CHANGED_BYTES) or 0)

    async def after(self, version: int) -> Tail:
        entries = await self._redis.call("XRANGE", keys.CHANGES, version + 1, "+")
        changes = [
            (int(name.partition(b"-")[0]), change)
            for name, fields in entries
            for change in _decode(*fields.values())
        ]
        return Tail(changes, int(*entries[0][1]) if entries else version)

    async def forget(self, archived: int, archived_bytes: int) -> None:
        """Trim archived changes. The newest stays, so that a lagging process can detect its gap."""
        oldest = min(archived, max(archived, time.time_ns() // 1000) - _RETENTION)
        await self._redis.call("XTRIM", keys.CHANGES, "MINID", oldest)
        if archived_bytes > 0:
            await self._redis.call("DECRBY", keys.CHANGED_BYTES, archived_bytes)
