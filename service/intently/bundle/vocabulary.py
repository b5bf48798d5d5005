"""The one definition of how a user's events become the steps that the model reads."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Final

import msgspec

from intently.domain.events import SEARCH, SECOND, Event, role_of
from intently.search.index import Blend, InvertedIndex
from intently.util.slices import pause

REPEAT_SECONDS: Final = 5
"""The model sees an item and type that repeat this quickly once: a reload, or a second copy."""
KINDS: Final = 16
GAP_CLASSES: Final = 16
QUERY: Final = -1


class Step(msgspec.Struct, gc=False):
    row: int
    """The item's row in the vocabulary, or QUERY if the step is `event.query`."""
    kind: int
    """The number of the event's type. 0 is the commonest type, and any that training never saw."""
    gap: int
    """Class of the time since the step before: 0 if unknown, then one for each factor of 4."""
    event: Event


class Vocabulary:
    """What one model knows by number. A row means nothing outside that model's bundle."""

    def __init__(
        self,
        item_ids: Sequence[str],
        offered: int,
        types: Sequence[str],
        lexicon: InvertedIndex,
        reads_searches: bool,
    ) -> None:
        """The first `offered` items were available at training, and are in the index."""
        self.item_ids, self.offered, self.types = list(item_ids), offered, types
        self.lexicon, self.reads_searches = lexicon, reads_searches
        self.blank: set[int] = set()
        """Rows of new items that resemble no known one, and so say nothing in a history."""
        self._kinds = {name: kind for kind, name in enumerate(types)}

    @cached_property
    def rows(self) -> dict[str, int]:
        return dict(zip(self.item_ids, range(len(self.item_ids)), strict=True))

    def copy(self) -> "Vocabulary":
        """As it was trained, to add items to."""
        lexicon = InvertedIndex(self.lexicon.terms, self.lexicon.postings)
        return Vocabulary(self.item_ids, self.offered, self.types, lexicon, self.reads_searches)

    def match(self, query: str) -> Blend:
        return self.lexicon.match(query)

    def steps(self, events: Iterable[Event], most_searches: float = math.inf) -> list[Step]:
        """Encode events, oldest first. Unknown items drop out, as do queries that match nothing
        or are not among the newest `most_searches`."""
        kept, rows, blank, kinds = interests(events), self.rows, self.blank, self._kinds
        steps: list[Step] = []
        pause()
        before = -1
        unread = [event.type for event in kept].count(SEARCH) - most_searches
        for event in kept:
            row, searched = rows.get(event.item_id), False
            if event.type == SEARCH and self.reads_searches and (unread := unread - 1) < 0:
                searched = len(self.match(event.query).rows) > 0
            if row in blank:
                row = None
            if row is None and not searched:
                continue
            kind, gap = kinds.get(event.type, 0), _gap_class(before, event.time)
            before = event.time
            if searched:
                steps.append(Step(QUERY, kind, gap, event))
            if row is not None:
                steps.append(Step(row, kind, gap, event))
        return steps


def interests(events: Iterable[Event]) -> list[Event]:
    """The events that show interest, without quick repeats."""
    kept = []
    last_kept: dict[tuple[str, str, str], int] = {}
    for event in events:
        if role_of(event.type, event.value) != "interest":
            continue
        if event.time >= 0:
            key = event.item_id, event.type, event.query
            if key in last_kept and abs(event.time - last_kept[key]) <= REPEAT_SECONDS * SECOND:
                continue
            last_kept[key] = event.time
        kept.append(event)
    return kept


def _gap_class(before: int, time: int) -> int:
    if before < 0 or time < before:
        return 0
    return min(1 + ((time - before) // SECOND).bit_length() // 2, GAP_CLASSES - 1)
