"""The items that a list may hold, in the forms that candidate sources need."""

from collections.abc import Iterable
from functools import cached_property

import faiss
import numpy as np

from intently.util.arrays import Bools


class EligibleSet:
    def __init__(self, mask: Bools, in_index: int) -> None:
        """`mask` is True at each eligible row. The faiss index has the first `in_index` rows."""
        self.mask, self.rows = mask, np.flatnonzero(mask).astype(np.int32)
        self.indexed = int(np.count_nonzero(mask[:in_index]))
        """How many of `rows`, the first ones, are in the faiss index."""
        self.has = mask.data.__getitem__
        """Whether a row is eligible. For one row, this is much quicker than `mask`."""

    def among(self, rows: Iterable[int]) -> list[int]:
        """The eligible ones of some rows, which may be newer than this set."""
        count = len(self.mask)
        return [row for row in rows if row < count and self.has(row)]

    @property
    def size(self) -> int:
        """The bytes that it takes, with room for the selector."""
        return self.rows.nbytes + self.mask.nbytes * 9 // 8

    @cached_property
    def selector(self) -> faiss.IDSelector:
        return faiss.IDSelectorBitmap(np.packbits(self.mask, bitorder="little"))  # type: ignore
