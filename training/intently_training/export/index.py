"""Building the faiss index: the cheapest kind that finds nearly all that exact search finds."""

from collections.abc import Callable
from typing import Final

import faiss
import numpy as np

from intently.engine.pool import Pool
from intently.engine.retrieval import SEARCHED, TUNED_FOR, Search, Searcher
from intently.engine.vectors import Table
from intently.util.arrays import Floats, best_first
from intently_training.data.nearest import filled_index, ivf_lists

_EXACT_UP_TO: Final = 4_000
_RECALL: Final = 0.99


def build_index(vectors: Floats, intents: Floats) -> faiss.Index:
    """`intents` [B, K, D] are real queries, on which the search's effort is tuned."""
    count, width = vectors.shape
    if count <= _EXACT_UP_TO or width % 2:
        return filled_index("Flat", vectors)
    recall = _recall_on(vectors, intents)
    if not (lists := ivf_lists(count)):
        for recipe in f"PQ{width // 2}x4fs", f"PQ{width}x4fs":
            if recall(index := filled_index(recipe, vectors)) >= _RECALL:
                return index
        return filled_index("Flat", vectors)

    index, recalls = filled_index(f"IVF{lists},PQ{width}x4fs", vectors), {}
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
