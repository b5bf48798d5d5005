"""Nearest-neighbour search by inner product, with faiss."""

import math
from collections.abc import Iterator
from typing import Final

import faiss
import numpy as np

from intently.util.arrays import Floats, Ints

_UNPARTITIONED_UP_TO: Final = 30_000
_AT_ONCE: Final = 50_000


def nearest_rows(vectors: Ints, count: int) -> Ints:
    """[N, count] Each vector's nearest: exactly if there are few, else in the two nearest parts."""
    lists = ivf_lists(len(vectors))
    index = filled_index(f"IVF{lists},SQ8" if lists else "Flat", vectors)
    if lists:
        faiss.extract_index_ivf(index).nprobe = 2
    return np.vstack([index.search(some, count)[1].astype(np.int32) for some in _parts(vectors)])


def ivf_lists(count: int) -> int:
    return int(2 ** round(math.log2(2 * math.sqrt(count)))) if count > _UNPARTITIONED_UP_TO else 0


def filled_index(recipe: str, vectors: Floats | Ints) -> faiss.Index:
    index = faiss.index_factory(vectors.shape[1], recipe, faiss.METRIC_INNER_PRODUCT)
    sample = np.random.default_rng(0).permutation(len(vectors))
    index.train(vectors[sample[: max(40 * ivf_lists(len(vectors)), 4_000)]].astype(np.float32))
    for some in _parts(vectors):
        index.add(some)
    return index


def _parts(vectors: Floats | Ints) -> Iterator[Floats]:
    return (vectors[n : n + _AT_ONCE].astype(np.float32) for n in range(0, len(vectors), _AT_ONCE))
