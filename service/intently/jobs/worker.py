"""The worker: archiving, upkeep, the schedule and jobs, each in a loop that outlasts faults."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Final, Self

import polars as pl

from intently.contract.errors import IntentlyError
from intently.contract.settings import Settings
from intently.home.layout import Home
from intently.jobs.runner import Runner
from intently.jobs.schedule import retrain_if_due
from intently.jobs.sync import Sync
from intently.store.private import PrivateRedis
from intently.store.store import Store

_PAUSE_SECONDS: Final = 0.5
_UPKEEP_SECONDS: Final = 3600
_SCRUB_SECONDS: Final = 600

Task = Callable[[], Awaitable[None]]

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._home, self._store, self._settings = Home(settings.home), store, settings
        self.sync = Sync(self._home, store)
        self._upkept = self._scrubbed = -math.inf
        self._erasures = 0

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, settings: Settings) -> AsyncIterator[Self]:
        """Connect, and make sure that this Redis and this archive belong together."""
        secret = Home(settings.home).archive.contents().secret
        async with Store.open(url, settings, secret) as store:
            worker = cls(store, settings)
            await worker.sync.claim()
            yield worker

    async def run(self, stop: threading.Event, private: PrivateRedis | None = None) -> None:
        """Work until `stop` is set, then archive once more."""
        runner = Runner(self._store.jobs, self._settings, self.sync.settle)
        tasks: list[Task] = [self.sync.settle, partial(runner.run_next, stop)]
        tasks += [self._store.jobs.show_worker, self._upkeep]
        if rule := self._settings.retrain:
            tasks.append(partial(retrain_if_due, rule, self._home, self._store))
        if private:
            tasks += [partial(asyncio.to_thread, private.revive), self._scrub]
        await asyncio.gather(*(repeat(task, stop) for task in tasks))
        await _outlasted(self.sync.settle)

    async def _upkeep(self) -> None:
        if time.monotonic() < self._upkept + _UPKEEP_SECONDS:
            return
        async with self.sync.turn:
            with self._home.archive.editing() as edit:
                self._home.results.prune()
                if days := self._settings.retention_days:
                    edit.remove(pl.col("timestamp") < datetime.now(UTC) - timedelta(days))
        self._upkept = time.monotonic()

    async def _scrub(self) -> None:
        """Redis's own file has every write since it was last rewritten, an erased user's too."""
        erasures = sum(segment.rows for segment in self._home.archive.contents().erasures)
        if erasures != self._erasures and time.monotonic() > self._scrubbed + _SCRUB_SECONDS:
            async with self.sync.turn:
                await self._store.redis.call("BGREWRITEAOF")
            self._erasures, self._scrubbed = erasures, time.monotonic()


async def repeat(task: Task, stop: threading.Event) -> None:
    fault = ""
    while not stop.is_set():
        fault = await _outlasted(task, fault)
        await asyncio.sleep(_PAUSE_SECONDS)


async def _outlasted(task: Task, last_fault: str = "") -> str:
    """Run a task, and return its fault, which is logged unless it is the last one again."""
    try:
        await task()
    except Exception as error:
        if str(error) != last_fault:
            is_ours = not isinstance(error, IntentlyError | OSError)
            log.warning("%s Trying again.", error, exc_info=is_ours)
        return str(error)
    return ""
