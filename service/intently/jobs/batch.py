"""Lists for many users at once, with no Redis."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import polars as pl

from intently.contract.events import Event
from intently.contract.log import histories
from intently.engine.asks import Ask
from intently.engine.engine import Engine
from intently.engine.rules import check
from intently.files.items import as_cell
from intently.files.lists import LIST_SCHEMA

_USERS_AT_ONCE = 2_048


def lists_for(
    engine: Engine, log: pl.DataFrame, users: Sequence[str] | None, options: Ask
) -> pl.DataFrame:
    """A list with the `options` for each of `users`, or else for each user of the log."""
    check(options, engine.stock)
    fields = [field for field in dict.fromkeys(options.fields) if field != "item_id"]
    names = [f"item_{field}" if field in LIST_SCHEMA else field for field in fields]
    schema = {**LIST_SCHEMA, **dict.fromkeys(names, pl.String())}
    parts = [pl.DataFrame(schema=schema)]
    remaining = iter(_histories_of(log, users))
    while some := dict(islice(remaining, _USERS_AT_ONCE)):
        answers = engine.recommend([options._replace(events=events) for events in some.values()])
        rows = [
            (
                user_id,
                rank,
                pick.item_id,
                pick.score,
                answer.strategy,
                *(as_cell((pick.fields or {})[field]) for field in fields),
            )
            for user_id, answer in zip(some, answers, strict=True)
            for rank, pick in enumerate(answer.picks, start=1)
        ]
        parts.append(pl.DataFrame(rows, schema=schema, orient="row"))
    return pl.concat(parts)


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
