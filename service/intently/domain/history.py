"""What a user's events say, whichever model reads them."""

from collections.abc import Collection, Iterable, Sequence
from typing import Final, NamedTuple, Self

from intently.config.event_types import bare_name
from intently.config.type_names import names_a_sale
from intently.domain.events import PURCHASE, SECOND, Event, lifts_hide, meaning, role_of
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
    rated_low: set[str]
    """The items with a low rating, unless a later event asked for them again."""
    context: str
    """The newest context that an event has."""

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        interests, seen, hides = list[Event](), list[str](), list[tuple[str, bool]]()
        last_kept: dict[tuple[str, str, str], int] = {}
        orders: dict[str, dict[str, Event]] = {}
        rated_low, returned, context = set[str](), set[tuple[str, str]](), ""
        for event in events:
            role, context = role_of(event.type, event.value), event.context or context
            if (hides or rated_low) and _asks_again(event, returned):
                hides.append((event.item_id, False))
                rated_low.discard(event.item_id)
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
                    rated_low.add(event.item_id)
            elif role == "hide":
                hides.append((event.item_id, True))
                returned.add((event.order_id, event.item_id))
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
        with_lines = bool(matching_types(types, [PURCHASE]))
        return [e.item_id for e in self.events if e.type in wanted or (with_lines and e.line > 0)]


def _asks_again(event: Event, returned: set[tuple[str, str]]) -> bool:
    """A line does not undo a return in its own order, whichever of the two came first."""
    if event.line > 0:
        return (event.order_id, event.item_id) not in returned
    return lifts_hide(event.type, event.value)


def matching_types(names: Collection[str], event_types: Iterable[str]) -> set[str]:
    """The event types that one of `names` stands for, in any spelling. `purchase` stands for any
    sale."""
    wanted = {bare_name(name) or name for name in names}
    return {
        name
        for name in event_types
        if (bare_name(name) or name) in wanted or (PURCHASE in wanted and names_a_sale(name))
    }
