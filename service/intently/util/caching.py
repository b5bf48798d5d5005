"""A least-recently-used cache whose bound is in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Final

_ENTRY_BYTES: Final = 1_000
"""A round allowance for the Python objects around an entry's arrays and text."""


class SizedCache[Key: Hashable, Value]:
    def __init__(self, most_bytes: int, size_of: Callable[[Key, Value], int]) -> None:
        """`size_of` gives the bytes that a key and its value hold."""
        self._most_bytes, self._size_of = most_bytes, size_of
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()
        self._bytes = self._generation = 0
        self._lock = threading.Lock()  # Batch output shares an engine between threads.

    def get(self, key: Key, make: Callable[[Key], Value]) -> Value:
        """Return the cached value, or compute it with `make`. The value is not cached if the cache
        was cleared while `make` ran."""
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
                return entry[0]
        generation, value = self._generation, make(key)
        size = _ENTRY_BYTES + self._size_of(key, value)
        with self._lock:
            is_current = generation == self._generation and key not in self._entries
            if is_current and size <= self._most_bytes // 4:  # One entry must not evict all.
                self._entries[key] = value, size
                self._bytes += size
                while self._bytes > self._most_bytes:
                    self._bytes -= self._entries.popitem(last=False)[1][1]
        return value

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._bytes, self._generation = 0, self._generation + 1
