"""Posted changes of items, in one stream for the archive and for every server process."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import msgspec

from intently.contract.events import SECOND
from intently.contract.items import Change
from intently.store import keys
from intently.store.connection import Connection, script

_APPEND: Final = script("change.lua")
_KEPT: Final = 60 * SECOND
"""How long an archived change stays, so that a server process need not read the archive for it."""
_decode = msgspec.json.Decoder(list[Change]).decode


class Tail(NamedTuple):
    changes: list[tuple[int, Change]]
    """Each with its time, which is the catalogue's version after it."""
    follows: int
    """The version before them."""


class Changes:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    async def append(self, changes: Sequence[Change], known_version: int) -> int:
        """Returns the new version."""
        names, values = [keys.CHANGES, keys.VERSION], [msgspec.json.encode(changes), known_version]
        return int((await self._redis.run(_APPEND, [(names, values)]))[0])

    async def after(self, version: int) -> Tail:
        entries = await self._redis.call("XRANGE", keys.CHANGES, version + 1, "+")
        changes = [
            (int(name.partition(b"-")[0]), change)
            for name, fields in entries
            for change in _decode(*fields.values())
        ]
        return Tail(changes, int(*entries[0][1]) if entries else version)

    async def forget(self, archived: int) -> None:
        await self._redis.call("XTRIM", keys.CHANGES, "MINID", max(archived - _KEPT, 0))
