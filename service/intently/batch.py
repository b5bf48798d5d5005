"""Lists for many users at once, with no Redis."""

import logging
import os
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, Final

import polars as pl
from threadpoolctl import threadpool_limits

from intently.config.settings import Device
from intently.domain.events import DAY, Event
from intently.domain.history import History
from intently.domain.items import Items
from intently.domain.log import NEWEST, TIME, histories, is_item_interest
from intently.engine.checks import check
from intently.engine.engine import REQUESTS_AT_ONCE, Engine
from intently.engine.request import Request
from intently.errors import InputError
from intently.home.layout import Home
from intently.home.tally import Tally
from intently.ingest.items import as_cell
from intently.schemas.lists import BatchOptions
from intently.util.logs import PROGRESS

LIST_SCHEMA: Final = pl.Schema(
    {
        "user_id": pl.String(),
        "rank": pl.Int32(),
        "item_id": pl.String(),
        "score": pl.Float64(),
        "strategy": pl.String(),
    }
)
_MOST_THREADS = 3
"""About two thirds of the engine's work is outside Python's lock. For more, use shards."""

logger = logging.getLogger(__name__)


def engine_of(home: Home, items: Items, device: Device) -> Engine:
    """The live model's engine, with the statistics of all that the home has archived."""
    return Engine(home.models.bundle(), items, device, Tally(home).statistics)


def lists_for(
    engine: Engine, log: pl.DataFrame, users: Sequence[str] | None, options: BatchOptions
) -> pl.DataFrame:
    """A list with the `options` for each of `users`, or else for each user of the log."""
    _check(engine, _request(options, "", []), log["type"].unique().drop_nulls())
    if options.active_days:
        active = _active_users(log, options.active_days)
        users = active if users is None else list(filter(set(active).__contains__, users))
    count, done = log["user_id"].n_unique() if users is None else len(users), 0
    remaining, parts = _histories_of(log, users), [_lists(engine, options, {})]
    threads = 1 if "cuda" in engine.devices.values() else min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool, threadpool_limits(1):
        working: deque[Future[pl.DataFrame]] = deque()
        while chunk := dict(islice(remaining, REQUESTS_AT_ONCE)):
            working.append(pool.submit(_lists, engine, options, chunk))
            if len(working) > threads:
                parts.append(working.popleft().result())
            PROGRESS.get()("Making lists", (done := done + len(chunk)) / count)
        return pl.concat([*parts, *(future.result() for future in working)])


def in_shard(user_ids: Iterable[str], number: int, shards: int) -> list[str]:
    """The users of one shard, which are the same on every machine."""
    return [user_id for user_id in user_ids if zlib.crc32(user_id.encode()) % shards == number]


def table_of(engine: Engine, request: Request) -> pl.DataFrame:
    """One list, without reasons."""
    _check(engine, request, ())
    return _table(engine, [request], request.options.fields, False).drop("user_id")


def _check(engine: Engine, request: Request, event_types: Iterable[str]) -> None:
    """The warnings go to standard error, which is also a job's log."""
    for warning in check(request, engine, event_types):
        logger.warning("Warning: %s", warning)


def _active_users(log: pl.DataFrame, days: float) -> list[str]:
    timed = log.filter(is_item_interest(), TIME >= 0)
    if timed.is_empty():
        raise InputError("No event has a time, so active_days can tell nothing. Leave it out.")
    is_recent = TIME.ge(TIME.quantile(NEWEST) - days * DAY)
    return timed.filter(is_recent)["user_id"].unique().to_list()


def _request(options: BatchOptions, user_id: str, events: list[Event]) -> Request:
    basket = _newest_basket(events) if options.route == "together" else ()
    return Request(
        options,
        events,
        options.route,
        item_ids=basket,
        user_id=user_id,
        event_type=options.type,
        days=options.days,
        wants_reasons=options.reasons,
    )


def _newest_basket(events: list[Event]) -> list[str]:
    """The items of a user's newest order, or else their newest item."""
    interests = [event for event in History.of(events).interests if event.item_id]
    if lines := [event for event in interests if event.line > 0]:
        return [line.item_id for line in lines if line.order_id == lines[-1].order_id]
    return [event.item_id for event in interests[-1:]]


def _lists(engine: Engine, options: BatchOptions, users: Mapping[str, list[Event]]) -> pl.DataFrame:
    requests = [_request(options, user_id, events) for user_id, events in users.items()]
    return _table(engine, requests, options.fields, options.reasons)


def _table(
    engine: Engine, requests: Sequence[Request], fields: Sequence[str], with_reasons: bool
) -> pl.DataFrame:
    results = engine.recommend(requests)
    items = [item for result in results for item in result.items]
    users = (request.user_id for request in requests)
    columns: dict[str, list[Any]] = {
        "user_id": [u for u, result in zip(users, results, strict=True) for _ in result.items],
        "rank": [rank for result in results for rank in range(1, len(result.items) + 1)],
        "item_id": [item.item_id for item in items],
        "score": [item.score for item in items],
        "strategy": [result.strategy for result in results for _ in result.items],
    }
    if with_reasons:
        firsts = [item.because[0] if item.because else "" for item in items]
        columns["because"] = [as_cell(list(item.because)) or None for item in items]
        columns["because_title"] = [as_cell(engine.catalogue.value(i, "title")) for i in firsts]
        columns["because_query"] = [item.because_query or None for item in items]
    taken = set(columns)
    for field in (field for field in fields if field != "item_id"):
        cells = [as_cell((item.fields or {})[field]) for item in items]
        columns[f"item_{field}" if field in taken else field] = cells
    return pl.DataFrame(columns, {name: LIST_SCHEMA.get(name, pl.String) for name in columns})


def _histories_of(
    log: pl.DataFrame, users: Iterable[str] | None
) -> Iterator[tuple[str, list[Event]]]:
    if users is None:
        yield from histories(log)
        return
    wanted = pl.Series(list(users), dtype=pl.String)
    yield from histories(log.filter(pl.col("user_id").is_in(wanted.implode())))
    for unknown_user in wanted.filter(~wanted.is_in(log["user_id"].implode())):
        yield unknown_user, []
