"""Max-over-intents retrieval: each intent searches the index, and an item scores its maximum."""

from collections.abc import Iterable, Sequence, Set
from itertools import filterfalse, islice
from typing import Final, NamedTuple

import faiss
import numpy as np

from intently.contract.arrays import Floats, Ints, best_first
from intently.engine.stock import Pool
from intently.engine.vectors import Table

TUNED_FOR: Final = 10
SEARCHED: Final = 32
"""An index is built to have the best TUNED_FOR items among each intent's first SEARCHED results."""
_ITEMS_PER_RESULT: Final = 40
"""The index takes as long over one more result as exact scoring does over this many items."""


class Search(NamedTuple):
    intents: Floats
    """[K, D]"""
    count: int  # type: ignore[assignment]
    pool: Pool
    excluded: Set[int]


class Retriever:
    def __init__(self, index: faiss.Index, vectors: Table) -> None:
        self._index, self._vectors = index, vectors

    def __call__(self, searches: Sequence[Search]) -> list[list[int]]:
        """The best eligible rows of each."""
        depths = {n: depth for n, s in enumerate(searches) if (depth := self._depth(s))}
        found: list[list[int]] = [[] for _ in searches]
        if depths:
            faiss.omp_set_num_threads(1)  # Holds for the calling thread only, so it is set here.
            queries = np.concatenate([searches[n].intents for n in depths])
            hits = self._index.search(queries, max(depths.values()))[1]
            for n, own in zip(depths, hits.reshape(len(depths), -1, hits.shape[1]), strict=True):
                found[n] = self._from_hits(searches[n], _distinct(own[:, : depths[n]]))
        return [own or self._best(s, s.pool.rows) for s, own in zip(searches, found, strict=True)]

    def _depth(self, search: Search) -> int:
        """How many results each intent needs; 0 if exact scoring is quicker."""
        # The excluded items may be the best ones, so the index needs its margin for them too.
        out, eligible = len(search.excluded), search.pool.indexed
        depth = max(search.count + out, SEARCHED + SEARCHED * out // TUNED_FOR)
        depth = depth * self._index.ntotal // max(eligible, 1)
        return depth if depth <= eligible // _ITEMS_PER_RESULT else 0

    def _from_hits(self, search: Search, hits: Ints) -> list[int]:
        """The index's scores are rough, so its hits are scored again, with the items that it
        lacks. Nothing if too few are eligible: the filter is against the user's taste."""
        rows = np.compress(search.pool.mask[hits], hits)
        if len(rows) < search.count + len(search.excluded):
            return []
        return self._best(search, np.append(rows, search.pool.rows[search.pool.indexed :]))

    def _best(self, search: Search, rows: Ints) -> list[int]:
        logits = self._vectors.best_products(search.intents, rows)
        return best_eligible(rows, logits, search.count, search.excluded)


def _distinct(hits: Ints) -> Ints:
    """Leaves out -1 too, which faiss fills short results with."""
    rows = np.sort(hits, axis=None)
    return np.compress(rows != np.concatenate(([-1], rows[:-1])), rows)


def best_eligible(rows: Ints, scores: Floats, count: int, excluded: Set[int]) -> list[int]:
    return first_eligible(rows[best_first(scores, count + len(excluded))].tolist(), count, excluded)


def first_eligible(rows: Iterable[int], count: int, excluded: Set[int]) -> list[int]:
    return list(islice(filterfalse(excluded.__contains__, rows), count))
