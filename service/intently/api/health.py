"""The health check behind the liveness and readiness probes."""

import asyncio
import math
import shutil
import time
from typing import Final

from intently.api.live import Live
from intently.config.settings import limits
from intently.errors import FullError, InputError, StoreError
from intently.schemas.status import Health
from intently.store.store import Store

_REDIS_WAIT_SECONDS: Final = 2
"""A starting process waits this long for Redis, then serves fallbacks. A round value."""
_MIN_FREE_BYTES: Final = 2**20
"""The disk counts as full with less free space than this. A round value."""
FULL_DISK: Final = "The home's disk is full, so events cannot be stored. Make room on it."
_DOWN: Final = "Redis does not answer, so lists fall back and writes fail. Check that it runs."
_FOREIGN: Final = "Redis holds another home's data, or a newer format. Run `intently doctor`."
_BACKFILLING: Final = "Redis is being filled from the archive. Wait, or read the log if this lasts."
_NO_WORKER: Final = "Posts wait to be archived. Start `intently worker`, or read its log."


class HealthCheck:
    """A callable that reports the state of Redis, the worker, the disk and the live model."""

    def __init__(self, live: Live, store: Store, archive_end: int) -> None:
        """The process is ready once Redis holds the archive up to `archive_end`, or is down."""
        self._live, self._store, self._archive_end = live, store, archive_end
        self._archive_id = live.home.archive.contents().id
        self._has_been_ready = False
        self._down_since = math.inf

    async def __call__(self) -> Health:
        has_worker, backlog, store = False, 0, self._store
        redis, problems = "ok", [FULL_DISK] if self.is_disk_full() else []
        try:
            queries = store.watermark(), store.jobs.has_worker(), store.streams.backlog()
            watermark, has_worker, backlog = await asyncio.gather(*queries)
            if watermark and watermark.archive != self._archive_id:
                raise InputError(_FOREIGN)
            if watermark and watermark.holds(self._archive_end) and await store.has_canaries():
                self._has_been_ready = True
            else:
                redis, problems = "filling", [*problems, _BACKFILLING]
            await store.check_room()
        except FullError as error:
            redis, problems = "full", [*problems, str(error)]
        except (StoreError, InputError) as error:
            redis = "down"
            problems.append(_DOWN if isinstance(error, StoreError) else _FOREIGN)
        now = time.monotonic()
        self._down_since = min(self._down_since, now) if redis == "down" else math.inf
        self._has_been_ready |= now > self._down_since + _REDIS_WAIT_SECONDS
        backlog += self._live.is_unarchived(self._live.version)
        if backlog > (limits().max_backlog // 2 if has_worker else 0):
            problems.append(_NO_WORKER)
        status = "degraded" if problems else "ok"
        return Health(
            status=status if self._has_been_ready else "starting",
            problems=problems,
            model=self._live.engine.version,
            device=self._live.engine.device,
            devices=self._live.engine.devices,
            redis=redis,
            worker="ok" if has_worker else "missing",
            backlog=backlog,
        )

    def is_disk_full(self) -> bool:
        return shutil.disk_usage(self._live.home.path).free < _MIN_FREE_BYTES

    async def until_ready(self) -> None:
        """Poll until this process is ready, since the probes may only reach other processes."""
        while (await self()).status == "starting":
            await asyncio.sleep(0.1)
