"""The tables of the live statistics, and the updates that change them.

A count is stored by forward decay, as log2 of the sum of weight * 2 ** (moment / half-life). So
time changes no stored value, and an update holds only what new events have touched.
"""

import io
import json
from itertools import batched, chain
from typing import Final, NamedTuple, Protocol, Self
from weakref import WeakSet

import numpy as np

from intently.stats.clock import Clock
from intently.stats.labels import Label, Labels
from intently.stats.ledger import MOST_ENTRIES, Entries, Ledger
from intently.stats.links import Links, Patch
from intently.util.arrays import Floats, Ints, grown

RATES: Final = 1 / np.array([1 / 64, 1 / 16, 1 / 4, 1, 4, 16, np.inf])
"""How often each of an item's counts halves in one half-life of the clock."""
TRENDING, EVER = 3, 6
COUNTS: Final = slice(len(RATES))
USERS, SALES, BUYERS, FIRST, LAST = range(len(RATES), len(RATES) + 5)
"""The columns of `Statistics.items`: the counts; how many users have had the item; its sales, and
those that were a user's first; and the moments of its first and last events."""
_UNCOUNTED: Final = np.array([*[-np.inf] * len(RATES), 0, 0, 0, np.inf, -np.inf])

FOLLOWED_LATELY, FOLLOWED, PRECEDED, NEAR_LATELY, NEAR, AFFINITY = range(6)
"""The counts of a link from an item to a neighbour. Affinity is a blend that orders neighbours."""
LINK_RATES: Final = np.array([1, 0, 0, 1, 0, 1 / 8], np.float32)
BASKET_RATES: Final = np.array([1 / 4, 1 / 64], np.float32)
CONTEXT_COUNTS: Final = [TRENDING - 1, TRENDING, TRENDING + 2]
"""Which of an item's counts are also kept for each context value."""

MOST_LINKS: Final = 2**23
"""Bounds the memory: a link takes 28 bytes."""
_ITEMS_BY_CONTEXT: Final = 512


class Update(NamedTuple):
    """New values for some items and links. One that holds them all is a snapshot."""

    clock: Clock
    width: int
    new_ids: list[str]
    new_labels: list[Label]
    totals: Floats
    rows: Ints
    items: Floats
    entries: Entries
    patches: list[Patch]
    """One for each of `Statistics.tables`."""

    def encode(self) -> bytes:
        names = json.dumps([self.clock, self.width, self.new_ids, self.new_labels])
        head = np.frombuffer(names.encode(), np.uint8)
        arrays = head, self.totals, self.rows, self.items, self.entries, *chain(*self.patches)
        np.savez(encoded := io.BytesIO(), *arrays, allow_pickle=False)
        return encoded.getvalue()

    @classmethod
    def decode(cls, encoded: bytes | memoryview) -> Self:
        with np.load(io.BytesIO(encoded), allow_pickle=False) as stored:
            head, totals, rows, items, entries, *arrays = stored.values()
        clock, width, new_ids, labels = json.loads(head.tobytes())
        patches = [Patch(*parts) for parts in batched(arrays, len(Patch._fields))]
        labels = list(map(tuple, labels))
        return cls(Clock(*clock), width, new_ids, labels, totals, rows, items, entries, patches)


class Watcher(Protocol):
    def refresh(self, rows: Ints) -> None:
        """Called once these rows, or their links, have changed."""


class Statistics:
    """Each item's decayed counts and its neighbours. Row 0 stands for any item that has none.

    The tables have spare rows at the end.
    """

    def __init__(self, clock: Clock, width: int = 16) -> None:
        """Each item keeps up to `width` neighbours in histories, and twice as many in baskets."""
        self.clock, self.most_items = clock, MOST_LINKS // width
        self.item_ids, self.rows = [""], dict[str, int]()
        self.totals = _UNCOUNTED[COUNTS].copy()
        """The sum of each count over all items."""
        self.items = _UNCOUNTED[None].copy()
        self.links = Links(LINK_RATES, width, NEAR_LATELY)
        """From an item to those that were near it in histories."""
        self.baskets = Links(BASKET_RATES, min(2 * width, 256))
        """From an item to those that were in a basket with it."""
        self.by_context = Links(RATES[CONTEXT_COUNTS].astype(np.float32), _ITEMS_BY_CONTEXT)
        """From the row of a context value in `labels` to its users' items."""
        self.tables = self.links, self.baskets, self.by_context
        self.labels, self.ledger = Labels(), Ledger()
        self.watchers: WeakSet[Watcher] = WeakSet()

    @classmethod
    def of(cls, snapshot: Update) -> Self:
        statistics = cls(snapshot.clock, snapshot.width)
        statistics.apply(snapshot)
        return statistics

    @classmethod
    def decode(cls, snapshot: bytes | memoryview) -> Self:
        """The statistics of an encoded snapshot. No bytes give empty ones."""
        return cls.of(Update.decode(snapshot)) if snapshot else cls(Clock())

    @property
    def is_full(self) -> bool:
        """Whether a recount is due, to make room for new items or to shorten the ledger."""
        return len(self.item_ids) >= self.most_items or len(self.ledger.entries) > MOST_ENTRIES

    def snapshot(self) -> Update:
        return self.update_of(
            self.item_ids[1:],
            list(self.labels.rows),
            np.arange(1, len(self.item_ids)),
            self.ledger.entries,
            [table.snapshot() for table in self.tables],
        )

    def update_of(
        self,
        new_ids: list[str],
        new_labels: list[Label],
        rows: Ints,
        entries: Entries,
        patches: list[Patch],
    ) -> Update:
        """An update with the present clock and totals, and the present counts of some `rows`."""
        counts = self.totals, rows.astype(np.int32), self.items[rows]
        return Update(self.clock, self.links.width, new_ids, new_labels, *counts, entries, patches)

    def apply(self, update: Update) -> None:
        """Whatever must grow does so first, as that may pause."""
        self.add_items(update.new_ids)
        self.by_context.reserve(1 + len(self.labels.rows) + len(update.new_labels))
        self.ledger.reserve(len(update.entries))
        for table, patch in zip(self.tables, update.patches, strict=True):
            table.reserve_for(patch)
        self.labels.add(update.new_labels)
        self.ledger.extend(update.entries)
        for table, patch in zip(self.tables, update.patches, strict=True):
            table.apply(patch)
        self.clock, self.totals = update.clock, update.totals
        self.items[update.rows] = update.items
        is_touched = np.zeros(len(self.item_ids), np.bool_)
        is_touched[update.rows] = is_touched[update.patches[0].cells // self.links.width] = True
        for watcher in list(self.watchers):
            watcher.refresh(np.flatnonzero(is_touched))

    def add_items(self, item_ids: list[str]) -> None:
        if (count := len(self.item_ids) + len(item_ids)) > len(self.items):
            self.items = grown(self.items, count * 9 // 8)
        self.links.reserve(count)
        self.rows.update(zip(item_ids, range(len(self.item_ids), count), strict=True))
        self.item_ids += item_ids

    def counts(self, rows: Ints, column: int) -> Floats:
        """One of the rows' counts, as it is now."""
        return self.clock.decayed(
            self.items.take(rows * self.items.shape[1] + column), RATES[column]
        )
