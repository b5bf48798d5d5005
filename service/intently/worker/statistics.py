"""Keeping the live statistics: folding what is archived, and publishing the changes.

The home's snapshot and the updates in Redis always form one chain, which a server follows. Whenever
that chain would break, or grow long, a new snapshot starts it again.
"""

import asyncio
import threading
import time
from contextlib import suppress
from typing import Final

from intently.errors import InputError
from intently.home.layout import Home
from intently.home.tally import Tally
from intently.store.updates import Published, Updates
from intently.util.tasks import repeat

# Round values, chosen by judgement.
_ROUND_SECONDS: Final = 0.1
_MOST_LINKED: Final = 2_000
"""Beyond this many events in a round, neighbours come from a sample. Counts never do."""
_CHAIN_BYTES: Final = 2**23
"""A snapshot is written after this many bytes of updates. Redis holds two such chains at most."""
_RECOUNT_SHARE: Final = 0.1
"""However often users are erased, recounts take at most this share of the time."""
_FULL_SECONDS: Final = 600
"""The least time between recounts that only make room for new items."""
_RESTART: Final = -1
"""A count of updates that Redis cannot have, so that the chain starts again."""


async def keep_statistics(home: Home, updates: Updates, stop: threading.Event) -> None:
    """Keep the statistics until `stop` is set, unless another worker does or there is no model."""
    if home.models.state().live:
        with suppress(InputError), home.statistics.writing():
            await repeat(Keeper(home, updates).round, stop, _ROUND_SECONDS)


class Keeper:
    def __init__(self, home: Home, updates: Updates) -> None:
        self._home, self._updates = home, updates
        self._tally: Tally | None = None
        self._recounting: asyncio.Task[Tally] | None = None
        self._recount_seconds, self._recounted_at = 0.0, 0.0
        self._stamp: tuple[int, int] | None = None
        self._in_redis = _RESTART
        """How many updates Redis should have."""
        self._chain: list[int] = []
        """The size of each update since the snapshot."""

    async def round(self) -> None:
        """Publish what is new. A recount runs aside, and the old statistics go on meanwhile."""
        if (recounting := self._recounting) and recounting.done():
            self._recounting, self._in_redis = None, _RESTART
            self._tally = recounting.result()
        if self._tally:
            await self._publish(self._tally)
        if not self._recounting and ((afresh := self._is_full()) or self._is_outdated()):
            self._recounting = asyncio.create_task(asyncio.to_thread(self._recount, afresh))

    async def _publish(self, tally: Tally) -> None:
        if (self._stamp, self._in_redis) != (
            self._home.statistics.stamp(),
            await self._updates.count(),
        ):
            self._write(tally)
            await self._updates.clear()
            self._in_redis, self._chain = 0, []
        start = tally.head.end
        if update := tally.advance(_MOST_LINKED):
            published = Published(tally.head.lineage, start, tally.head.end, update.encode())
            self._in_redis += 1
            self._chain.append(len(published.encoded))
            await self._updates.append(published)
        if sum(self._chain) > _CHAIN_BYTES:
            self._write(tally)
            await self._updates.keep_newest(len(self._chain))  # For servers that are a little late.
            self._in_redis, self._chain = len(self._chain), []

    def _write(self, tally: Tally) -> None:
        self._home.statistics.write(tally.head, tally.statistics)
        self._stamp = self._home.statistics.stamp()

    def _is_outdated(self) -> bool:
        if self._tally is None:
            return True
        is_due = time.monotonic() > self._recounted_at + self._recount_seconds / _RECOUNT_SHARE
        live, contents = self._home.models.live(), self._home.archive.adopt()
        return is_due and self._tally.is_outdated(live, contents)

    def _is_full(self) -> bool:
        is_due = time.monotonic() > self._recounted_at + _FULL_SECONDS
        return bool(is_due and self._tally and self._tally.statistics.is_full)

    def _recount(self, afresh: bool) -> Tally:
        started = time.thread_time()
        tally = Tally(self._home, afresh)
        self._recount_seconds, self._recounted_at = time.thread_time() - started, time.monotonic()
        return tally
