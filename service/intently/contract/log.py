"""Many users' events as one table: its columns, identity and order."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Final

import msgspec
import polars as pl

from intently.contract.events import HIDING_TYPES, PASSIVE_TYPES, UNTIMED, Event

SCHEMA: Final = pl.Schema(
    {
        "user_id": pl.String(),
        "timestamp": pl.Datetime("us", "UTC"),
        "item_id": pl.String(),
        "type": pl.String(),
        "query": pl.String(),
        "event_id": pl.String(),
        "anonymous_id": pl.String(),
        "value": pl.Float64(),
        # In a file without times, how many equal rows came before. Otherwise 0.
        "repeat": pl.UInt32(),
        # The row's number in the archive, or in its file until it is archived.
        "arrival": pl.Int64(),
    }
)
"""Absent values are null."""

ID_IDENTITY: Final = ("user_id", "event_id")
"""What makes an event with an `event_id` the same as another."""
CONTENT_IDENTITY: Final = ("user_id", "item_id", "type", "query", "timestamp", "repeat")
"""What makes an event without one the same as another without one."""

TIME: Final = pl.col("timestamp").dt.epoch("us").fill_null(pl.col("arrival") + UNTIMED)
"""`Event.time` of each row."""
IS_ITEM_INTEREST: Final = pl.col("item_id").is_not_null() & ~pl.col("type").is_in(
    list(HIDING_TYPES | PASSIVE_TYPES)
)

_TEXT: Final = ("item_id", "type", "query", "event_id", "anonymous_id")


def distinct(log: pl.DataFrame) -> pl.DataFrame:
    """Keep the first of the rows that are one event."""
    return log.filter(
        pl.when(pl.col("event_id").is_null())
        .then(pl.struct(*CONTENT_IDENTITY, "event_id").is_first_distinct())
        .otherwise(pl.struct(*ID_IDENTITY).is_first_distinct())
    )


def in_order(log: pl.DataFrame) -> pl.DataFrame:
    """Sort by user, then time, then arrival."""
    return log.sort("user_id", TIME, "arrival")


def histories(log: pl.DataFrame) -> Iterator[tuple[str, list[Event]]]:
    """Each user and their events, following the rows of `in_order(log)`."""
    rows = in_order(log).select("user_id", TIME, pl.col(_TEXT).fill_null(""), "value").iter_rows()
    for user_id, own in groupby(rows, key=itemgetter(0)):
        yield user_id, [Event(*row[1:]) for row in own]


def from_histories(posted: Iterable[tuple[str, list[Event]]]) -> pl.DataFrame:
    """The table of users' timed events, arriving in the order given."""
    rows = [(user, *msgspec.structs.astuple(event)) for user, own in posted for event in own]
    schema = dict(list(SCHEMA.items())[:-2]) | {"timestamp": pl.Int64()}
    return (
        pl.DataFrame(rows, schema=schema, orient="row")
        .with_columns(pl.col(_TEXT).replace("", None), repeat=0, arrival=pl.int_range(pl.len()))
        .cast(SCHEMA)
    )
