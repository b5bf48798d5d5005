"""Burst detection: days with far more one-day user ids than the returning users would predict."""

from dataclasses import dataclass
from typing import Final, Self

import polars as pl

from intently.domain.events import DAY
from intently.domain.log import is_item_interest

_FEWEST_USERS: Final = 50
"""Fewer returning users than this could be a bot and some wrong clocks. Chosen by judgement."""
_LEAST_SHARE: Final = 0.25
"""The share of the median day's events that returning users must have. Five public logs with
lasting ids have 0.52 to 1, and one of single searches has 0.07."""
_RECENT_DAYS: Final = 28
_FEWEST_REMAINING: Final = 0.1
"""Returning users have gone if they have less than this of their usual events on most recent days.
What came in their place has then lasted two weeks, and is no burst. Both values were chosen by
judgement."""
_BURST_FACTOR: Final = 3
"""One-day ids may have this many times their usual events of a day. Chosen by judgement."""
_LEAST_USUAL_SHARE: Final = 0.05
"""A floor on one-day ids' usual events, as a share of returning users', so that a log in which
everyone returns has room for newcomers. Chosen by judgement."""

_TIME: Final = pl.col("timestamp").dt.epoch("us")


@dataclass(frozen=True)
class Audience:
    """A log's returning users, and the ids that came in bursts."""

    returning_ids: pl.Series | None
    """Users with events a day or more apart. None if the log has too few to go by."""
    burst_ids: pl.Series
    """One-day ids beyond their day's allowance. They may be a crawler or a crowd of people."""

    @classmethod
    def of(cls, log: pl.DataFrame) -> Self:
        events = log.filter(is_item_interest()).select("user_id", time=_TIME)
        time = pl.col("time")
        users = events.group_by("user_id").agg(
            events=pl.len(),
            day=time.min() // DAY,
            has_returned=(time.max() - time.min() >= DAY).fill_null(False),
        )
        returning_ids = users.filter("has_returned")["user_id"]
        is_returning = pl.col("user_id").is_in(returning_ids.implode())
        days = events.group_by(day=time // DAY).agg(
            returning=is_returning.sum(), one_day=(~is_returning).sum()
        )
        if len(returning_ids) < _FEWEST_USERS or not _users_return(days.sort("day")):
            return cls(None, returning_ids.clear())

        returning, one_day = pl.col("returning"), pl.col("one_day")
        usual = pl.max_horizontal(one_day.median(), _LEAST_USUAL_SHARE * returning.median())
        busyness = (returning / returning.median()).clip(1)
        allowances = days.select("day", allowed=_BURST_FACTOR * usual * busyness)
        burst = (
            users.remove("has_returned")
            .join(allowances, on="day", nulls_equal=True)
            .sort(pl.col("user_id").hash())  # What stays is a fair sample of the day.
            .filter(pl.col("events").cum_sum().over("day") > pl.col("allowed"))
        )
        return cls(returning_ids, burst["user_id"])


def _users_return(days: pl.DataFrame) -> bool:
    """Whether returning users are a fair part of the usual day, and still come."""
    returning = pl.col("returning")
    are_many = (returning / (returning + pl.col("one_day"))).median() >= _LEAST_SHARE
    still_come = returning.tail(_RECENT_DAYS).median() >= _FEWEST_REMAINING * returning.median()
    return bool(days.select(are_many & still_come).item())
