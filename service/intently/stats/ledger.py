"""How many users had each item, by event type, in any span back from now.

Each user stands at the time of their latest such event, so a sum over a span counts them once.
"""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from intently.domain.events import SECOND
from intently.stats.clock import Clock
from intently.stats.recent import Events, grouped, hashed
from intently.util.arrays import Bools, Floats, Ints, grown
from intently.util.slices import pausing

ANY_TYPE: Final = -1
ENTRY: Final = np.dtype([("second", "u4"), ("row", "i4"), ("type", "i2"), ("users", "f4")])
"""Users who came to an item at a time, or who, if negative, moved on from it. No time is 0."""
MOST_ENTRIES: Final = 2**21
"""Beyond this many, the statistics are counted again. That leaves half as many at most."""
_ENTRIES_AT_ONCE: Final = 2**18
"""Summing so many takes a few milliseconds."""
_UNTIMED_IN_A_SPAN: Final = 1e-3
"""Once some events have times, those without only order the items that a span lacks."""
_COARSENESS: Final = 1 / 256, 1 / 64, 1 / 16, 1 / 4
"""Entries whose ages differ by less than such a share are merged: by the first that makes room."""

Entries = NDArray[Any]


class Ledger:
    def __init__(self) -> None:
        self._entries, self._count = np.zeros(1, ENTRY), 0

    @property
    def entries(self) -> Entries:
        return self._entries[: self._count]

    def reserve(self, more: int) -> None:
        if (count := self._count + more) > len(self._entries):
            self._entries = grown(self._entries, count * 5 // 4)

    def extend(self, entries: Entries) -> None:
        self.reserve(len(entries))
        count = self._count + len(entries)
        self._entries[self._count : count], self._count = entries, count

    def users(self, types: list[int], clock: Clock, span: float | None) -> Floats:
        """Each row's users in a span of microseconds before the clock; or with none, decayed."""
        entries, sums = self.entries, np.zeros(1)
        untimed = _UNTIMED_IN_A_SPAN if span and clock.time >= 0 else 2**-clock.now
        for first in pausing(range(0, len(entries), _ENTRIES_AT_ONCE)):
            part = entries[first : first + _ENTRIES_AT_ONCE]
            part = part[np.isin(part["type"], types)]
            ages = (clock.time // SECOND - part["second"].astype(float)).clip(0) * SECOND
            weights = ages <= span if span else np.exp2(-ages / clock.half_life)
            weights = np.where(part["second"] > 0, weights, untimed)
            more = np.bincount(part["row"], part["users"] * weights, len(sums))
            sums = np.pad(sums, (0, len(more) - len(sums))) + more
        return sums.clip(0)


def entries_for(events: Events, trust: Floats, is_new: Bools) -> Entries:
    """What new events and changes of trust add to a ledger, by type and for any type."""
    parts = []
    for types in events.type, np.full_like(events.type, ANY_TYPE):
        keys = hashed(events.user, events.row, types)
        order = np.lexsort((events.time, keys))
        was_latest = _is_last(keys, order[~is_new[order]])
        change = trust * _is_last(keys, order) - events.counted * was_latest
        changed = np.flatnonzero((change != 0) & (events.row > 0) & (types != 0))
        seconds = (events.time[changed] // SECOND).clip(0, 2**32 - 1)
        parts.append(_entries(seconds, events.row[changed], types[changed], change[changed]))
    return np.concatenate(parts)


def coarsened(entries: Entries, now: int) -> Entries:
    """At most half of MOST_ENTRIES, with less exact times. Failing that, only the newest."""
    for share in _COARSENESS:
        if len(entries) <= MOST_ENTRIES // 2:
            return entries
        hours = (now // SECOND - entries["second"].astype(float)).clip(0) / 3_600
        groups = grouped(entries["row"], entries["type"], (np.log1p(hours) / share).astype(int))
        merged = entries[np.unique(groups, return_index=True)[1]]
        merged["second"] = np.bincount(groups, entries["second"]) / np.bincount(groups)
        merged["users"] = np.bincount(groups, entries["users"])
        entries = merged
    newest = entries["second"].argsort(kind="stable")[-(MOST_ENTRIES // 2) :]
    return np.asarray(entries[newest])


def _is_last(keys: Ints, order: Ints) -> Bools:
    """Whether each event is the last with its key, among those in `order`."""
    is_last = np.zeros(len(keys), np.bool_)
    is_last[order[:-1]], is_last[order[-1:]] = keys[order[:-1]] != keys[order[1:]], True
    return is_last


def _entries(*columns: NDArray[Any]) -> Entries:
    return np.asarray(np.rec.fromarrays(list(columns), ENTRY))
