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

from intently.domain.events import Event
from intently.domain.log import histories
from intently.engine.asks import Ask
from intently.engine.checks import check
from intently.engine.engine import ASKS_AT_ONCE, Engine
from intently.ingest.items import as_cell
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


def lists_for(
    engine: Engine, log: pl.DataFrame, users: Sequence[str] | None, options: Ask
) -> pl.DataFrame:
    """A list with the `options` for each of `users`, or else for each user of the log."""
    _check(engine, options, log["type"].unique().drop_nulls())
    count, done = log["user_id"].n_unique() if users is None else len(users), 0
    remaining, parts = _histories_of(log, users), [_table(engine, options, {})]
    threads = 1 if "cuda" in engine.devices.values() else min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool, threadpool_limits(1):
        working: deque[Future[pl.DataFrame]] = deque()
        while some := dict(islice(remaining, ASKS_AT_ONCE)):
            working.append(pool.submit(_table, engine, options, some))
            if len(working) > threads:
                parts.append(working.popleft().result())
            PROGRESS.get()("Making lists", (done := done + len(some)) / count)
        return pl.concat([*parts, *(each.result() for each in working)])


def in_shard(user_ids: Iterable[str], number: int, shards: int) -> list[str]:
    """The same on every machine."""
    return [user_id for user_id in user_ids if zlib.crc32(user_id.encode()) % shards == number]


def table_of(engine: Engine, options: Ask, users: Mapping[str, list[Event]]) -> pl.DataFrame:
    """A list with the `options` for each of a few users, given their histories."""
    _check(engine, options, {event.type for events in users.values() for event in events})
    return _table(engine, options, users)


def _check(engine: Engine, options: Ask, event_types: Iterable[str]) -> None:
    """The warnings go to standard error, which is also a job's log."""
    for warning in check(options, engine.stock, event_types):
        logger.warning("Warning: %s", warning)


def _table(engine: Engine, options: Ask, users: Mapping[str, list[Event]]) -> pl.DataFrame:
    asks = [options._replace(events=events, reasons=False) for events in users.values()]
    answers = engine.recommend(asks)
    picks = [pick for answer in answers for pick in answer.picks]
    columns: dict[str, list[Any]] = {
        "user_id": [u for u, answer in zip(users, answers, strict=True) for _ in answer.picks],
        "rank": [rank for answer in answers for rank in range(1, len(answer.picks) + 1)],
        "item_id": [pick.item_id for pick in picks],
        "score": [pick.score for pick in picks],
        "strategy": [answer.strategy for answer in answers for _ in answer.picks],
    }
    for field in (field for field in options.fields if field != "item_id"):
        cells = [as_cell((pick.fields or {})[field]) for pick in picks]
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
    for stranger in wanted.filter(~wanted.is_in(log["user_id"].implode())):
        yield stranger, []
