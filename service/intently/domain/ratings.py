"""Finding the rating below which a user did not like an item."""

from collections.abc import Iterable
from typing import Final

import polars as pl

from intently.config.event_types import EventTypes

_STRAY_SHARE: Final = 0.01
"""The share of ratings at each end that is ignored as outliers, such as typos. A round value."""
_MOST_LOW: Final = 2 / 3
"""People mostly rate what they like, so values of which a larger share is low are taken as counts,
not ratings. A round value."""


def with_rating_threshold(
    types: EventTypes, log: pl.LazyFrame, rated: Iterable[str] = ()
) -> EventTypes:
    """Return `types` with a rating threshold at the middle of the log's rating scale. `rated` names
    more event types whose values are ratings."""
    types = types.model_copy(update={"rated": sorted({*types.rated, *rated})})
    valued = log.select("type", "value").drop_nulls().collect()
    rating_types = list(filter(types.is_rating, valued["type"].unique()))
    ratings = valued.filter(pl.col("type").is_in(rating_types))["value"]
    return types.model_copy(update={"rating_threshold": _middle_of_scale(ratings)})


def _middle_of_scale(ratings: pl.Series) -> float | None:
    lowest = ratings.quantile(_STRAY_SHARE, "lower")
    highest = ratings.quantile(1 - _STRAY_SHARE, "higher")
    if lowest is None or highest is None:
        return None
    middle = (min(lowest, 1) + highest) / 2  # A log may have kept its good ratings only.
    return middle if (ratings < middle).sum() <= _MOST_LOW * len(ratings) else None
