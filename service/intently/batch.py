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
from intently.domain.events import Event
from intently.domain.items import Items
from intently.domain.log import histories
from intently.engine.checks import check
from intently.engine.engine import REQUESTS_AT_ONCE, Engine
from intently.engine.request import Request
from intently.home.layout import Home
from intently.home.tally import Tally
from intently.ingest.items import as_cell
from intently.schemas.lists import ListOptions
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
    engine: Engine, log: pl.DataFrame, users: Sequence[str] | None, options: ListOptions
) -> pl.DataFrame:
    """A list with the `options` for each of `users`, or else for each user of the log."""
    _check(engine, options, log["type"].unique().drop_nulls())
    count, done = log["user_id"].n_unique() if users is None else len(users), 0
    remaining, parts = _histories_of(log, users), [_table(engine, options, {})]
    threads = 1 if "cuda" in engine.devices.values() else min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool, threadpool_limits(1):
        working: deque[Future[pl.DataFrame]] = deque()
        while chunk := dict(islice(remaining, REQUESTS_AT_ONCE)):
            working.append(pool.submit(_table, engine, options, chunk))
            if len(working) > threads:
                parts.append(working.popleft().result())
            PROGRESS.get()("Making lists", (done := done + len(chunk)) / count)
        return pl.concat([*parts, *(future.result() for future in working)])


def in_shard(user_ids: Iterable[str], number: int, shards: int) -> list[str]:
    """The users of one shard, which are the same on every machine."""
    return [user_id for user_id in user_ids if zlib.crc32(user_id.encode()) % shards == number]


def table_of(
    engine: Engine, options: ListOptions, users: Mapping[str, list[Event]]
) -> pl.DataFrame:
    """A list with the `options` for each of a few users, given their histories."""
    _check(engine, options, {event.type for events in users.values() for event in events})
    return _table(engine, options, users)


def _check(engine: Engine, options: ListOptions, event_types: Iterable[str]) -> None:
    """The warnings go to standard error, which is also a job's log."""
    for warning in check(Request(options), engine, event_types):
        logger.warning("Warning: %s", warning)


def _table(engine: Engine, options: ListOptions, users: Mapping[str, list[Event]]) -> pl.DataFrame:
    requests = [
        Request(options, events, user_id=user_id, wants_reasons=False)
        for user_id, events in users.items()
    ]
    results = engine.recommend(requests)
    items = [item for result in results for item in result.items]
    columns: dict[str, list[Any]] = {
        "user_id": [u for u, result in zip(users, results, strict=True) for _ in result.items],
        "rank": [rank for result in results for rank in range(1, len(result.items) + 1)],
        "item_id": [item.item_id for item in items],
        "score": [item.score for item in items],
        "strategy": [result.strategy for result in results for _ in result.items],
    }
    for field in (field for field in options.fields if field != "item_id"):
        cells = [as_cell((item.fields or {})[field]) for item in items]
        columns[f"item_{field}" if field in LIST_SCHEMA else field] = cells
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
