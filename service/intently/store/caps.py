"""The caps on how many of a user's events Redis keeps."""

from collections import Counter
from collections.abc import Sequence
from typing import Final

from intently.config.settings import Settings
from intently.domain.events import IDENTIFY, SEARCH, Event, role_of

_LINE: Final = "line"


def smallest_cap(settings: Settings) -> int:
    return min(settings.history_events, settings.history_lines, settings.history_searches)


def capped(events: Sequence[Event], settings: Settings) -> list[Event]:
    """Keep the newest events of each role (interest, seen, hide, ignore). Orders' lines, searches
    and `identify` events have separate caps, so that no kind of event can push out another."""
    if len(events) <= smallest_cap(settings):
        return list(events)
    caps = dict.fromkeys((SEARCH, IDENTIFY, "ignore"), settings.history_searches)
    caps[_LINE] = settings.history_lines
    counts: Counter[str] = Counter()
    kept = []
    for event in reversed(events):
        counts[kind := _kind(event)] += 1
        if counts[kind] <= caps.get(kind, settings.history_events):
            kept.append(event)
    return kept[::-1]


def _kind(event: Event) -> str:
    if event.line > 0:
        return _LINE
    return event.type if event.type in {SEARCH, IDENTIFY} else role_of(event.type, event.value)
