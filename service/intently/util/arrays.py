"""Array types, and the operations that every stage needs."""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from intently.util.slices import pausing

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

BYTE_SCALE: Final = 127
"""The scale of int8 quantisation: the largest int8."""
_BYTES_AT_ONCE: Final = 2**21
"""Copying so much takes a few milliseconds."""


def best_first(scores: Floats, count: int) -> Ints:
    """Top-k: the positions of the `count` highest scores, in descending order."""
    if len(scores) <= 4 * count:
        return np.argsort(-scores, kind="stable")[:count]
    best = np.argpartition(-scores, count)[:count]
    return best[np.argsort(-scores[best], kind="stable")]


def grown(table: NDArray[Any], size: int) -> NDArray[Any]:
    """A longer copy of a table, made in time slices. The new rows are copies of row 0."""
    longer = np.empty((size, *table.shape[1:]), table.dtype)
    for rows in pausing(np.array_split(np.arange(size), 1 + longer.nbytes // _BYTES_AT_ONCE)):
        longer[rows] = table[rows * (rows < len(table))]
    return longer


def unit(vectors: Floats) -> Floats:
    """L2-normalise along the last axis. A zero vector stays zero."""
    return np.asarray(vectors / (np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True)) + 1e-9))


def as_bytes(unit_vectors: Floats) -> Ints:
    """Quantise unit vectors to int8: a quarter of the memory, and cosines move by about 0.003."""
    return np.asarray(np.rint(unit_vectors * BYTE_SCALE), np.int8)
