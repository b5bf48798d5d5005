"""One server process's state: the live engine and the store, and lists made from the two."""

import time
from collections.abc import Sequence
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, Final, NamedTuple

from intently.api import metrics
from intently.api.batching import Batcher
from intently.api.health import HealthCheck
from intently.api.live import Live
from intently.domain.events import Event
from intently.engine.checks import check
from intently.engine.engine import Engine, ListPlan
from intently.engine.pending import PendingList
from intently.engine.request import Request, Result
from intently.engine.rules.builder import Scored
from intently.engine.shelves import ShelfPlan, Shelves
from intently.errors import MissingError, StoreError
from intently.store.store import Store
from intently.util.slices import in_slices

_LARGEST_BATCH: Final = 64
"""A batch's most `PendingList.cost`. Scoring that much takes about 25 ms on Amazon Beauty."""
_MOST_BATCHED: Final = 6
"""A request that costs more usual lists is scored alone and in slices. Five shelves cost five."""
_TURNS_TO_ARRIVE: Final = 6
"""Turns of the event loop between two reads: enough to score and send one batch's lists, and
to read and route the requests that follow them. With fewer, clients split into smaller batches."""
_MOST_TYPES: Final = 256
"""How many posted event types are remembered, so that `exclude_seen` does not warn of them."""
_RETRY_SECONDS: Final = 0.5
"""After a failed read, lists fall back at once for this long rather than each wait for Redis."""


class _Reading(NamedTuple):
    """What Redis has for one request."""

    events: list[Event]
    engine: Engine
    """The engine has every item change that was acknowledged by then."""
    degraded: bool


class _Scoring(NamedTuple):
    engine: Engine
    lists: list[PendingList]
    cost: int


class Reply(NamedTuple):
    result: Result | Shelves
    model: str
    degraded: bool
    warnings: list[str]


class Service:
    def __init__(self, live: Live, store: Store, archive_end: int) -> None:
        """The service is ready once Redis holds the archive up to `archive_end`."""
        self.live, self.store = live, store
        self.health = HealthCheck(live, store, archive_end)
        self._read = Batcher(self._read_all, _LARGEST_BATCH, turns=_TURNS_TO_ARRIVE)
        self._score = Batcher(_scored, _LARGEST_BATCH, lambda scoring: scoring.cost)
        self._posted_types: set[str] = set()
        self._next_read = 0.0

    async def current(self) -> Engine:
        """The engine, with every acknowledged change of an item if Redis can be read."""
        return (await self._read_all([None]))[0].engine

    async def item(self, item_id: str) -> dict[str, Any]:
        if (item := (await self.current()).catalogue.item(item_id)) is None:
            raise MissingError("There is no such item. Check its id, or add it with PUT /v1/items.")
        return item

    async def post(self, events: Sequence[tuple[str, Event]]) -> int:
        """Store users' events, and count the new ones."""
        new_types = {event.type for _, event in events} - self._posted_types
        self._posted_types.update(islice(new_types, _MOST_TYPES - len(self._posted_types)))
        return await self.store.post(events)

    async def answer(self, request: Request, wants_shelves: bool = False) -> Reply:
        """Put the user's stored history before the request's events, and make the list.

        Requests share a trip to Redis and the models' calls. Whatever may take one of them long,
        from its filters to its caps, runs alone and in time slices.
        """
        stored, engine, degraded = await self._read(request.user_id)
        request = request._replace(events=[*stored, *request.events])

        def start() -> tuple[list[str], ListPlan | ShelfPlan]:
            warnings = check(request, engine, self._posted_types)
            return warnings, (ShelfPlan if wants_shelves else ListPlan)(engine, request)

        warnings, plan = await in_slices(start)
        if (cost := sum(pending.cost for pending in plan.lists)) > _MOST_BATCHED:
            candidates = await in_slices(partial(engine.score, plan.lists), is_long=True)
        else:
            candidates = await self._score(_Scoring(engine, plan.lists, cost))
        result = await in_slices(lambda: plan.finish(candidates))
        metrics.lists(result.strategy).inc()
        return Reply(result, engine.version, degraded, warnings)

    async def _read_all(self, user_ids: Sequence[str | None]) -> list[_Reading]:
        if time.monotonic() >= self._next_read:
            try:
                known = [user_id for user_id in user_ids if user_id is not None]
                stored, version, is_filled = await self.store.histories.read(known)
                await self.live.catch_up(version)
                by_user: dict[str | None, list[Event]] = dict(zip(known, stored, strict=True))
                engine = self.live.engine
                return [_Reading(by_user.get(u, []), engine, not is_filled) for u in user_ids]
            except StoreError:
                metrics.REDIS_FAULTS.inc()
                self._next_read = time.monotonic() + _RETRY_SECONDS
        return [_Reading([], self.live.engine, True)] * len(user_ids)


async def _scored(batch: Sequence[_Scoring]) -> list[list[Scored]]:
    """The candidates of each request's lists. Around a change of model, engines differ."""
    metrics.BATCH_SIZE.observe(len(batch))
    candidates = []
    for engine, scorings in groupby(batch, lambda scoring: scoring.engine):
        lists = [scoring.lists for scoring in scorings]
        scored = iter(engine.score(list(chain.from_iterable(lists))))
        candidates += [list(islice(scored, count)) for count in map(len, lists)]
    return candidates
