"""One server process's state: the live engine and the store, and lists made from the two."""

import time
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

from intently.api import metrics
from intently.api.batching import Batcher
from intently.api.health import HealthCheck
from intently.api.live import Live
from intently.contract.errors import InputError, MissingError, StoreError
from intently.contract.events import Event
from intently.contract.items import Change
from intently.engine.asks import Answer, Ask
from intently.engine.engine import Engine
from intently.engine.rules import check
from intently.engine.shelves import Shelves, shelves
from intently.store.store import Store

_LARGEST_BATCH: Final = 64
"""The engine runs on the event loop, so this bounds how long other requests wait for it."""
_RETRY_SECONDS: Final = 0.5
"""After a failed read, lists fall back at once for this long rather than each wait for Redis."""


class Request(NamedTuple):
    user_id: str | None
    ask: Ask
    """Its events follow the user's own."""
    wants_shelves: bool = False


class Reply(NamedTuple):
    answer: Answer | Shelves
    model: str
    degraded: bool


class Service:
    def __init__(self, live: Live, store: Store, archive_end: int) -> None:
        """The service is ready once Redis holds the archive up to `archive_end`."""
        self.live, self.store = live, store
        self.health = HealthCheck(live, store, archive_end)
        self.answer = Batcher(self._answer, _LARGEST_BATCH)
        self._next_read = 0.0

    async def current(self) -> Engine:
        """The engine, with every acknowledged change of an item if Redis can be read."""
        await self._histories([])
        return self.live.engine

    async def item(self, item_id: str) -> dict[str, Any]:
        if (item := (await self.current()).stock.item(item_id)) is None:
            raise MissingError("There is no such item. Check its id, or add it with PUT /v1/items.")
        return item

    async def change(self, changes: Sequence[Change]) -> None:
        if changes:
            await self.live.catch_up(await self.store.changes.append(changes, self.live.version))

    async def _answer(self, requests: Sequence[Request]) -> list[Reply | Exception]:
        users = [request.user_id for request in requests if request.user_id is not None]
        stored, degraded = await self._histories(users)
        engine = self.live.engine
        answers: dict[int, Answer | Shelves | Exception] = {}
        lists: dict[int, Ask] = {}
        shelved: dict[int, Ask] = {}
        for n, (user_id, ask, wants_shelves) in enumerate(requests):
            try:
                check(ask, engine.stock)
            except InputError as error:
                answers[n] = error
                continue
            ask = ask._replace(events=[*stored.get(user_id, ()), *ask.events])
            (shelved if wants_shelves else lists)[n] = ask
        if shelved:
            answers.update(zip(shelved, shelves(engine, list(shelved.values())), strict=True))
        answers.update(zip(lists, engine.recommend(list(lists.values())), strict=True))
        metrics.BATCH_SIZE.observe(len(requests))
        strategies = [own.strategy for own in answers.values() if not isinstance(own, Exception)]
        for strategy in set(strategies):
            metrics.lists(strategy).inc(strategies.count(strategy))
        return [
            own if isinstance(own, Exception) else Reply(own, engine.version, degraded)
            for _, own in sorted(answers.items())
        ]

    async def _histories(self, users: list[str]) -> tuple[dict[str | None, list[Event]], bool]:
        """And whether any may be missing. Brings the catalogue up to date too."""
        if time.monotonic() >= self._next_read:
            try:
                stored, version, is_filled = await self.store.histories.read(users)
                await self.live.catch_up(version)
                return dict(zip(users, stored, strict=True)), not is_filled
            except StoreError:
                metrics.REDIS_FAULTS.inc()
                self._next_read = time.monotonic() + _RETRY_SECONDS
        return {}, True
