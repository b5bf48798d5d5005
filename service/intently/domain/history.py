"""What a user's events say, whichever model reads them."""

from collections.abc import Collection, Iterable, Sequence
from typing import Final, NamedTuple, Self

from intently.config.event_types import bare_name
from intently.domain.events import SECOND, Event, lifts_hide, role_of

_REPEAT: Final = 5 * SECOND
"""An item and type that repeat this quickly count once: a reload, or a second copy of the event."""


class History(NamedTuple):
    """A user's events, sorted by their roles in one pass."""

    events: Sequence[Event]
    """All of them, oldest first."""
    interests: list[Event]
    """The events that show interest, without quick repeats."""
    seen: list[str]
    """The items that the user showed interest in or merely saw."""
    hides: list[tuple[str, bool]]
    """In order, each item that an event hid (True), or that a later purchase or like asked for
    again (False)."""

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        interests, seen, hides = list[Event](), list[str](), list[tuple[str, bool]]()
        last_kept: dict[tuple[str, str, str], int] = {}
        for event in events:
            role = role_of(event.type, event.value)
            if hides and lifts_hide(event.type, event.value):
                hides.append((event.item_id, False))
            if role == "interest":
                seen.append(event.item_id)
                if event.time >= 0:
                    key = event.item_id, event.type, event.query
                    if key in last_kept and abs(event.time - last_kept[key]) <= _REPEAT:
                        continue
                    last_kept[key] = event.time
                interests.append(event)
            elif role == "seen":
                seen.append(event.item_id)
            elif role == "hide":
                hides.append((event.item_id, True))
        return cls(events, interests, seen, hides)

    def excluded_by(self, exclude_seen: bool | Collection[str]) -> list[str]:
        """The items that the list option `exclude_seen` leaves out."""
        if isinstance(exclude_seen, bool):
            return self.seen if exclude_seen else []
        types = matching_types(exclude_seen, {event.type for event in self.events})
        return [event.item_id for event in self.events if event.type in types]


def matching_types(names: Collection[str], event_types: Iterable[str]) -> set[str]:
    """The event types that one of `names` stands for, in any spelling."""
    wanted = {bare_name(name) or name for name in names}
    return {name for name in event_types if (bare_name(name) or name) in wanted}
