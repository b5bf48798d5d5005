"""Building the faiss index: the cheapest kind that finds nearly all that exact search finds."""

import math
from collections.abc import Iterator
from typing import Final

import faiss
import numpy as np

from intently.contract.arrays import Floats, Ints, best_first
from intently.engine.pool import Pool
from intently.engine.retrieval import SEARCHED, TUNED_FOR, Retriever, Search
from intently.engine.vectors import Table

_EXACT_UP_TO: Final = 4_000
_UNPARTITIONED_UP_TO: Final = 30_000
_RECALL: Final = 0.995
"""Of a user's true top ten."""
_AT_ONCE: Final = 50_000


def build_index(vectors: Floats, intents: Floats) -> faiss.Index:
    """`intents` [B, K, D] are real queries, on which the search's effort is tuned."""
    count, width = vectors.shape
    if count <= _EXACT_UP_TO or width % 2:
        return _filled("Flat", vectors)
    table, everything = Table(vectors), Pool(np.ones(count, np.bool_), count)
    exact = [
        best_first(table.best_products(own[None], everything.rows)[0], TUNED_FOR) for own in intents
    ]
    searches = [Search(own, SEARCHED, everything, set()) for own in intents]
    threads = faiss.omp_get_max_threads()
    for index in _by_cost(vectors):
        found = Retriever(index, table)(searches)
        faiss.omp_set_num_threads(threads)
        if np.mean(list(map(np.isin, exact, found))) >= _RECALL:
            break
    return index


def nearest_rows(vectors: Ints, count: int) -> Ints:
    """[N, count] Each vector's nearest: exactly in a small catalogue, and else in its own part."""
    lists = _lists(len(vectors))
    index = _filled(f"IVF{lists},SQ8" if lists else "Flat", vectors)
    if lists:
        faiss.extract_index_ivf(index).nprobe = 2
    return np.vstack([index.search(some, count)[1].astype(np.int32) for some in _parts(vectors)])


def _by_cost(vectors: Floats) -> Iterator[faiss.Index]:
    width, lists = vectors.shape[1], _lists(len(vectors))
    if not lists:
        yield from (
            _filled(recipe, vectors) for recipe in (f"PQ{width // 2}x4fs", f"PQ{width}x4fs")
        )
        yield _filled("SQ8", vectors)
        return
    # Finer codes are the remedy where many items are nearly the same.
    for codes, most_probes in (f"PQ{width}x4fsr", lists // 16), ("SQ8", lists // 2):
        index = _filled(f"IVF{lists},{codes}", vectors)
        for power in range(4, 2 * int(math.log2(most_probes)) + 1):
            faiss.extract_index_ivf(index).nprobe = round(2 ** (power / 2))
            yield index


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
