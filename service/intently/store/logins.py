"""Identity stitching at post time: a visitor's anonymous events move to the user who logged in.

A visitor is an `anonymous_id`, a visit is an event sent under that id alone, and a login is an
event with both ids. This fast path sees only what Redis holds. `domain.log.stitched` is the
reference, and the worker rebuilds the histories for which the two differ.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter, itemgetter

from msgspec.structs import replace

from intently.domain.events import NOW, Event

Posted = tuple[str, Event]
"""An event, and the id that it was sent under: its user's, or else its visitor's."""


def is_login(user_id: str, event: Event) -> bool:
    return event.anonymous_id not in {"", user_id}


def ids_in(user_id: str, event: Event) -> set[str]:
    return {user_id, event.anonymous_id} - {""}


def with_times(posted: Sequence[Posted], floors: dict[str, int]) -> list[Posted]:
    """Timestamp each untimed event after the `floors` of both its user and its visitor, and raise
    those. The two ids may be in different shards, whose scripts run in any order."""
    timed = []
    for user_id, event in posted:
        if event.time == NOW:
            ids = ids_in(user_id, event)
            event = replace(event, time=1 + max(floors[sender] for sender in ids))
            floors.update(dict.fromkeys(ids, event.time))
        timed.append((user_id, event))
    return timed


def visits_by_owner(
    visitor: str, history: Sequence[Event], users: Mapping[str, Sequence[Event]]
) -> dict[str, list[Event]]:
    """Assign each of a visitor's anonymous events to whichever of `users` next logged in."""
    logins = [
        (event.time, user_id)
        for user_id, events in users.items()
        for event in events
        if event.anonymous_id == visitor
    ]
    logins.sort(key=itemgetter(0))
    owned: dict[str, list[Event]] = defaultdict(list)
    for visit in (event for event in history if event.anonymous_id == visitor):
        if (place := bisect_left(logins, visit.time, key=itemgetter(0))) < len(logins):
            owned[logins[place][1]].append(visit)
    return owned


def with_visits(history: Sequence[Event], visits: Sequence[Event]) -> list[Event]:
    """Merge the missing visits into a history, each before the events of equal time."""
    known = set(map(_identity, history))
    new = (visit for visit in visits if _identity(visit) not in known)
    return sorted([*new, *history], key=attrgetter("time"))


def _identity(event: Event) -> tuple[object, ...]:
    """An event's deduplication key within a history. It matches `domain.log.IDENTITY`."""
    if event.retry_id:
        return event.retry_id, event.item_id, event.line
    return event.time, event.item_id, event.type, event.query
