"""The size of a log, for the training report."""

from typing import Self

import polars as pl
from pydantic import BaseModel

from intently.domain.items import Items
from intently.domain.log import is_item_interest


class Counts(BaseModel, frozen=True):
    """How many events, users and items a log has, and how many training sets apart."""

    events: int
    users: int
    items: int
    """Items that users showed interest in."""
    not_in_feed: int = 0
    """Items in the log that the item file lacks."""
    without_events: int = 0
    """Items in the item file that the log lacks."""
    crawler_ids: int = 0
    burst_ids: int = 0
    spike_days: int = 0
    single_orders: int = 0
    """The number of users, if nearly all have one order and nothing else."""

    @classmethod
    def of(cls, log: pl.DataFrame, items: Items | None, **set_apart: int) -> Self:
        in_log, items = set(log.filter(is_item_interest())["item_id"].unique()), items or Items()
        return cls(
            events=log.height,
            users=log["user_id"].n_unique(),
            items=len(in_log),
            not_in_feed=len(in_log - items.listed.keys()) if items.has_feed else 0,
            without_events=len(items.listed.keys() - in_log),
            **set_apart,
        )
