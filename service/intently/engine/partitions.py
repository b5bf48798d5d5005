"""Searching a partitioned index for the items of a narrow filter."""

import math
from functools import cached_property
from typing import Any, Final
from weakref import WeakKeyDictionary

import faiss
import numpy as np

from intently.catalogue.eligible import EligibleSet
from intently.catalogue.vectors import Table
from intently.util.arrays import Floats, Ints

_NEAR_ENOUGH: Final = 0.55
"""Of the way from the last searched part's centre to the first's. On a million generated items,
users whose best hits scored that high missed about 1% of their true top ten."""


class Partitions:
    def __init__(self, index: Any, vectors: Table) -> None:
        self._index, self._vectors = index, vectors
        self._parts_of: WeakKeyDictionary[EligibleSet, Ints] = WeakKeyDictionary()

    def probes(self, share: float) -> int:
        """How many parts hold as many eligible items as the tuned number holds of all items."""
        return int(min(math.ceil(self._index.nprobe / share), self._index.nlist))

    def scanned(self, share: float) -> float:
        return float(self._index.ntotal * self.probes(share) / self._index.nlist)

    def search(self, intents: Floats, depth: int, eligible: EligibleSet, share: float) -> Ints:
        """[B, K, depth] From the nearest parts; or, for a user whose taste the filter is far from,
        from every part that has any of it."""
        queries = intents.reshape(-1, intents.shape[-1])
        centres, parts = self._index.quantizer.search(queries, self.probes(share))
        rows = self._search(queries, depth, parts, eligible).reshape(*intents.shape[:2], depth)
        hits = rows[..., depth // 6]
        scores = np.where(hits < 0, -np.inf, np.vecdot(self._vectors(hits), intents)).max(axis=1)
        first, last = (centres[:, n].reshape(hits.shape).max(axis=1) for n in (0, -1))
        if (is_far := scores < last + _NEAR_ENOUGH * (first - last)).any():
            queries = intents[is_far].reshape(-1, intents.shape[-1])
            parts = np.tile(self._parts_with(eligible), (len(queries), 1))
            rows[is_far] = self._search(queries, depth, parts, eligible).reshape(
                -1, *rows.shape[1:]
            )
        return rows

    def _search(self, queries: Floats, depth: int, parts: Ints, eligible: EligibleSet) -> Ints:
        """faiss's own wrapper of this call takes no selector."""
        options, at = faiss.SearchParametersIVF(), faiss.swig_ptr
        options.nprobe, options.sel = parts.shape[1], eligible.selector
        unused, shape = np.zeros(parts.shape, np.float32), (len(queries), depth)
        scores, rows = np.empty(shape, np.float32), np.empty(shape, np.int64)
        arrays = at(parts), at(unused), at(scores), at(rows)
        self._index.search_preassigned_c(len(queries), at(queries), depth, *arrays, False, options)
        return rows

    def _parts_with(self, eligible: EligibleSet) -> Ints:
        if eligible not in self._parts_of:
            self._parts_of[eligible] = np.flatnonzero(
                np.bincount(self._part[eligible.rows[: eligible.indexed]])
            )
        return self._parts_of[eligible]

    @cached_property
    def _part(self) -> Ints:
        """Of each row."""
        lists, part = self._index.invlists, np.zeros(self._index.ntotal, np.int32)
        for number in filter(lists.list_size, range(self._index.nlist)):
            part[faiss.rev_swig_ptr(lists.get_ids(number), lists.list_size(number))] = number
        return part
