"""Building the faiss index: the cheapest kind that finds nearly all that exact search finds."""

import math
from typing import Final

import faiss
import numpy as np

from intently.contract.arrays import Floats

_EXACT_UP_TO: Final = 4_000
_UNPARTITIONED_UP_TO: Final = 100_000
_RECALL: Final = 0.99
_DEPTH: Final = 10


def build_index(vectors: Floats, queries: Floats) -> faiss.Index:
    """`queries` are real intents, on which the search's effort is tuned."""
    count, width = vectors.shape
    exact = faiss.IndexFlatIP(width)
    exact.add(vectors)
    if count <= _EXACT_UP_TO or width % 2:
        return exact

    lists = 2 ** round(math.log2(2 * math.sqrt(count))) if count > _UNPARTITIONED_UP_TO else 0
    recipe = (f"IVF{lists}," if lists else "") + f"PQ{width // 2}x4fs,RFlat"
    index = faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT)
    index.train(np.random.default_rng(0).permutation(vectors)[: max(40 * lists, 20_000)])
    index.add(vectors)
    worst_wanted = exact.search(queries, _DEPTH)[0][:, -1:] - 1e-4
    for effort in 2, 3, 4, 6, 8, 12, 16:
        faiss.ParameterSpace().set_index_parameter(index, "k_factor_rf", effort)
        if lists:
            faiss.extract_index_ivf(index).nprobe = min(lists, 4 * effort**2)
        if (index.search(queries, _DEPTH)[0] >= worst_wanted).mean() >= _RECALL:
            return index
    return exact
