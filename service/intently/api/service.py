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
from intently.engine.asks import Answer, Ask
from intently.engine.checks import check
from intently.engine.engine import Engine, ListPlan
from intently.engine.rules import Draft, Scored
from intently.engine.shelves import ShelfPlan, Shelves
from intently.errors import MissingError, StoreError
from intently.store.store import Store
from intently.util.slices import in_slices

_LARGEST_BATCH: Final = 64
"""In usual lists. A batch is scored in one go, which takes about 25 ms on Beauty."""
_MOST_BATCHED: Final = 6
"""A request that costs more usual lists is scored alone and in slices. Five shelves cost five."""
_TURNS_TO_ARRIVE: Final = 6
"""Of the event loop, between two reads: to plan, score and send one batch's lists, and to read and
route the requests that follow them. With fewer, clients split into smaller batches."""
_MOST_TYPES: Final = 256
"""So many types of posted events are remembered, lest `exclude_seen` warn of a new one."""
_RETRY_SECONDS: Final = 0.5
"""After a failed read, lists fall back at once for this long rather than each wait for Redis."""


class Request(NamedTuple):
    user_id: str | None
    ask: Ask
    """Its events follow the user's own."""
    wants_shelves: bool = False


class _Reading(NamedTuple):
    """What Redis has for one request."""

    events: list[Event]
    engine: Engine
    """It has every item change that was acknowledged by then."""
    degraded: bool


class _Scoring(NamedTuple):
    engine: Engine
    drafts: list[Draft]
    cost: int


class Reply(NamedTuple):
    answer: Answer | Shelves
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
        if (item := (await self.current()).stock.item(item_id)) is None:
            raise MissingError("There is no such item. Check its id, or add it with PUT /v1/items.")
        return item

    async def post(self, events: Sequence[tuple[str, Event]]) -> int:
        """Store users' events, and count the new ones."""
        new_types = {event.type for _, event in events} - self._posted_types
        self._posted_types.update(islice(new_types, _MOST_TYPES - len(self._posted_types)))
        return await self.store.post(events)

    async def answer(self, request: Request) -> Reply:
        """Requests share a trip to Redis and the models' calls. What may take one of them long,
        from its filters to its caps, runs apart and in slices."""
        stored, engine, degraded = await self._read(request.user_id)
        ask = request.ask._replace(events=[*stored, *request.ask.events])

        def planned() -> tuple[list[str], ListPlan | ShelfPlan]:
            warnings = check(ask, engine.stock, self._posted_types)
            return warnings, (ShelfPlan if request.wants_shelves else ListPlan)(engine, ask)

        warnings, plan = await in_slices(planned)
        if (cost := sum(draft.cost for draft in plan.drafts)) > _MOST_BATCHED:
            candidates = await in_slices(partial(engine.scored, plan.drafts), is_long=True)
        else:
            candidates = await self._score(_Scoring(engine, plan.drafts, cost))
        answer = await in_slices(lambda: plan.finish(candidates))
        metrics.lists(answer.strategy).inc()
        return Reply(answer, engine.version, degraded, warnings)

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
    """The candidates of each request's drafts. Around a change of model, engines differ."""
    metrics.BATCH_SIZE.observe(len(batch))
    candidates = []
    for engine, scorings in groupby(batch, lambda scoring: scoring.engine):
        drafts = [scoring.drafts for scoring in scorings]
        scored = iter(engine.scored(list(chain.from_iterable(drafts))))
        candidates += [list(islice(scored, count)) for count in map(len, drafts)]
    return candidates
