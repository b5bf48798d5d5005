"""Candidate sources. Each is a small function that proposes rows, and has one line here."""

from collections import ChainMap
from typing import Final

from intently.engine.sources import history, intents, items, orders, trending
from intently.engine.sources.base import Source

RANKER_SOURCES: Final[dict[str, Source]] = {
    "intents": intents.nearest_to_intents,
    "searched": history.searched,
    "repeats": history.repeats,
    "co_occurring": history.co_occurring,
    "neighbours": history.neighbours,
    "trending_now": trending.trending_now,
    "reorders": orders.reorders,
    "context": trending.in_context,
}
"""A new ranker is trained on those of these that its log has a use for, in this order, and its
manifest lists them. A source that changes gets a new name, since stored rankers need the old one.
`history._quota` reads two names."""

SOURCES: Final = ChainMap[str, Source](
    RANKER_SOURCES,
    {"popular": trending.popular, "matches": items.matches, "given": items.given},
    {"bought_with": orders.bought_with, "interests": intents.nearest_to_interests},
    {"trending": trending.trending_at_training},  # Rankers of format 1 were trained on it.
)
