"""The newest events, from which the fold knows what each user has had before."""

from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from intently.util.arrays import Bools, Floats, Ints

REMEMBERED: Final = 500_000
"""At least this many events are kept, and at most half as many again. One takes 74 bytes."""
_SIEVE_SIZE: Final = 2**20


class Events(NamedTuple):
    """Events as columns."""

    user: Ints
    """A hash of the id."""
    row: Ints
    time: Ints
    moment: Floats
    weight: Floats
    commitment: Floats
    """What it counts in a basket: 1 for a sale, and 0 for a view."""
    order: Ints
    """A hash of the order that it is a line of, or 0."""
    type: Ints
    context: Ints
    """The rows of its type and, [events, MOST_NAMES], of its context's values, among the labels."""
    counted: Floats
    """The trust with which the event is in the statistics."""
    path: Ints
    """A hash of the path that the event ends, or 0."""

    def at(self, positions: Ints | Bools | slice) -> Events:
        return Events._make(column[positions] for column in self)


class Recent:
    def __init__(self) -> None:
        self._buffer: Events | None = None
        self._count = 0

    def extended(self, new: Events) -> Events:
        """Append events, and return a view of all that are kept, which the caller may write to."""
        count = len(new.user)
        if self._buffer is None or self._count + count > len(self._buffer.user):
            self._buffer = self._newest(self._buffer or new, count)
        for column, values in zip(self._buffer, new, strict=True):
            column[self._count : self._count + count] = values
        self._count += count
        return self._buffer.at(slice(self._count))

    def trim(self) -> None:
        """Let go of what a large batch has left beyond the bound."""
        if self._buffer and len(self._buffer.user) > REMEMBERED * 3 // 2:
            self._buffer = self._newest(self._buffer, 0)

    def _newest(self, events: Events, coming: int) -> Events:
        """A new buffer with the events to remember, and room for those `coming` and some more."""
        kept = events.at(slice(max(self._count - REMEMBERED, 0), self._count))
        self._count = len(kept.user)
        room = max(coming, min(self._count + coming, REMEMBERED) // 2)
        return Events._make(np.resize(c, (len(c) + room, *c.shape[1:])) for c in kept)


def sieved(hashes: NDArray[Any], wanted: NDArray[Any]) -> Ints:
    """The positions of the `wanted` hashes, and of a few others. It is ten times quicker than an
    exact search."""
    sieve = np.zeros(_SIEVE_SIZE, np.bool_)
    sieve[wanted & (_SIEVE_SIZE - 1)] = True
    return np.flatnonzero(sieve.take(hashes & (_SIEVE_SIZE - 1)))


def hashed(*columns: NDArray[Any]) -> Ints:
    """One hash for each row of some integer columns."""
    hashes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        hashes = (hashes + column) * 0x2545F4914F6CDD1D
        hashes ^= hashes >> 29
    return hashes


def grouped(*columns: NDArray[Any]) -> Ints:
    """A number from 0 for each row of some integer columns, the same for equal rows."""
    return np.unique_inverse(hashed(*columns)).inverse_indices
