"""The worker: archiving and upkeep in one thread, and the schedule and jobs in another.

Work on the archive can take long or wait for an import, and must not silence a running job.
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

from intently.contract.settings import Settings
from intently.home.layout import Home
from intently.jobs.repeating import Task, outlasted, repeat
from intently.jobs.runner import Runner
from intently.jobs.schedule import retrain_if_due
from intently.jobs.sync import Sync
from intently.store.private import PrivateRedis

_UPKEEP_SECONDS: Final = 3600
_SCRUB_SECONDS: Final = 600


class Worker:
    def __init__(self, url: str, settings: Settings, private: PrivateRedis | None = None) -> None:
        self._url, self._settings, self._private = url, settings, private
        self._home = Home(settings.home)
        self._upkept = self._scrubbed = -math.inf
        self._erasures, self._is_stuck = 0, False

    async def run(self, sync: Sync, stop: threading.Event) -> None:
        """Work until `stop` is set, then archive once more."""
        store = sync.store
        runner = Runner(store.jobs, self._settings, partial(self._in_thread, Sync.settle))
        tasks: list[Task] = [partial(runner.run_next, stop), partial(self._show, sync)]
        tasks.append(partial(self._in_thread, partial(self._keep_archive, stop)))
        if rule := self._settings.retrain:
            tasks.append(partial(retrain_if_due, rule, self._home, store))
        if self._private:
            tasks.append(partial(asyncio.to_thread, self._private.revive))
        await asyncio.gather(*(repeat(task, stop) for task in tasks))
        await outlasted(sync.settle)

    def upkeep(self) -> None:
        with self._home.archive.editing() as edit:
            self._home.results.prune()
            if days := self._settings.retention_days:
                edit.remove(pl.col("timestamp") < datetime.now(UTC) - timedelta(days))

    async def _in_thread(self, use: Callable[[Sync], Awaitable[None]]) -> None:
        async def connected() -> None:
            async with Sync.open(self._url, self._settings) as sync:
                await use(sync)

        await asyncio.to_thread(asyncio.run, connected())

    async def _keep_archive(self, stop: threading.Event, sync: Sync) -> None:
        async def one_round() -> None:
            try:
                await sync.settle()
                await self._tidy(sync)
            except Exception:
                self._is_stuck = True
                raise
            self._is_stuck = False

        await repeat(one_round, stop)

    async def _tidy(self, sync: Sync) -> None:
        if time.monotonic() > self._upkept + _UPKEEP_SECONDS:
            self.upkeep()
            self._upkept = time.monotonic()
        if self._private and time.monotonic() > self._scrubbed + _SCRUB_SECONDS:
            await self._scrub(sync)

    async def _show(self, sync: Sync) -> None:
        """A worker that cannot archive must count as missing."""
        if not self._is_stuck:
            await sync.store.jobs.show_worker()

    async def _scrub(self, sync: Sync) -> None:
        """Redis's own file has every write since it was last rewritten, an erased user's too."""
        erasures = sum(segment.rows for segment in self._home.archive.contents().erasures)
        if erasures != self._erasures:
            await sync.store.redis.call("BGREWRITEAOF")
            self._erasures, self._scrubbed = erasures, time.monotonic()
