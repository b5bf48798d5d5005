"""The items that a list may draw on."""

from functools import cached_property

import faiss
import numpy as np

from intently.contract.arrays import Bools


class Pool:
    def __init__(self, mask: Bools, in_index: int) -> None:
        """The index has the first `in_index` rows."""
        self.mask, self.rows = mask, np.flatnonzero(mask).astype(np.int32)
        self.indexed = int(np.count_nonzero(mask[:in_index]))
        """How many of `rows`, the first ones, are in the index."""
        self.has = mask.data.__getitem__
        """Whether a row is in the pool. Much quicker for one row than `mask` is."""

    @cached_property
    def selector(self) -> faiss.IDSelector:
        return faiss.IDSelectorBitmap(np.packbits(self.mask, bitorder="little"))  # type: ignore
