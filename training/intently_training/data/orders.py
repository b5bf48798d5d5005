"""What a log's orders and contexts give a model to learn from."""

from typing import Final

import numpy as np
import polars as pl

from intently.config.type_names import names_a_sale
from intently.domain.log import IS_LINE, is_item_interest

# Round values, chosen by judgement.
_RARE: Final = 0.01
"""Below this share of events, a ranker would learn nothing from a feature of theirs."""
_RETURNING_BOUNDS: Final = 5, 200
"""Next orders are learnt if a twentieth of the users do anything besides one order; within these
bounds on that number."""

_ORDER: Final = "user_id", "order_id"
_ACTION: Final = pl.when(IS_LINE).then(pl.struct(_ORDER).hash()).otherwise(pl.col("arrival").hash())


def lines_in_an_action(log: pl.DataFrame) -> float:
    """The mean number of a log's interests in one action, which is an order or any other event."""
    if not log["line"].count():
        return 1
    actions = log.filter(is_item_interest()).select(_ACTION).to_series()
    return max(len(actions), 1) / max(actions.n_unique(), 1)


def lacks_next_orders(log: pl.DataFrame) -> bool:
    """Whether nearly every user has one order and nothing else, as guests do."""
    if not log["line"].count():
        return False
    users = log.filter(is_item_interest()).group_by("user_id").agg(actions=_ACTION.n_unique())
    return bool((users["actions"] > 1).sum() < np.clip(users.height / 20, *_RETURNING_BOUNDS))


def as_steps(log: pl.DataFrame) -> pl.DataFrame:
    """The log with each order's lines as separate events, in a random order."""
    place = pl.struct("order_id", "item_id").hash().rank("ordinal") - 1
    moved = pl.col("arrival", "timestamp").sort_by("arrival").gather(place).over(*_ORDER, "line")
    kept = pl.col("arrival", "timestamp")
    return log.with_columns(
        pl.when(IS_LINE).then(moved).otherwise(kept), line=pl.lit(None, pl.Int32)
    )


def unused_signals(log: pl.DataFrame) -> frozenset[str]:
    """The names of the ranker's sources and features for which the log has too little."""
    events = log.filter(is_item_interest())
    sale_types = list(filter(names_a_sale, events["type"].unique()))
    sales = events.filter(IS_LINE | pl.col("type").is_in(sale_types)).select("user_id", "item_id")
    repeats = sales.height - sales.n_unique()
    is_used = {
        "reorders": repeats > _RARE * sales.height,
        "context": events["context"].count() > _RARE * events.height,
    }
    return frozenset(name for name, used in is_used.items() if not used)
