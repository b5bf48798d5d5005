"""The caps on how many of a user's events Redis keeps."""

from collections import Counter
from collections.abc import Sequence

from intently.config.settings import Settings
from intently.domain.events import IDENTIFY, SEARCH, Event, role_of


def capped(events: Sequence[Event], settings: Settings) -> list[Event]:
    """Keep the newest events of each role (interest, seen, hide, ignore). Searches and `identify`
    events have separate caps, so that no kind of event can push out another."""
    if len(events) <= min(settings.history_events, settings.history_searches):
        return list(events)
    counts: Counter[str] = Counter()
    kept = []
    for event in reversed(events):
        kind = event.type if event.type in {SEARCH, IDENTIFY} else role_of(event.type, event.value)
        is_minor = kind in {SEARCH, IDENTIFY, "ignore"}
        counts[kind] += 1
        if counts[kind] <= (settings.history_searches if is_minor else settings.history_events):
            kept.append(event)
    return kept[::-1]
