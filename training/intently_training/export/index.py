"""Building the faiss index: the cheapest kind that finds nearly all that exact search finds."""

from collections.abc import Callable
from typing import Final

import faiss
import numpy as np

from intently.catalogue.eligible import EligibleSet
from intently.catalogue.vectors import Table
from intently.engine.retrieval import SEARCH_DEPTH, TUNED_FOR, Search, Searcher
from intently.util.arrays import Floats, best_first
from intently_training.data.nearest import filled_index, ivf_lists

_EXACT_UP_TO: Final = 4_000
"""Up to this many items, search is exact. Chosen by judgement."""
_RECALL: Final = 0.99
"""The recall against exact search that an approximate index must reach. Chosen by judgement."""


def build_index(vectors: Floats, intents: Floats) -> faiss.Index:
    """An inner-product index of `vectors`: flat, product-quantised (PQ), or IVF with PQ. `intents`
    [B, K, D] are real queries, on which the code size and `nprobe` are tuned."""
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
    ivf = faiss.extract_index_ivf(index)
    for power in range(4, 2 * lists.bit_length() - 5):  # From 4 to a quarter of the lists.
        ivf.nprobe = round(2 ** (power / 2))
        recalls[ivf.nprobe] = recall(index)
        if recalls[ivf.nprobe] >= _RECALL:
            return index
    ivf.nprobe = min(
        n for n, reached in recalls.items() if reached >= _RECALL * max(recalls.values())
    )
    return index


def _recall_on(vectors: Floats, intents: Floats) -> Callable[[faiss.Index], float]:
    """A function that measures an index's recall of users' top items, through serving's search."""
    table, eligible = Table(vectors), EligibleSet(np.ones(len(vectors), np.bool_), len(vectors))
    logits = (table.best_products(user_intents[None], eligible.rows)[0] for user_intents in intents)
    best = [best_first(user_logits, TUNED_FOR) for user_logits in logits]
    searches = [Search(user_intents, SEARCH_DEPTH, eligible, set()) for user_intents in intents]

    def recall(index: faiss.Index) -> float:
        found = Searcher(index, table)(searches)
        return float(np.mean(list(map(np.isin, best, found, strict=True))))

    return recall
