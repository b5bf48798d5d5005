"""Finding the rating below which a user did not like an item."""

from collections.abc import Iterable
from typing import Final

import polars as pl

from intently.config.event_types import NO_IMPORT, EventTypes

_STRAY_SHARE: Final = 0.01
"""The share of ratings at each end that is ignored as outliers, such as typos. A round value."""
_MOST_LOW: Final = 2 / 3
"""People mostly rate what they like, so values of which a larger share is low are taken as counts,
unless they end where a usual scale does. A round value."""
_LEAST_RATINGS: Final = 20
"""Fewer posted ratings do not show that their scale is other than five stars. A round value."""
_SENTINEL_JUMP: Final = 5
"""A code such as 99 is at least this many times the scale's top. A round value."""
_MOST_SENTINELS: Final = 1 / 3
"""A larger share of values beyond such a jump is part of the scale. A round value."""


def with_rating_threshold(
    types: EventTypes, log: pl.LazyFrame, rated: Iterable[str] = ()
) -> EventTypes:
    """Return `types` with a threshold for each rating type, at the middle of its scale in the log.
    `rated` names more event types whose values are ratings."""
    types = types.with_rated(rated, NO_IMPORT)
    valued = log.select("type", "value").drop_nulls().collect()
    rating_types = sorted(filter(types.is_rating, valued["type"].unique()))
    thresholds = {}
    for name in rating_types:
        ratings = _without_sentinels(valued.filter(type=name)["value"])
        may_be_stars = len(ratings) < _LEAST_RATINGS and ratings.is_between(1, 5).all()
        if types.is_rated_in_a_file(name) or not may_be_stars:
            thresholds[name] = _middle_of_scale(ratings)
    return types.model_copy(update={"rating_thresholds": thresholds})


def _without_sentinels(ratings: pl.Series) -> pl.Series:
    """The ratings without the few that lie far beyond the others, and beyond 10."""
    sizes = ratings.abs().filter(ratings != 0).unique().sort()
    for jump in sizes.filter((sizes > 10) & (sizes >= _SENTINEL_JUMP * sizes.shift())):
        if (is_sentinel := ratings.abs() >= jump).sum() <= _MOST_SENTINELS * len(ratings):
            return ratings.filter(~is_sentinel)
    return ratings


def _middle_of_scale(ratings: pl.Series) -> float | None:
    lowest = ratings.quantile(_STRAY_SHARE, "lower")
    highest = ratings.quantile(1 - _STRAY_SHARE, "higher")
    if lowest is None or highest is None:
        return None
    middle = (min(lowest, 1) + max(highest, 1)) / 2  # A log may lack one end of its scale.
    is_usual_scale = (ratings <= 5).all() or highest == ratings.max() == 10
    is_mostly_low = (ratings < middle).sum() > _MOST_LOW * len(ratings)
    return None if is_mostly_low and not is_usual_scale else middle
