"""Max-over-intents retrieval: each intent searches the index, and an item scores its maximum."""

from collections.abc import Sequence, Set
from typing import NamedTuple

import faiss
import numpy as np

from intently.contract.arrays import Floats, Ints, best_first

_DEEPEST_SEARCH = 256
"""Past this many results an intent, scoring a small catalogue exactly is faster than the index."""


class Found(NamedTuple):
    """One user's best items, best first."""

    rows: Ints
    logits: Floats
    intents: Ints
    """The intent that gave each item its logit."""


class Retriever:
    def __init__(self, index: faiss.Index, vectors: Floats) -> None:
        self._index, self._vectors = index, vectors
        self._deepest = max(_DEEPEST_SEARCH, len(vectors) // 200)

    def __call__(
        self, intents: Floats, counts: Sequence[int], excluded: Sequence[Set[int]]
    ) -> list[Found]:
        """For each user of `intents` [B, K, D], `counts` items, or all that are not excluded."""
        found: dict[int, Found] = {}
        depths = [count + len(out) for count, out in zip(counts, excluded, strict=True)]
        if users := [user for user, depth in enumerate(depths) if depth <= self._deepest]:
            queries = intents[users].reshape(-1, intents.shape[-1])
            logits, rows = self._index.search(queries, max(depths[user] for user in users))
            shape = len(users), intents.shape[1], -1
            rows, logits = rows.reshape(shape), logits.reshape(shape)
            for n, user in enumerate(users):
                found[user] = _merge(rows[n], logits[n], counts[user], excluded[user])
        return [
            found[user]
            if user in found and len(found[user].rows) == count
            else self.exact(intents[user], count, excluded[user])
            for user, count in enumerate(counts)
        ]

    def exact(self, intents: Floats, count: int, excluded: Set[int]) -> Found:
        """Score every item against one user's `intents` [K, D]."""
        by_intent = intents @ self._vectors.T  # [K, N]
        logits = by_intent.max(axis=0)
        best = best_first(logits, count + len(excluded))
        rows = np.array(first_eligible(best, count, excluded), np.int64)
        return Found(rows, logits[rows], by_intent[:, rows].argmax(axis=0))


def first_eligible(rows: Ints, count: int, excluded: Set[int]) -> list[int]:
    return [row for row in rows[: count + len(excluded)].tolist() if row not in excluded][:count]


def _merge(rows: Ints, logits: Floats, count: int, excluded: Set[int]) -> Found:
    """Join one user's K result lists, [K, depth] each. An item's first sighting is its maximum."""
    order = np.argsort(-logits, axis=None, kind="stable")
    first: dict[int, int] = {}
    for position, row in zip(order.tolist(), rows.ravel()[order].tolist(), strict=True):
        if row >= 0 and row not in excluded:  # faiss fills short results with -1.
            first.setdefault(row, position)
            if len(first) == count:
                break
    chosen = np.fromiter(first.values(), np.int64)
    return Found(rows.ravel()[chosen], logits.ravel()[chosen], chosen // rows.shape[1])
