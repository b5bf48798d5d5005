"""What goes into the pipeline, and what comes out."""

from collections.abc import Sequence
from typing import Any, Final, Literal, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from intently.domain.events import Event
from intently.schemas.lists import ListOptions, PopularRequest

Kind = Literal["recommendations", "similar", "together", "popular", "search", "rerank"]

# A result's strategy says what its order comes from.
PERSONAL: Final = "personal"
TRENDING: Final = "trending"
RELEVANCE: Final = "relevance"
SIMILAR: Final = "similar"
TOGETHER: Final = "together"
POPULAR: Final = "popular"


class Request(NamedTuple):
    """A request for one list."""

    options: ListOptions
    events: Sequence[Event] = ()
    """The user's history, oldest first."""
    kind: Kind = "recommendations"
    query: str = ""
    """What a search looks for. A re-ranking may have one too."""
    item_ids: Sequence[str] = ()
    """The one item to find similar ones to, a basket, or the items to re-rank."""
    user_id: str | None = None
    event_type: str | None = None
    days: float | None = None
    """These two say which events make an item popular."""
    wants_reasons: bool = True
    """Whether to work out each item's `intent` and `because`."""


def popular_request(body: PopularRequest) -> Request:
    return Request(body, kind="popular", user_id=body.user_id, event_type=body.type, days=body.days)


class ScoredItem(msgspec.Struct, gc=False):
    """One item of a list. It serialises as a `schemas.lists.ListItem`."""

    item_id: str
    score: float
    intent: int | None = None
    because: tuple[str, ...] = ()
    because_query: str | UnsetType = UNSET
    fields: dict[str, Any] | UnsetType = UNSET


class Result(NamedTuple):
    items: list[ScoredItem]
    strategy: str

    @property
    def item_count(self) -> int:
        return len(self.items)
