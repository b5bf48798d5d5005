"""What a server process reports to its probes."""

import asyncio

from intently.api.live import Live
from intently.contract.errors import FullError, IntentlyError
from intently.contract.settings import limits
from intently.contract.wire import Health
from intently.store.store import Store


class HealthCheck:
    def __init__(self, live: Live, store: Store, archive_end: int) -> None:
        """The process is ready once Redis holds the archive up to `archive_end`."""
        self._live, self._store, self._archive_end = live, store, archive_end
        self._has_been_ready = False

    async def __call__(self) -> Health:
        has_worker, backlog, store = False, 0, self._store
        try:
            asked = store.held(), store.jobs.has_worker(), store.backlog()
            held, has_worker, backlog = await asyncio.gather(*asked)
            filled = held is not None and held.end is not None and held.end >= self._archive_end
            redis = "ok" if filled else "filling"
            self._has_been_ready |= filled
            await store.check_room()
        except FullError:
            redis = "full"
        except IntentlyError:
            redis = "down"
        backlog += self._live.is_unarchived(self._live.version)
        is_piling_up = backlog > (limits().max_backlog // 2 if has_worker else 0)
        status = "ok" if redis == "ok" and not is_piling_up else "degraded"
        return Health(
            status=status if self._has_been_ready else "starting",
            model=self._live.engine.version,
            device=self._live.engine.device,
            devices=self._live.engine.devices,
            redis=redis,
            worker="ok" if has_worker else "missing",
            backlog=backlog,
        )

    async def until_ready(self) -> None:
        """Each process must have seen Redis filled, whichever of them the probes reach."""
        while (await self()).status == "starting":
            await asyncio.sleep(0.1)
