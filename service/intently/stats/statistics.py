"""The tables of the live statistics, and the updates that change them.

A count is stored by forward decay, as log2 of the sum of weight * 2 ** (moment / half-life). So
time changes no stored value, and an update holds only what new events have touched.
"""

import io
import json
from typing import Any, Final, NamedTuple, Protocol, Self
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from intently.stats.clock import Clock
from intently.util.arrays import Floats, Ints
from intently.util.slices import pausing

RATES: Final = 1 / np.array([1 / 64, 1 / 16, 1 / 4, 1, 4, 16, np.inf])
"""How often each of an item's counts halves in one half-life of the clock."""
TRENDING, EVER = 3, 6
COUNTS: Final = slice(len(RATES))
USERS, FIRST, LAST = range(len(RATES), len(RATES) + 3)
"""The columns of `Statistics.items`: the counts; how many users have had the item; and the moments
of its first and last events."""
_UNCOUNTED: Final = np.array([*[-np.inf] * len(RATES), 0, np.inf, -np.inf])

FOLLOWED_LATELY, FOLLOWED, PRECEDED, NEAR_LATELY, NEAR, AFFINITY = range(6)
"""The counts of a link from an item to a neighbour. Affinity is a blend that orders neighbours."""
LINK_RATES: Final = np.array([1, 0, 0, 1, 0, 1 / 8], np.float32)

MOST_LINKS: Final = 2**23
"""Bounds the memory: a link takes 28 bytes."""
_BYTES_AT_ONCE: Final = 2**21
"""Copying so much takes a few milliseconds."""


class Update(NamedTuple):
    """New values for some items and links. One that holds them all is a snapshot."""

    clock: Clock
    width: int
    new_ids: list[str]
    totals: Floats
    rows: Ints
    items: Floats
    cells: Ints
    """Positions in the flattened table of neighbours."""
    neighbours: Ints
    links: Floats

    def encode(self) -> bytes:
        head = np.frombuffer(json.dumps(self[:3]).encode(), np.uint8)
        np.savez(encoded := io.BytesIO(), head, *self[3:], allow_pickle=False)
        return encoded.getvalue()

    @classmethod
    def decode(cls, encoded: bytes | memoryview) -> Self:
        with np.load(io.BytesIO(encoded), allow_pickle=False) as stored:
            head, *arrays = stored.values()
        clock, width, new_ids = json.loads(head.tobytes())
        return cls(Clock(*clock), width, new_ids, *arrays)


class Watcher(Protocol):
    def refresh(self, rows: Ints) -> None:
        """Called once these rows, or their links, have changed."""


class Statistics:
    """Each item's decayed counts and its neighbours. Row 0 stands for any item that has none.

    The tables have spare rows at the end.
    """

    def __init__(self, clock: Clock, width: int = 16) -> None:
        """Each item keeps up to `width` neighbours."""
        self.clock, self.width, self.most_items = clock, width, MOST_LINKS // width
        self.item_ids, self.rows = [""], dict[str, int]()
        self.totals = _UNCOUNTED[COUNTS].copy()
        """The sum of each count over all items."""
        self.items = _UNCOUNTED[None].copy()
        self.neighbours = np.zeros((1, width), np.int32)
        """[items, width] Rows, in no order. An empty cell has 0."""
        self.links = np.full((1, width, len(LINK_RATES)), -np.inf, np.float32)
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
        """Whether new items go uncounted, for lack of rows."""
        return len(self.item_ids) >= self.most_items

    def snapshot(self) -> Update:
        rows = np.arange(1, len(self.item_ids))
        return self.update_of(self.item_ids[1:], rows, np.flatnonzero(self.neighbours))

    def update_of(self, new_ids: list[str], rows: Ints, cells: Ints) -> Update:
        """The present values of some rows and cells."""
        return Update(
            self.clock,
            self.width,
            new_ids,
            self.totals,
            rows.astype(np.int32),
            self.items[rows],
            cells.astype(np.int32),
            self.neighbours.take(cells),
            self.links.reshape(-1, len(LINK_RATES))[cells],
        )

    def apply(self, update: Update) -> None:
        self.add_items(update.new_ids)
        self.clock, self.totals = update.clock, update.totals
        self.items[update.rows] = update.items
        self.neighbours.reshape(-1)[update.cells] = update.neighbours
        self.links.reshape(-1, len(LINK_RATES))[update.cells] = update.links
        is_touched = np.zeros(len(self.item_ids), np.bool_)
        is_touched[update.rows] = is_touched[update.cells // self.width] = True
        for watcher in list(self.watchers):
            watcher.refresh(np.flatnonzero(is_touched))

    def add_items(self, item_ids: list[str]) -> None:
        if (count := len(self.item_ids) + len(item_ids)) > len(self.items):
            size = min(count * 9 // 8, self.most_items)
            self.items, self.neighbours, self.links = (
                _grown(table, size) for table in (self.items, self.neighbours, self.links)
            )
        self.rows.update(zip(item_ids, range(len(self.item_ids), count), strict=True))
        self.item_ids += item_ids

    def counts(self, rows: Ints, column: int) -> Floats:
        """One of the rows' counts, as it is now."""
        return self.decayed(self.items[rows, column], RATES[column])

    def decayed(self, stored: Floats | float, rates: Floats | float) -> Floats:
        """Stored counts as they are now."""
        return np.asarray(np.exp2(stored - self.clock.now * rates))

    def plus(self, stored: Floats | float, gains: Floats, rates: Floats) -> Floats:
        """Stored counts with `gains` added now. One that a correction takes below zero is zero."""
        counts = (self.decayed(stored, rates) + gains).clip(0)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log2(counts) + self.clock.now * rates)


def _grown(table: NDArray[Any], size: int) -> NDArray[Any]:
    """A longer copy of a table. The new rows are blank, as row 0 is."""
    grown = np.empty((size, *table.shape[1:]), table.dtype)
    for rows in pausing(np.array_split(np.arange(size), 1 + grown.nbytes // _BYTES_AT_ONCE)):
        grown[rows] = table[rows * (rows < len(table))]
    return grown
