"""Max-over-intents retrieval: each intent searches the index, and an item scores its maximum."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from itertools import filterfalse, islice
from typing import Final, NamedTuple

import faiss
import numpy as np

from intently.catalogue.eligible import EligibleSet
from intently.catalogue.vectors import Table
from intently.config.settings import Device
from intently.engine.gpu import GpuIndex, gpu_index
from intently.engine.partitions import Partitions
from intently.engine.runtime import no_cuda
from intently.util.arrays import Floats, Ints, best_first
from intently.util.slices import pausing

TUNED_FOR: Final = 10
SEARCH_DEPTH: Final = 32
"""An index is tuned to find the best TUNED_FOR items within SEARCH_DEPTH results of each intent."""
_SCANS_PER_ITEM: Final = 8
"""The index scans about this many items in the time that it takes to score one exactly,"""
_ITEMS_PER_RESULT: Final = 16
"""and one more result takes it as long as scoring this many."""
_NARROW: Final = 0.8
"""Below this eligible share, a partitioned index filters while it searches, not after."""
_GPU_DEPTH: Final = 2_048

Hits = tuple[Floats, Ints]
"""[B, n] Scores and rows, in any order."""


class Search(NamedTuple):
    intents: Floats
    """[K, D]"""
    count: int  # type: ignore[assignment]
    eligible: EligibleSet
    excluded: Set[int]


class Searcher:
    def __init__(self, index: faiss.Index, vectors: Table, device: Device = "cpu") -> None:
        self._index, self._vectors, self._size = index, vectors, index.ntotal
        self._parts = Partitions(index, vectors) if isinstance(index, faiss.IndexIVF) else None
        self._on_gpu = None if device == "cpu" else gpu_index(vectors.trained[: self._size])
        if device == "cuda" and not self._on_gpu:
            raise no_cuda("faiss")
        self.device = "cuda" if self._on_gpu else "cpu"

    def __call__(self, searches: Sequence[Search]) -> list[list[int]]:
        """Each search's best `count` eligible rows. Searches of one eligible set run together."""
        by_set: dict[EligibleSet, list[Search]] = defaultdict(list)
        for search in searches:
            by_set[search.eligible].append(search)
        rankings = {
            eligible: iter(self._rankings(eligible, group))
            for eligible, group in pausing(by_set.items())
        }
        return [self._best(search, next(rankings[search.eligible])) for search in pausing(searches)]

    def _rankings(self, eligible: EligibleSet, searches: Sequence[Search]) -> list[list[int]]:
        """For each search, rows of the eligible set from the best down, and then -1 for none."""
        intents = np.array([search.intents for search in searches])
        hits = self._searched(intents, eligible, max(map(_depth, searches)))
        rest = eligible.rows[0 if hits is None else eligible.indexed :]
        parts = [] if hits is None else [self._scored(intents, hits, eligible)]
        most = max(search.count + len(search.excluded) for search in searches)
        if len(rest) or not parts:
            parts.append(self._exact(intents, rest, most))
        scores, rows = map(np.hstack, zip(*parts, strict=True)) if parts[1:] else parts[0]
        order = (-scores).argsort()[:, :most] + np.arange(len(rows))[:, None] * rows.shape[1]
        return list(rows.take(order).tolist())

    def _best(self, search: Search, ranking: list[int]) -> list[int]:
        _, count, eligible, excluded = search
        found = first_eligible(ranking, count, excluded)
        if len(found) == count and found[-1] >= 0:
            return found
        # There are no more, or the filter is against the user's taste and the index missed them.
        (logits,) = self._vectors.best_products(search.intents[None], eligible.rows)
        return best_eligible(eligible.rows, logits, count, excluded)

    def _scored(self, intents: Floats, hits: Ints, eligible: EligibleSet) -> Hits:
        """The index's own scores are rough. Repeats and rows that are not eligible become -1."""
        rows = np.sort(hits.reshape(len(intents), -1).astype(np.int32))
        is_out = ~eligible.mask.take(rows) | (rows < 0)
        is_out[:, 1:] |= rows[:, 1:] == rows[:, :-1]
        scores = (intents @ self._vectors(rows).swapaxes(1, 2)).max(axis=1)
        scores[is_out], rows[is_out] = -np.inf, -1
        return scores, rows

    def _searched(self, intents: Floats, eligible: EligibleSet, depth: int) -> Ints | None:
        """Each intent's hits. None if scoring the whole eligible set is quicker."""
        share, parts = max(eligible.indexed, 1) / self._size, self._parts
        index: faiss.Index | GpuIndex = self._index
        scanned = parts.scanned(share) if parts else self._size
        depth = max(depth, 2 * SEARCH_DEPTH) if parts else depth
        if not parts or share > _NARROW:
            parts, depth = None, math.ceil(depth / share**1.25)
            if self._on_gpu and depth <= _GPU_DEPTH:
                index, scanned = self._on_gpu, 0
        is_small = eligible.indexed < scanned / _SCANS_PER_ITEM + depth * _ITEMS_PER_RESULT
        if is_small or (isinstance(index, faiss.IndexFlat) and not self._on_gpu):
            return None
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # It holds for the calling thread only, and for PyTorch too.
        if parts:
            rows = parts.search(intents, depth, eligible, share)
        else:
            queries = np.asarray(intents.reshape(-1, self._index.d), np.float32)
            rows = index.search(queries, depth)[1]
        faiss.omp_set_num_threads(threads)
        return rows

    def _exact(self, intents: Floats, rows: Ints, depth: int) -> Hits:
        logits = self._vectors.best_products(intents, rows)
        first = max(len(rows) - depth, 0)
        best = np.argpartition(logits, first)[:, first:] if len(rows) else logits.astype(np.intp)
        return np.take_along_axis(logits, best, axis=1), rows[best]


def _depth(search: Search) -> int:
    """The excluded items may be the best ones, so the index needs its margin for them too."""
    out = len(search.excluded)
    return max(search.count + out, SEARCH_DEPTH + 2 * out)


def best_eligible(rows: Ints, scores: Floats, count: int, excluded: Set[int]) -> list[int]:
    return first_eligible(rows[best_first(scores, count + len(excluded))].tolist(), count, excluded)


def first_eligible(rows: Iterable[int], count: int, excluded: Set[int]) -> list[int]:
    return list(islice(filterfalse(excluded.__contains__, rows), count))
