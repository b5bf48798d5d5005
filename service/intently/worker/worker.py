"""The worker: a thread each for archiving, for the live statistics, and for the schedule and jobs.

Work on the archive can take long or wait for an import, and must not stop a job's heartbeat.
"""

import asyncio
import math
import threading
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Final

import polars as pl

from intently.config.settings import Settings
from intently.home.layout import Home
from intently.store.private import PrivateRedis
from intently.util.tasks import Task, outlasted, repeat
from intently.worker.runner import Runner
from intently.worker.schedule import retrain_if_due
from intently.worker.statistics import keep_statistics
from intently.worker.sync import Sync

_UPKEEP_SECONDS: Final = 3600
"""How often retention is applied. A round value."""
_SCRUB_SECONDS: Final = 600
"""The least time between rewrites of the private Redis's files after erasures. A round value."""


class Worker:
    def __init__(self, url: str, settings: Settings, private: PrivateRedis | None = None) -> None:
        self._url, self._settings, self._private = url, settings, private
        self._home = Home(settings.home)
        self._last_upkeep = self._last_scrub = -math.inf
        self._clock_offset = math.inf
        """The wall clock minus the monotonic clock, at the last upkeep."""
        self._tombstones = self._scrubbed_tombstones = 0
        """The archive's count of tombstones after the last sync, and at the last scrub."""
        self._is_stuck = False

    async def run(self, sync: Sync, stop: threading.Event) -> None:
        """Work until `stop` is set, then archive once more."""
        store = sync.store
        runner = Runner(store.jobs, self._settings, partial(self._in_thread, Sync.settle))

        async def next_job() -> None:
            await sync.claim()  # Redis may have been down at the start, and be another home's.
            await runner.run_next(stop)

        tasks: list[Task] = [next_job, partial(self._heartbeat, sync)]
        tasks.append(partial(self._in_thread, partial(self._archive_loop, stop)))
        tasks.append(partial(self._in_thread, partial(self._statistics_loop, stop)))
        if rule := self._settings.retrain:
            tasks.append(partial(retrain_if_due, rule, self._home, store))
        if self._private:
            tasks += partial(asyncio.to_thread, self._private.revive), partial(self._scrub, sync)
        try:
            await asyncio.gather(*(repeat(task, stop) for task in tasks))
        finally:
            stop.set()
        await outlasted(partial(self._settle, sync))
        await outlasted(partial(self._scrub, sync, pause_seconds=0))

    def upkeep(self) -> None:
        """Delete expired job results and events. A forward jump of the clock is not trusted until
        the next upkeep, as deleting by it could empty the archive."""
        last_offset, self._clock_offset = self._clock_offset, time.time() - time.monotonic()
        now = datetime.fromtimestamp(time.monotonic() + min(last_offset, self._clock_offset), UTC)
        with self._home.archive.editing() as edit:
            self._home.results.prune()
            if last_offset == math.inf:  # Only at the start, or it would undo a later choice.
                edit.remember_event_types()
            if days := self._settings.retention_days:
                edit.remove(pl.col("timestamp") < now - timedelta(days))

    async def _in_thread(self, use: Callable[[Sync], Awaitable[None]]) -> None:
        async def connected() -> None:
            async with Sync.open(self._url, self._settings) as sync:
                await use(sync)

        await asyncio.to_thread(asyncio.run, connected())

    async def _archive_loop(self, stop: threading.Event, sync: Sync) -> None:
        async def one_round() -> None:
            try:
                await self._settle(sync)
                if time.monotonic() > self._last_upkeep + _UPKEEP_SECONDS:
                    self.upkeep()
                    self._last_upkeep = time.monotonic()
            except Exception:
                self._is_stuck = True
                raise
            self._is_stuck = False

        await repeat(one_round, stop)

    async def _statistics_loop(self, stop: threading.Event, sync: Sync) -> None:
        await repeat(partial(keep_statistics, self._home, sync.store.updates, stop), stop)

    async def _settle(self, sync: Sync) -> None:
        await sync.settle()
        self._tombstones = self._home.archive.contents().tombstones

    async def _heartbeat(self, sync: Sync) -> None:
        """Send a heartbeat, unless archiving fails: such a worker must count as missing."""
        if not self._is_stuck:
            await sync.store.jobs.show_worker()

    async def _scrub(self, sync: Sync, pause_seconds: float = _SCRUB_SECONDS) -> None:
        """Rewrite the private Redis's append-only file after an erasure, as it still holds the
        erased user's events. The statistics' updates go first: they may name that user's items."""
        tombstones, is_due = self._tombstones, time.monotonic() >= self._last_scrub + pause_seconds
        if self._private and is_due and tombstones != self._scrubbed_tombstones:
            await sync.store.updates.clear()
            await asyncio.to_thread(self._private.rewrite_files)
            self._scrubbed_tombstones, self._last_scrub = tombstones, time.monotonic()
