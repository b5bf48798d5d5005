"""A server process's copy of the live statistics, which follows the worker's updates."""

import asyncio
from contextlib import suppress
from functools import partial

from intently.errors import StoreError
from intently.home.snapshots import Head
from intently.stats.statistics import Statistics, Update
from intently.store.updates import Updates
from intently.util.slices import in_slices


class Follower:
    def __init__(self, updates: Updates, head: Head, statistics: Statistics) -> None:
        self._updates, self.statistics = updates, statistics
        self._lineage, self._end, self._applying = head.lineage, head.end, asyncio.Lock()

    async def catch_up(self) -> None:
        """Apply the updates that follow on. At a gap it stops, as a new snapshot comes with one."""
        with suppress(StoreError):
            async with self._applying:
                while published := await self._updates.after(self._end):
                    for lineage, start, end, encoded in published:
                        if (lineage, start) != (self._lineage, self._end):
                            return
                        self._end = end
                        await in_slices(partial(self.statistics.apply, Update.decode(encoded)))

    async def reaches(self, head: Head) -> bool:
        """Whether the updates lead to a snapshot's statistics, so that it need not be loaded."""
        await self.catch_up()
        return self._lineage == head.lineage and self._end >= head.end
