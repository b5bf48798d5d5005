"""Building the faiss index: the cheapest kind that finds nearly all that exact search finds."""

import math
from typing import Final

import faiss
import numpy as np

from intently.contract.arrays import Floats, best_first
from intently.engine.retrieval import SEARCHED, TUNED_FOR

_EXACT_UP_TO: Final = 4_000
_UNPARTITIONED_UP_TO: Final = 100_000
_RECALL: Final = 0.99
"""Of a user's true top ten."""


def build_index(vectors: Floats, intents: Floats) -> faiss.Index:
    """`intents` [B, K, D] are real queries, on which the search's effort is tuned."""
    count, width = vectors.shape
    exact = faiss.IndexFlatIP(width)
    exact.add(vectors)
    if count <= _EXACT_UP_TO or width % 2:
        return exact

    best = np.array([best_first((own @ vectors.T).max(axis=0), TUNED_FOR) for own in intents])
    lists = 2 ** round(math.log2(2 * math.sqrt(count))) if count > _UNPARTITIONED_UP_TO else 0
    for codes in width // 2, width:
        recipe = (f"IVF{lists}," if lists else "") + f"PQ{codes}x4fs"
        index = faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT)
        index.train(np.random.default_rng(0).permutation(vectors)[: max(40 * lists, 4_000)])
        index.add(vectors)
        for probes in (16, 32, 64, 128, 256) if lists else (0,):
            if probes:
                faiss.extract_index_ivf(index).nprobe = probes
            found = index.search(intents.reshape(-1, width), SEARCHED)[1].reshape(len(best), -1)
            if (best[:, :, None] == found[:, None]).any(axis=-1).mean() >= _RECALL:
                return index
    return exact
