"""Max-over-intents retrieval: each intent searches the index, and an item scores its maximum."""

from collections.abc import Iterable, Sequence, Set
from itertools import filterfalse, islice
from typing import Final

import faiss
import numpy as np

from intently.contract.arrays import Floats, Ints, best_first

TUNED_FOR: Final = 10
SEARCHED: Final = 32
"""An index is built to have the best TUNED_FOR items among each intent's first SEARCHED results."""
_ITEMS_PER_RESULT: Final = 40
"""The index takes as long over one more result as exact scoring does over this many items."""


class Retriever:
    def __init__(self, index: faiss.Index, vectors: Floats) -> None:
        self._index, self._vectors = index, vectors
        self._deepest = max(len(vectors) // _ITEMS_PER_RESULT, 128)

    def __call__(
        self, intents: Floats, counts: Sequence[int], excluded: Sequence[Set[int]]
    ) -> list[list[int]]:
        """For each user of `intents` [B, K, D], the best `counts` rows that are not excluded."""
        # The excluded items may be the best ones, so the index needs its margin for them too.
        depths = [
            max(count + len(out), SEARCHED + SEARCHED * len(out) // TUNED_FOR)
            for count, out in zip(counts, excluded, strict=True)
        ]
        found: list[list[int]] = [[] for _ in counts]
        if users := [user for user, depth in enumerate(depths) if depth <= self._deepest]:
            queries = intents[users].reshape(-1, intents.shape[-1])
            hits = self._index.search(queries, max(depths[user] for user in users))[1]
            for user, own in zip(
                users, hits.reshape(len(users), intents.shape[1], -1), strict=True
            ):
                # The index's scores are rough, so all that it finds are scored again.
                rows = _distinct(own[:, : depths[user]])
                best = rows[_best(intents[user], self._vectors[rows], depths[user])]
                found[user] = first_eligible(best.tolist(), counts[user], excluded[user])
        for user, count in enumerate(counts):
            if len(found[user]) < count:  # Too deep for the index, or the index ran short.
                best = _best(intents[user], self._vectors, depths[user])
                found[user] = first_eligible(best.tolist(), count, excluded[user])
        return found


def _distinct(hits: Ints) -> Ints:
    """Leaves out -1 too, which faiss fills short results with."""
    rows = np.sort(hits, axis=None)
    return np.compress(rows != np.concatenate(([-1], rows[:-1])), rows)


def _best(intents: Floats, vectors: Floats, count: int) -> Ints:
    return best_first((intents @ vectors.T).max(axis=0), count)


def first_eligible(rows: Iterable[int], count: int, excluded: Set[int]) -> list[int]:
    return list(islice(filterfalse(excluded.__contains__, rows), count))
