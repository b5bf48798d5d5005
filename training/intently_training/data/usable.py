"""Which of a log's events training reads, and which of those count towards its sizes."""

from typing import Final

import numpy as np
import polars as pl

from intently.domain.events import DAY, SEARCH, meaning
from intently.domain.log import by_type, is_item_interest, only_newest

_CAP_BOUNDS: Final = 300, 5_000
"""Bounds on the cap of one user's events of a type, which is twenty times the events of the user at
the 90th percentile. All are round values chosen by judgement."""

DAY_NUMBER: Final = pl.col("timestamp").dt.epoch("us") // DAY
"""Each row's day in UTC, or null if it has no time."""


def is_interest() -> pl.Expr:
    """Whether a row is a step that the model learns from: interest in an item, or a search."""
    return is_item_interest() | ((pl.col("type") == SEARCH) & (meaning(SEARCH).role == "interest"))


def usable(log: pl.DataFrame) -> pl.DataFrame:
    """The log without ignored events, and with only each user's newest events of a type, so that
    one bot cannot outweigh the people. Seen and hidden items stay, as lists leave them out."""
    log = log.remove(by_type(lambda event_type: float(event_type.role == "ignore")) == 1)
    busy = log.filter(is_interest())["user_id"].unique_counts().quantile(0.9) or 0
    cap = int(np.clip(20 * busy, *_CAP_BOUNDS))
    if log.select(is_interest().all()).item():
        return only_newest(log, cap)
    # Apart, or a user's low ratings would push out their high ones.
    parts = log.filter(is_interest()), log.remove(is_interest())
    return pl.concat(only_newest(part, cap) for part in parts)
