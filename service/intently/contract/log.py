"""Many users' events as one table: its columns, identity and order."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from typing import Final

import msgspec
import polars as pl

from intently.contract.events import UNTIMED, Event, meaning
from intently.contract.meanings import OTHER, Meaning
from intently.contract.settings import limits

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

IDENTITY: Final = [
    pl.col("user_id"),
    pl.col("event_id"),
    *(
        pl.when(pl.col("event_id").is_null()).then(name)
        for name in ("item_id", "type", "query", "timestamp", "repeat")
    ),
]
"""What makes one event the same as another: its user and id, or without an id, its content."""

TIME: Final = pl.col("timestamp").dt.epoch("us").fill_null(pl.col("arrival") + UNTIMED)
"""`Event.time` of each row."""
NEWEST: Final = 0.995
"""A log's "now" is this quantile of its times, so that one wrong clock cannot age all the rest."""
IS_JOIN: Final = pl.col("anonymous_id") != pl.col("user_id")
"""The row joins a visitor to a user."""

_ROWS_AT_ONCE: Final = 65_536
_LONGEST_CHAIN: Final = 3
_TEXT: Final = ("item_id", "type", "query", "event_id", "anonymous_id")


def by_type(number: Callable[[Meaning], float | None]) -> pl.Expr:
    """A number from the meaning of each row's type."""
    numbers = {name: number(own) for name, own in limits().event_types.items()}
    other = pl.lit(number(meaning(OTHER)), pl.Float64)
    return pl.col("type").replace_strict(numbers, default=other, return_dtype=pl.Float64)


def is_item_interest() -> pl.Expr:
    """The row has an item, and its `Event.is_interest`."""
    is_low = (pl.col("value") < by_type(lambda own: own.min_value)).fill_null(False)
    is_interest = by_type(lambda own: float(own.role == "interest")) == 1
    return pl.col("item_id").is_not_null() & is_interest & ~is_low


def joined(log: pl.DataFrame) -> pl.DataFrame:
    """Give each visitor's events to the user that the visitor next logged in as. A user who then
    logs in as another passes them on."""
    joins = log.filter(IS_JOIN).select("anonymous_id", owner="user_id", login=TIME).sort("login")
    if joins.is_empty():
        return log
    is_visitor = pl.col("user_id").is_in(joins["anonymous_id"].implode())
    visits, settled = log.filter(is_visitor).with_columns(since=TIME), [log.remove(is_visitor)]
    for _ in range(_LONGEST_CHAIN):
        visits = visits.sort("since").join_asof(
            joins,
            left_on="since",
            right_on="login",
            by_left="user_id",
            by_right="anonymous_id",
            strategy="forward",
            check_sortedness=False,
        )
        settled.append(visits.filter(pl.col("owner").is_null()).select(log.columns))
        visits = visits.drop_nulls("owner").with_columns(user_id="owner", since="login")
        visits = visits.drop("owner", "login")
    return pl.concat([*settled, visits.select(log.columns)])


def linked(rows: pl.DataFrame, joins: pl.DataFrame) -> pl.Series:
    """The rows' users and visitors, and all that the pairs of `joins` connect with them."""
    users, count = pl.Series(dtype=pl.String), -1
    while len(users) > count:
        count = len(users)
        users = (
            pl.concat([users, *rows.select(pl.col("^(user|anonymous)_id$"))]).drop_nulls().unique()
        )
        rows = joins.filter(pl.any_horizontal(pl.all().is_in(users.implode())))
    return users


def distinct(log: pl.DataFrame) -> pl.DataFrame:
    """Keep the first of the rows that are one event."""
    hashes = log.select(pl.struct(IDENTITY).hash()).to_series()  # Far quicker to compare.
    if hashes.n_unique() == log.height:
        return log
    suspects = hashes.is_duplicated()
    firsts = log.filter(suspects).select(pl.struct(IDENTITY).is_first_distinct()).to_series()
    return log.filter((~suspects).scatter(suspects.arg_true(), firsts))


def compact(log: pl.DataFrame) -> pl.DataFrame:
    """Keep a column that has one value throughout as that value. Most logs have several."""
    same = [c for c in log if c.head(1_000).n_unique() == 1 and c.eq_missing(c.head(1)).all()]
    return log.with_columns(pl.lit(c.head(1)).first().alias(c.name) for c in same)


def in_order(log: pl.DataFrame) -> pl.DataFrame:
    """Sort by user, then time, then arrival."""
    return log[_order(log)]


def _order(log: pl.DataFrame) -> pl.Series:
    """Sorting by numbers that stand for the users is several times quicker than by their ids."""
    user = pl.col("user_id").cast(pl.Enum(log["user_id"].unique().sort())).to_physical()
    return log.select(pl.arg_sort_by(user, TIME, "arrival")).to_series()


def only_newest(log: pl.DataFrame, most: int) -> pl.DataFrame:
    """Keep at most this many events of each user and type."""
    heavy = log["user_id"].value_counts().filter(pl.col("count") > most)["user_id"]
    if heavy.is_empty():
        return log
    theirs = in_order(log.filter(pl.col("user_id").is_in(heavy.implode())))
    older = theirs.filter(pl.int_range(pl.len()).reverse().over("user_id", "type") >= most)
    return log.remove(pl.col("arrival").is_in(older["arrival"].implode()))


def histories(log: pl.DataFrame) -> Iterator[tuple[str, list[Event]]]:
    """Each user and their events, following `in_order(log)`."""
    order = _order(log)

    def some(first: int) -> Iterator[tuple[str, Event]]:
        rows = log[order[first : first + _ROWS_AT_ONCE]]
        fields = rows.select(TIME, pl.col(_TEXT).fill_null(""), "value")
        events = map(Event, *(column.to_list() for column in fields))
        return zip(rows["user_id"].to_list(), events, strict=True)

    rows = chain.from_iterable(map(some, range(0, len(order), _ROWS_AT_ONCE)))
    for user_id, own in groupby(rows, key=itemgetter(0)):
        yield user_id, list(map(itemgetter(1), own))


def from_histories(posted: Iterable[tuple[str, list[Event]]]) -> pl.DataFrame:
    """The table of users' timed events, arriving in the order given."""
    rows = [(user, *msgspec.structs.astuple(event)) for user, own in posted for event in own]
    schema = dict(list(SCHEMA.items())[:-2]) | {"timestamp": pl.Int64()}
    return (
        pl.DataFrame(rows, schema=schema, orient="row")
        .with_columns(pl.col(_TEXT).replace("", None), repeat=0, arrival=pl.int_range(pl.len()))
        .cast(SCHEMA)
    )
