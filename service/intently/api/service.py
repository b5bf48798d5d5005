"""One server process's state: the live engine and the store, and lists made from the two."""

import asyncio
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Final, NamedTuple

from intently.api import metrics
from intently.api.batching import Batcher
from intently.contract.bundle import Bundle
from intently.contract.errors import IntentlyError, StoreError
from intently.contract.events import Event
from intently.contract.settings import Device
from intently.contract.wire import Health
from intently.engine.engine import Answer, Ask, Engine
from intently.home.registry import Registry
from intently.store.store import Store

_LARGEST_BATCH: Final = 64
"""The engine runs on the event loop, so this bounds how long other requests wait for it."""
_WATCH_SECONDS: Final = 0.5
_RETRY_SECONDS: Final = 0.5
"""After a failed read, lists fall back at once for this long rather than each wait for Redis."""

log = logging.getLogger(__name__)


class Served(NamedTuple):
    answer: Answer
    model: str
    degraded: bool


class Service:
    def __init__(self, models: Registry, store: Store, device: Device, archive_end: int) -> None:
        """The service is ready once Redis holds the archive up to `archive_end`."""
        self.store = store
        self.recommend = Batcher(self._recommend, _LARGEST_BATCH)
        self._models, self._device, self._archive_end = models, device, archive_end
        self._engine = self._load(models.live())
        self._has_been_ready = False
        self._next_read = 0.0

    async def health(self) -> Health:
        try:
            held = await self.store.held()
            filled = held is not None and held.end is not None and held.end >= self._archive_end
            redis = "ok" if filled else "filling"
        except IntentlyError:
            redis = "down"
        self._has_been_ready |= redis == "ok"
        status = "ok" if redis == "ok" else "degraded" if self._has_been_ready else "starting"
        engine = self._engine
        return Health(status=status, model=engine.version, device=engine.device, redis=redis)

    async def watch(self) -> None:
        """Switch to each new live model once it is verified and warm; on a bad one, stay."""
        fault = ""
        while True:
            if not self._has_been_ready:
                await self.health()
            await asyncio.sleep(_WATCH_SECONDS)
            try:
                if (live := self._models.live()).name != self._engine.version:
                    self._engine = await asyncio.to_thread(self._load, live)
                    log.info("Now serving model %s.", self._engine.version)
            except (IntentlyError, OSError) as error:
                if str(error) != fault:
                    log.error("Still serving model %s: %s", self._engine.version, error)
                fault = str(error)
                await asyncio.sleep(4 * _WATCH_SECONDS)

    def _load(self, folder: Path) -> Engine:
        bundle = Bundle.read(folder)
        engine = Engine(bundle, self._device)
        engine.recommend([Ask([Event(0, bundle.vocabulary.item_ids[0])])])
        return engine

    async def _recommend(self, requests: Sequence[tuple[str | None, Ask]]) -> list[Served]:
        """Each request is a user, or None, and an ask whose events follow that user's own."""
        users = list({user_id for user_id, _ in requests if user_id is not None})
        stored = await self._histories(users)
        engine = self._engine
        answers = engine.recommend(
            [ask._replace(events=[*stored.get(user, ()), *ask.events]) for user, ask in requests]
        )
        metrics.BATCH_SIZE.observe(len(requests))
        return [
            Served(answer, engine.version, degraded=user_id is not None and user_id not in stored)
            for (user_id, _), answer in zip(requests, answers, strict=True)
        ]

    async def _histories(self, users: list[str]) -> dict[str | None, list[Event]]:
        """Empty if Redis cannot be read."""
        if users and time.monotonic() >= self._next_read:
            try:
                return dict(zip(users, await self.store.histories(users), strict=True))
            except StoreError:
                metrics.REDIS_FAULTS.inc()
                self._next_read = time.monotonic() + _RETRY_SECONDS
        return {}
