"""Turning a log into what the fold counts: its interests as numbers, in order, with moments."""

from typing import Final

import numpy as np
import polars as pl

from intently.config.type_names import names_a_cart, names_a_sale
from intently.domain.context import MOST_NAMES, decode_context
from intently.domain.log import IS_LINE, TIME, by_type, is_item_interest
from intently.stats.clock import Clock, is_clickstream
from intently.stats.labels import TYPE, Label, Labels
from intently.util.arrays import Floats, Ints

_IN_CART: Final = 0.25
"""What an item in the cart counts in a basket, where a sale counts 1. Chosen by judgement."""
_UNTIMED_STEP: Final = 1 / 16
"""Without times, each step back from a history's end is this many half-lives."""
_CLICKSTREAM_SPAN: Final = 12
"""A clickstream without times lasts this many half-lives, from its first row to its last."""
_ORDERS_SPAN: Final = 16
"""Without times, each user's orders are spread evenly over this many half-lives."""


def interests(log: pl.DataFrame) -> pl.DataFrame:
    """The events that count, in order of time. An order's lines get one time, and an order that
    does not depend on the one that they came in."""
    commitments = {
        name: 1.0 if names_a_sale(name) else _IN_CART * names_a_cart(name)
        for name in log["type"].unique()
    }
    commitment = pl.col("type").replace_strict(commitments, default=0.0, return_dtype=pl.Float32)
    events = log.lazy().filter(is_item_interest()).with_columns(time=TIME, place=0)
    if log["line"].count():
        firsts = pl.col("time", "arrival").min().over("user_id", "order_id", IS_LINE)
        events = events.with_columns(
            pl.when(IS_LINE).then(firsts).otherwise(pl.col("time", "arrival")),
            place=pl.struct("order_id", "item_id").hash(),
        )
    return (
        events.sort("time", "arrival", "place")
        .select(
            *("item_id", "time", "type", "context"),
            user=_hash("user_id"),
            weight=by_type(lambda event_type: event_type.weight).cast(pl.Float32),
            commitment=pl.when(IS_LINE).then(1).otherwise(commitment).cast(pl.Float32),
            order=pl.when(IS_LINE).then(_hash("order_id")).otherwise(0),
        )
        .collect()
    )


def labels_in(events: pl.DataFrame) -> list[Label]:
    """The events' types and context values, those of most users first."""
    users: dict[Label, int] = {}
    for name in ["type", "context"] if events["context"].count() else ["type"]:
        counts = events.drop_nulls(name).group_by(name).agg(pl.col("user").n_unique())
        for text, count in counts.iter_rows():
            for label in [(TYPE, text)] if name == "type" else decode_context(text).items():
                users[label] = users.get(label, 0) + count
    return sorted(users, key=lambda label: (-users[label], label))


def label_rows(events: pl.DataFrame, labels: Labels) -> tuple[Ints, Ints]:
    """The row of each event's type, and [events, MOST_NAMES] those of its context's values."""
    types = events["type"].replace_strict(labels.types, default=0, return_dtype=pl.Int16)
    contexts = events["context"].fill_null("")
    distinct = contexts.unique()
    table = np.zeros((len(distinct), MOST_NAMES), np.int16)
    for values, text in zip(table, distinct, strict=True):
        rows = labels.rows_of(decode_context(text).items())
        values[: len(rows)] = rows
    return types.to_numpy(), table[contexts.cast(pl.Enum(distinct)).to_physical().to_numpy()]


def timed(clock: Clock, events: pl.DataFrame, newest: int) -> tuple[Clock, Floats]:
    """The clock at the time `newest`, and the events' moments."""
    times, moments = events["time"].to_numpy(), np.zeros(events.height)
    if untimed := int(times.searchsorted(0)):
        moments[:untimed] = _untimed_moments(events[:untimed])
    if untimed < len(times):
        clock, moments[untimed:] = clock.advanced(times[untimed:], newest)
    return clock, moments


def _untimed_moments(events: pl.DataFrame) -> Floats:
    if 2 * (events["order"] != 0).sum() > events.height:
        back = pl.col("time").rank("dense", descending=True).cast(float)
        share = events.select(((back - 0.5) / (back.max() + 1)).over("user")).to_series()
        return -_ORDERS_SPAN * share.to_numpy()
    if is_clickstream(events["user"], events["item_id"]):
        return np.linspace(-_CLICKSTREAM_SPAN, 0, events.height)
    steps_back = events.select(pl.int_range(pl.len()).reverse().over("user")).to_series()
    return -_UNTIMED_STEP * steps_back.to_numpy()


def _hash(name: str) -> pl.Expr:
    return pl.col(name).hash().reinterpret(signed=True)
