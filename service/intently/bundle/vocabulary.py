"""A model's numbers for items and event types, and the one encoding of a history by them."""

import math
from array import array
from collections.abc import Sequence
from functools import cached_property
from typing import Final

import numpy as np

from intently.bundle.steps import COLUMNS, GAP_CLASSES, Steps
from intently.config.type_names import names_a_sale
from intently.domain.events import SEARCH, SECOND, Event
from intently.domain.history import History
from intently.search.index import InvertedIndex

_NO_GAP: Final = 1
"""The gap class of under a second, which the lines of an order have even without times."""


class Vocabulary:
    """What one model knows by number. A row means nothing outside that model's bundle."""

    def __init__(
        self,
        item_ids: Sequence[str],
        offered: int,
        types: Sequence[str],
        text_index: InvertedIndex,
        reads_searches: bool,
    ) -> None:
        """The first `offered` items were available at training, and are in the faiss index."""
        self.item_ids, self.offered, self.types = list(item_ids), offered, types
        self.text_index, self.reads_searches = text_index, reads_searches
        self.uninformative: set[int] = set()
        """Rows of new items with neither known words nor events, which say nothing in a history."""
        self._kinds = {name: kind for kind, name in enumerate(types)}

    @cached_property
    def rows(self) -> dict[str, int]:
        return dict(zip(self.item_ids, range(len(self.item_ids)), strict=True))

    def copy(self) -> Vocabulary:
        """The vocabulary as it was trained, to add items to."""
        text_index = InvertedIndex(self.text_index.terms, self.text_index.postings)
        return Vocabulary(self.item_ids, self.offered, self.types, text_index, self.reads_searches)

    def steps(self, events: Sequence[Event]) -> Steps:
        """The steps of a user's whole history."""
        return self.encode(History.of(events).interests)

    def encode(self, interests: Sequence[Event], most_searches: float = math.inf) -> Steps:
        """The steps of a `History`'s interests. Unknown items drop out, as do queries that match
        nothing or are not among the newest `most_searches`."""
        rows, uninformative, kinds = self.rows, self.uninformative, self._kinds
        table, queries, before = array("q"), list[str](), -1
        unread, sales, last_order = 0.0, 0, ""
        if len(interests) > most_searches:
            unread = [event.type for event in interests].count(SEARCH) - most_searches
        for event in interests:
            row, is_query = rows.get(event.item_id), False
            if event.type == SEARCH and self.reads_searches and (unread := unread - 1) < 0:
                is_query = len(self.text_index.blend(event.query).rows) > 0
            if row in uninformative:
                row = None
            if row is None and not is_query:
                continue
            kind, gap = kinds.get(event.type, 0), _gap_class(before, event.time)
            order = event.order_id if event.line > 0 else ""
            is_sale = bool(order) or names_a_sale(event.type)
            if order and order == last_order:
                gap = _NO_GAP
            else:
                before, sales, last_order = event.time, sales + is_sale, order
            if is_query:
                queries.append(event.query)
                table.extend((-len(queries), kind, gap, before, 0))
            if row is not None:
                table.extend((row, kind, gap, before, sales * is_sale))
        return Steps(np.array(table, np.int64).reshape(-1, len(COLUMNS)), queries)


def _gap_class(before: int, time: int) -> int:
    if before < 0 or time < before:
        return 0
    return min(1 + ((time - before) // SECOND).bit_length() // 2, GAP_CLASSES - 1)
