"""Lists for many users at once, with no Redis."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import polars as pl

from intently.contract.bundle import Bundle
from intently.contract.events import Event
from intently.contract.jobs import RecommendRequest
from intently.contract.log import histories
from intently.contract.messages import PROGRESS
from intently.contract.settings import Settings
from intently.engine.asks import Ask
from intently.engine.engine import Engine
from intently.engine.rules import check
from intently.files.items import as_cell
from intently.files.lists import LIST_SCHEMA
from intently.home.layout import Home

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
    count = log["user_id"].n_unique() if users is None else len(users)
    remaining = iter(_histories_of(log, users))
    while some := dict(islice(remaining, _USERS_AT_ONCE)):
        PROGRESS.get()("Making lists", (len(parts) - 1) * _USERS_AT_ONCE / count)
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


def recommend_job(job_id: str, request: RecommendRequest, settings: Settings) -> dict[str, Any]:
    home = Home(settings.home)
    with home.archive.reading() as view:
        log, items = view.events(), view.items()
        before = view.erased(log["user_id"].unique())
    engine = Engine(Bundle.read(home.models.live()), items, settings.device)
    users = None if request.users is None else list(dict.fromkeys(request.users))
    lists = lists_for(engine, log, users, Ask.of(request))
    with home.archive.reading() as view:
        meanwhile = view.erased(log["user_id"].unique()).join(before, before.columns, "anti")
        lists = lists.join(meanwhile, "user_id", "anti", maintain_order="left")
        home.results.write(job_id, lists)
    return {"model": engine.version, "users": lists["user_id"].n_unique(), "rows": lists.height}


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
