"""The event log as one table: its schema, deduplication, identity stitching and order.

A visitor is an `anonymous_id`, a visit is an event sent under that id alone, and a login is an
event with both ids.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from typing import Final

import msgspec
import polars as pl

from intently.config.event_types import EventType
from intently.domain.events import UNTIMED, Event, meaning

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
        "context": pl.String(),
        "order_id": pl.String(),
        "line": pl.Int32(),
        "quantity": pl.Float64(),
        "price": pl.Float64(),
        "list_id": pl.String(),
        # In a file without times, how many equal rows came before. Otherwise 0.
        "repeat": pl.UInt32(),
        # The row's number in the archive, or in its file until it is archived.
        "arrival": pl.Int64(),
    }
)
"""The log's columns. Absent values are null."""
_FIELDS: Final = SCHEMA.names()[2:-2]
"""The columns that are `Event`'s fields after its time, in their order."""
_ABSENT: Final = dict(zip(_FIELDS, msgspec.structs.astuple(Event(0, type=""))[1:], strict=True))
"""What an `Event` has in place of null."""

IS_LINE: Final = pl.col("line").is_not_null()
"""The row is a line of an order, or of its return."""
_RETRY_ID: Final = pl.when(IS_LINE).then("order_id").otherwise("event_id")
IDENTITY: Final = [
    *map(pl.col, ("user_id", "item_id", "line")),
    _RETRY_ID,
    *(pl.when(_RETRY_ID.is_null()).then(name) for name in ("type", "query", "timestamp", "repeat")),
]
"""The deduplication key: an event's user and item; and its order and line, or else its id, or else
its content."""
IDENTITY_HASH: Final = pl.struct(IDENTITY).hash()

TIME: Final = pl.col("timestamp").dt.epoch("us").fill_null(pl.col("arrival") + UNTIMED)
"""`Event.time` of each row."""
NEWEST: Final = 0.995
"""A log's "now" is this quantile of its times, so that one wrong clock cannot age all the rest. A
round value."""
IS_LOGIN: Final = pl.col("anonymous_id") != pl.col("user_id")
"""The row was sent with both ids, and so links a visitor to a user."""
IS_ANONYMOUS: Final = pl.col("anonymous_id") == pl.col("user_id")
"""The row was sent under an `anonymous_id` alone, which then stands in for its user."""

_ROWS_PER_CHUNK: Final = 65_536
"""Bounds how many rows are Python objects at once. A round value."""


def by_type(number: Callable[[EventType], float | None]) -> pl.Expr:
    """An expression that maps each row's event type to a number, such as its weight."""

    def look_up(types: pl.Series) -> pl.Series:
        numbers = {name: number(meaning(name)) for name in types.unique()}
        return types.replace_strict(numbers, default=None, return_dtype=pl.Float64)

    return pl.col("type").map_batches(look_up, pl.Float64)


def is_item_interest() -> pl.Expr:
    """Whether a row is positive feedback on an item: `Event.is_interest`, as an expression."""
    is_low = (pl.col("value") < by_type(lambda event_type: event_type.min_value)).fill_null(False)
    is_interest = by_type(lambda event_type: float(event_type.role == "interest")) == 1
    return pl.col("item_id").is_not_null() & is_interest & ~is_low


def stitched(log: pl.DataFrame) -> pl.DataFrame:
    """Identity stitching: give each visit to the user who next logged in as its visitor, if any.

    A new column, `login`, has the arrival of that login. It is null in the rows that did not move.
    """
    logins = log.filter(IS_LOGIN).select(
        "anonymous_id", owner="user_id", time=TIME, login="arrival"
    )
    if logins.is_empty():
        return log.with_columns(login=pl.lit(None, pl.Int64))
    visits = log.filter(IS_ANONYMOUS).with_columns(time=TIME).sort("time")
    visits = visits.join_asof(
        logins.sort("time", "login"),
        on="time",
        by="anonymous_id",
        strategy="forward",
        check_sortedness=False,
    )
    visits = visits.with_columns(user_id=pl.coalesce("owner", "user_id")).drop("owner", "time")
    return pl.concat([log.remove(IS_ANONYMOUS), visits], how="diagonal")


def by_person(log: pl.DataFrame) -> pl.DataFrame:
    """Stitch the log, and drop each visit that was also sent under the id of the user it joined."""
    rows = stitched(log)
    return distinct(rows) if rows["login"].count() else rows


def of_users(log: pl.LazyFrame, user_ids: pl.Series) -> pl.DataFrame:
    """The rows that `stitched` needs for these users' histories: their events, and all events whose
    `anonymous_id` is one of them or a visitor who logged in as one of them."""
    is_user_row = pl.col("user_id").is_in(user_ids.implode())
    visitors = (
        log.filter(is_user_row, IS_LOGIN).select("anonymous_id").unique().collect().to_series()
    )
    is_visit = pl.col("anonymous_id").is_in(pl.concat([user_ids, visitors]).implode())
    return log.filter(is_user_row | is_visit).collect()


def distinct(log: pl.DataFrame) -> pl.DataFrame:
    """Deduplicate events by IDENTITY, keeping the first of each."""
    hashes = log.select(IDENTITY_HASH).to_series()  # Far quicker to compare.
    rising = hashes.sort()
    if (repeated := rising.filter(rising == rising.shift())).is_empty():
        return log
    suspects = hashes.is_in(repeated.implode())
    firsts = log.filter(suspects).select(pl.struct(IDENTITY).is_first_distinct()).to_series()
    return log.filter((~suspects).scatter(suspects.arg_true(), firsts))


def compact(log: pl.DataFrame) -> pl.DataFrame:
    """Store each constant column as a scalar, to save memory. Most logs have several."""
    constant = [c for c in log if c.head(1_000).n_unique() == 1 and c.eq_missing(c.head(1)).all()]
    return log.with_columns(pl.lit(c.head(1)).first().alias(c.name) for c in constant)


def in_order(log: pl.DataFrame) -> pl.DataFrame:
    """Sort by user, then time, then arrival. Among equal times, stitched visits come first, a later
    login's before an earlier one's: Redis can reproduce that order, but not the arrivals'."""
    return log[_order(log)]


def _order(log: pl.DataFrame) -> pl.Series:
    """The permutation for `in_order`. Sorting by user codes is several times quicker than by
    ids."""
    user = pl.col("user_id").cast(pl.Enum(log["user_id"].unique().sort())).to_physical()
    moved = [(-pl.col("login")).fill_null(1)] if "login" in log and log["login"].count() else []
    return log.select(pl.arg_sort_by(user, TIME, *moved, "arrival")).to_series()


def only_newest(log: pl.DataFrame, most: int) -> pl.DataFrame:
    """Keep at most this many events of each user and type."""
    heavy = log["user_id"].value_counts().filter(pl.col("count") > most)["user_id"]
    if heavy.is_empty():
        return log
    heavy_rows = in_order(log.filter(pl.col("user_id").is_in(heavy.implode())))
    older = heavy_rows.filter(pl.int_range(pl.len()).reverse().over("user_id", "type") >= most)
    return log.remove(pl.col("arrival").is_in(older["arrival"].implode()))


def histories(log: pl.DataFrame) -> Iterator[tuple[str, list[Event]]]:
    """Yield each user with their events, in the order of `in_order(log)`."""
    order = _order(log)
    used = max((n for n, name in enumerate(_FIELDS, 1) if log[name].count()), default=0)
    columns = [TIME, *(_filled(name) for name in _FIELDS[:used])]  # The rest have their defaults.

    def chunk_from(first: int) -> Iterator[tuple[str, Event]]:
        rows = log[order[first : first + _ROWS_PER_CHUNK]]
        events = map(Event, *(column.to_list() for column in rows.select(columns)), strict=True)
        return zip(rows["user_id"].to_list(), events, strict=True)

    rows = chain.from_iterable(map(chunk_from, range(0, len(order), _ROWS_PER_CHUNK)))
    for user_id, user_rows in groupby(rows, key=itemgetter(0)):
        yield user_id, list(map(itemgetter(1), user_rows))


def _filled(name: str) -> pl.Expr:
    return pl.col(name) if _ABSENT[name] is None else pl.col(name).fill_null(_ABSENT[name])


def from_histories(posted: Iterable[tuple[str, list[Event]]]) -> pl.DataFrame:
    """Build a log from (user, timed events) pairs, numbering arrivals in the order given."""
    rows = [
        (user, *msgspec.structs.astuple(event)) for user, history in posted for event in history
    ]
    schema = dict(list(SCHEMA.items())[:-2]) | {"timestamp": pl.Int64()}
    nulls = (pl.col(n).replace(blank, None) for n, blank in _ABSENT.items() if blank is not None)
    return (
        pl.DataFrame(rows, schema=schema, orient="row")
        .with_columns(*nulls, repeat=0, arrival=pl.int_range(pl.len()))
        .cast(SCHEMA)
    )
