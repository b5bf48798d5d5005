"""Building the faiss index: the cheapest kind that finds nearly all that exact search finds."""

import math
from collections.abc import Callable, Iterator
from typing import Final

import faiss
import numpy as np

from intently.engine.pool import Pool
from intently.engine.retrieval import SEARCHED, TUNED_FOR, Search, Searcher
from intently.engine.vectors import Table
from intently.util.arrays import Floats, Ints, best_first

_EXACT_UP_TO: Final = 4_000
_UNPARTITIONED_UP_TO: Final = 30_000
_RECALL: Final = 0.99
_AT_ONCE: Final = 50_000


def build_index(vectors: Floats, intents: Floats) -> faiss.Index:
    """`intents` [B, K, D] are real queries, on which the search's effort is tuned."""
    count, width = vectors.shape
    if count <= _EXACT_UP_TO or width % 2:
        return _filled("Flat", vectors)
    recall = _recall_on(vectors, intents)
    if not (lists := _lists(count)):
        for recipe in f"PQ{width // 2}x4fs", f"PQ{width}x4fs":
            if recall(index := _filled(recipe, vectors)) >= _RECALL:
                return index
        return _filled("Flat", vectors)

    index, recalls = _filled(f"IVF{lists},PQ{width}x4fs", vectors), {}
    parts = faiss.extract_index_ivf(index)
    for power in range(4, 2 * lists.bit_length() - 5):  # From 4 to a quarter of the parts.
        parts.nprobe = round(2 ** (power / 2))
        recalls[parts.nprobe] = recall(index)
        if recalls[parts.nprobe] >= _RECALL:
            return index
    parts.nprobe = min(n for n, own in recalls.items() if own >= _RECALL * max(recalls.values()))
    return index


def _recall_on(vectors: Floats, intents: Floats) -> Callable[[faiss.Index], float]:
    """Measures, through the search that serves, the share of users' best items that is found."""
    table, pool = Table(vectors), Pool(np.ones(len(vectors), np.bool_), len(vectors))
    logits = (table.best_products(own[None], pool.rows)[0] for own in intents)
    best = [best_first(own, TUNED_FOR) for own in logits]
    searches = [Search(own, SEARCHED, pool, set()) for own in intents]

    def recall(index: faiss.Index) -> float:
        found = Searcher(index, table)(searches)
        return float(np.mean(list(map(np.isin, best, found))))

    return recall


def nearest_rows(vectors: Ints, count: int) -> Ints:
    """[N, count] Each vector's nearest: exactly if there are few, else in the two nearest parts."""
    lists = _lists(len(vectors))
    index = _filled(f"IVF{lists},SQ8" if lists else "Flat", vectors)
    if lists:
        faiss.extract_index_ivf(index).nprobe = 2
    return np.vstack([index.search(some, count)[1].astype(np.int32) for some in _parts(vectors)])


def _lists(count: int) -> int:
    return int(2 ** round(math.log2(2 * math.sqrt(count)))) if count > _UNPARTITIONED_UP_TO else 0


def _filled(recipe: str, vectors: Floats | Ints) -> faiss.Index:
    index = faiss.index_factory(vectors.shape[1], recipe, faiss.METRIC_INNER_PRODUCT)
    sample = np.random.default_rng(0).permutation(len(vectors))
    index.train(vectors[sample[: max(40 * _lists(len(vectors)), 4_000)]].astype(np.float32))
    for some in _parts(vectors):
        index.add(some)
    return index


def _parts(vectors: Floats | Ints) -> Iterator[Floats]:
    return (vectors[n : n + _AT_ONCE].astype(np.float32) for n in range(0, len(vectors), _AT_ONCE))
