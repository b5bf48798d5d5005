"""The items that a list may draw on."""

from collections.abc import Iterable
from functools import cached_property

import faiss
import numpy as np

from intently.util.arrays import Bools


class Pool:
    def __init__(self, mask: Bools, in_index: int) -> None:
        """The index has the first `in_index` rows."""
        self.mask, self.rows = mask, np.flatnonzero(mask).astype(np.int32)
        self.indexed = int(np.count_nonzero(mask[:in_index]))
        """How many of `rows`, the first ones, are in the index."""
        self.has = mask.data.__getitem__
        """Whether a row is in the pool. Much quicker for one row than `mask` is."""

    def among(self, rows: Iterable[int]) -> list[int]:
        """Those that are in the pool, of rows that may be newer than it."""
        count = len(self.mask)
        return [row for row in rows if row < count and self.has(row)]

    @property
    def size(self) -> int:
        """Bytes, with room for the selector."""
        return self.rows.nbytes + self.mask.nbytes * 9 // 8

    @cached_property
    def selector(self) -> faiss.IDSelector:
        return faiss.IDSelectorBitmap(np.packbits(self.mask, bitorder="little"))  # type: ignore
