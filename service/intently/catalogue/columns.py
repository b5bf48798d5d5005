"""One field of every item as arrays, which a filter's test scans."""

import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress
from sys import getsizeof
from typing import Any, Final

import numpy as np

from intently.domain.filters import Test, key
from intently.domain.items import magnitude, values_of
from intently.util.arrays import Bools
from intently.util.slices import pause

_COMPARE: Final = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_ENTRIES_AT_ONCE: Final = 30_000
"""Merging this many into the arrays takes a few milliseconds."""
_CODE_BYTES: Final = 100
"""What a distinct value takes besides its text."""
_SPARE_BYTES: Final = 2**20
_OBJECT: Final = "\0"
"""Stands for a nested object, so that its field exists."""


class Column:
    """A dictionary-encoded column: an entry for each value of each item, which is the item's row
    and the value's code. Changed rows are read again when the column is next needed."""

    def __init__(self, field: str) -> None:
        self._field = field
        # It keeps threads apart. Paused requests share a thread, and so share the work.
        self._lock = threading.RLock()
        self._empty()

    def _empty(self) -> None:
        self._rows = self._codes = np.empty(0, np.intp)
        self._code_of: dict[str, int] = {}
        self._magnitudes, self._is_used = np.empty(0), np.empty(0, np.bool_)
        self._next_row = self._bytes = self._built_bytes = self._unmerged = 0
        self._stale: set[int] = set()
        self._read: dict[int, list[int]] = {}
        self._new_magnitudes: list[float] = []

    def mark_stale(self, rows: Iterable[int]) -> None:
        self._stale.update(row for row in rows if row < self._next_row)

    def refresh(self, value_of: Callable[[str, str], Any], item_ids: Sequence[str]) -> None:
        """Read the rows that are new or stale. Once values that items no longer have may be most
        of its memory, the column is built afresh."""
        with self._lock:
            if self._built_bytes and self._bytes > 2 * self._built_bytes + _SPARE_BYTES:
                self._empty()
            while self._stale or self._next_row < len(item_ids):
                row = self._stale.pop() if self._stale else self._next_row
                self._next_row = max(self._next_row, row + 1)
                codes = self._read[row] = self._coded(value_of(item_ids[row], self._field))
                self._unmerged += 1 + len(codes)
                if self._unmerged > _ENTRIES_AT_ONCE:
                    self._merge()
                pause()
            if self._read:
                self._merge()
            self._built_bytes = self._built_bytes or self._bytes + 1

    @property
    def has_magnitudes(self) -> bool:
        return not np.isnan(self._magnitudes).all()

    def values(self) -> Iterator[str]:
        """The keys of the values that some item has."""
        return compress(self._code_of, self._is_used.data)

    def absent(self, keys: Iterable[str]) -> list[str]:
        """The keys that no item has."""
        code_of, is_used = self._code_of, self._is_used.data
        return [text for text in keys if text not in code_of or not is_used[code_of[text]]]

    def passing(self, test: Test, count: int) -> Bools:
        """[count] Which rows pass a test, whose dates must have been worked out."""
        if isinstance(test.operand, frozenset):
            wanted = np.zeros(len(self._code_of), np.bool_)
            wanted[[self._code_of[text] for text in test.operand if text in self._code_of]] = True
        elif test.operator == "exists":
            wanted = np.ones(len(self._code_of), np.bool_)
        else:
            wanted = _COMPARE[test.operator](self._magnitudes, test.operand)
        has_one = np.zeros(self._next_row, np.bool_)
        has_one[np.compress(wanted[self._codes], self._rows)] = True
        return ~has_one[:count] if test.passes_without_field else has_one[:count]

    def _coded(self, cell: Any) -> list[int]:
        codes = []
        for value in values_of(cell) or [_OBJECT] * bool(cell):
            if (text := key(self._field, value)) not in self._code_of:
                self._code_of[text] = len(self._code_of)
                self._new_magnitudes.append(magnitude(text))
                self._bytes += _CODE_BYTES + getsizeof(text)
            codes.append(self._code_of[text])
        return codes

    def _merge(self) -> None:
        """Move what has been read into the arrays."""
        rows, counts = np.fromiter(self._read, np.intp), list(map(len, self._read.values()))
        codes = np.fromiter(chain.from_iterable(self._read.values()), np.intp)
        is_kept = np.ones(self._next_row, np.bool_)
        is_kept[rows] = False
        kept = is_kept[self._rows]
        self._rows = np.append(self._rows[kept], rows.repeat(counts))
        self._codes = np.append(self._codes[kept], codes)
        self._magnitudes = np.append(self._magnitudes, self._new_magnitudes)
        self._is_used = np.zeros(len(self._code_of), np.bool_)
        self._is_used[self._codes] = True
        self._read, self._new_magnitudes, self._unmerged = {}, [], 0
