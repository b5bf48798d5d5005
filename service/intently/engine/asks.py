"""What the engine is asked, and what it answers."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Final, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from intently.domain.events import Event
from intently.domain.filters import Filter
from intently.schemas.lists import Boost, ListOptions

PERSONAL: Final = "personal"
TRENDING: Final = "trending"
RELEVANCE: Final = "relevance"
SIMILAR: Final = "similar"


class Ask(NamedTuple):
    """A request for one list. `ListOptions` describes the options."""

    events: Sequence[Event]
    """The user's history, oldest first."""
    k: int = 10
    exclude: Collection[str] = ()
    exclude_seen: bool | Collection[str] = True
    filter: Filter = ()
    boost: Sequence[Boost] = ()
    max_per: Mapping[str, int] = {}
    fields: Sequence[str] = ()
    query: str = ""
    """Only items that match it, those that match more of it first. They may be hidden ones,
    unless `exclude_seen` is True."""
    like: str = ""
    """Items that resemble this one, whatever the history."""
    among: Sequence[str] | None = None
    """The caller's own candidates. Those that cannot be offered stay, but come last."""
    reasons: bool = True
    """Whether to work out each pick's `intent` and `because`."""

    @classmethod
    def of(cls, o: ListOptions, events: Sequence[Event] = ()) -> "Ask":
        return cls(events, o.k, o.exclude, o.seen(), o.filter, o.boost, o.max_per, o.fields)


class Pick(msgspec.Struct, gc=False):
    """Serialises as a `ListItem`."""

    item_id: str
    score: float
    intent: int | None = None
    because: tuple[str, ...] = ()
    because_query: str | UnsetType = UNSET
    fields: dict[str, Any] | UnsetType = UNSET


class Answer(NamedTuple):
    picks: list[Pick]
    strategy: str

    @property
    def item_count(self) -> int:
        return len(self.picks)
