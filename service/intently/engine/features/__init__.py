"""The ranker's features. Each is a small function with a name, and has one line here."""

from typing import Final

from intently.engine.features import candidate, live, orders, pair
from intently.engine.features.base import Feature

FEATURES: Final[dict[str, Feature]] = {
    "retriever_logit": candidate.retriever_logit,
    "intent_spread": candidate.intent_spread,
    "history_length": candidate.history_length,
    "popularity": candidate.popularity,
    "repeats": candidate.repeats,
    "similarity": pair.similarity,
    "same_item": pair.same_item,
    "shared_groups": pair.shared_groups,
    "neighbour_links": pair.neighbour_links,
    "trend": live.trend,
    "untrained": live.untrained,
    "absence": live.absence,
    "co_occurrence": live.co_occurrence,
    "reorders": orders.reorders,
    "context": live.context_lift,
}
"""A new ranker is trained on those of these that its log has a use for, and its manifest lists
them. A feature that changes gets a new name, since stored rankers need the old one."""
