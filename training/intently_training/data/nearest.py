"""Nearest-neighbour search by inner product, with faiss."""

import math
from collections.abc import Iterator
from typing import Final

import faiss
import numpy as np
from numpy.typing import NDArray

from intently.util.arrays import Floats, Ints

_UNPARTITIONED_UP_TO: Final = 30_000
"""Above this many vectors, an index is an inverted file (IVF). Chosen by judgement."""
_CHUNK_ROWS: Final = 50_000
"""Vectors converted to float32 at a time, which bounds memory."""


def nearest_rows(vectors: Ints, count: int) -> Ints:
    """[N, count] Each vector's nearest rows: exact if N is small, else from two IVF lists."""
    lists = ivf_lists(len(vectors))
    index = filled_index(f"IVF{lists},SQ8" if lists else "Flat", vectors)
    if lists:
        faiss.extract_index_ivf(index).nprobe = 2
    return np.vstack([index.search(chunk, count)[1].astype(np.int32) for chunk in _chunks(vectors)])


def ivf_lists(count: int) -> int:
    """How many IVF lists `count` vectors get: the power of two nearest 2 sqrt(count), or 0 for no
    IVF."""
    return int(2 ** round(math.log2(2 * math.sqrt(count)))) if count > _UNPARTITIONED_UP_TO else 0


def filled_index(recipe: str, vectors: Floats | Ints) -> faiss.Index:
    """An index of `vectors`, from a faiss factory string. It is trained on 40 vectors a list, as
    faiss warns below 39."""
    index = faiss.index_factory(vectors.shape[1], recipe, faiss.METRIC_INNER_PRODUCT)
    sample = np.random.default_rng(0).permutation(len(vectors))
    index.train(vectors[sample[: max(40 * ivf_lists(len(vectors)), 4_000)]].astype(np.float32))
    for chunk in _chunks(vectors):
        index.add(chunk)
    return index


def _chunks(vectors: Floats | Ints) -> Iterator[NDArray[np.float32]]:
    return (
        vectors[n : n + _CHUNK_ROWS].astype(np.float32) for n in range(0, len(vectors), _CHUNK_ROWS)
    )
