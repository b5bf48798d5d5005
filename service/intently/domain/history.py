"""What a user's events say, whichever model reads them."""

from collections.abc import Collection, Iterable, Sequence
from typing import Final, NamedTuple, Self

from intently.config.event_types import bare_name
from intently.domain.events import SECOND, Event, lifts_hide, meaning, role_of
from intently.domain.orders import shuffled

_REPEAT: Final = 5 * SECOND
"""An item and type that repeat this quickly count once: a reload, or a second copy of the event."""


class History(NamedTuple):
    """A user's events, sorted by their roles in one pass."""

    events: Sequence[Event]
    """All of them, oldest first."""
    interests: list[Event]
    """The events that show interest, without quick repeats. An order's lines are together, one for
    each item, and `shuffled`."""
    seen: list[str]
    """The items that the user showed interest in or merely saw."""
    hides: list[tuple[str, bool]]
    """In order, each item that an event hid (True), or that a later purchase or like asked for
    again (False)."""
    rated_low: list[str]
    context: str
    """The newest context that an event has."""

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        interests, seen, hides = list[Event](), list[str](), list[tuple[str, bool]]()
        last_kept: dict[tuple[str, str, str], int] = {}
        orders: dict[str, dict[str, Event]] = {}
        rated_low, context = list[str](), ""
        for event in events:
            role, context = role_of(event.type, event.value), event.context or context
            if hides and (event.line > 0 or lifts_hide(event.type, event.value)):
                hides.append((event.item_id, False))
            if role == "interest":
                seen.append(event.item_id)
                if event.line > 0:
                    if event.order_id in orders:
                        orders[event.order_id][event.item_id] = event
                        continue
                    orders[event.order_id] = {event.item_id: event}
                elif event.time >= 0:
                    key = event.item_id, event.type, event.query
                    if key in last_kept and abs(event.time - last_kept[key]) <= _REPEAT:
                        continue
                    last_kept[key] = event.time
                interests.append(event)
            elif role == "seen":
                seen.append(event.item_id)
                if meaning(event.type).role == "interest":
                    rated_low.append(event.item_id)
            elif role == "hide":
                hides.append((event.item_id, True))
        if orders:
            interests = [
                step
                for first in interests
                for step in (
                    shuffled(orders[first.order_id].values()) if first.line > 0 else [first]
                )
            ]
        return cls(events, interests, seen, hides, rated_low, context)

    def items_of(self, types: bool | Collection[str]) -> list[str]:
        """The items that a value of `exclude_seen` or `only_seen` stands for."""
        if isinstance(types, bool):
            return self.seen if types else []
        wanted = matching_types(types, {event.type for event in self.events})
        return [event.item_id for event in self.events if event.type in wanted]


def matching_types(names: Collection[str], event_types: Iterable[str]) -> set[str]:
    """The event types that one of `names` stands for, in any spelling."""
    wanted = {bare_name(name) or name for name in names}
    return {name for name in event_types if (bare_name(name) or name) in wanted}
