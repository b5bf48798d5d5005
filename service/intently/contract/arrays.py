"""Array types, and the operations that every stage needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def best_first(scores: Floats, count: int) -> Ints:
    """Positions of the `count` highest scores, in falling order."""
    if len(scores) <= 4 * count:
        return np.argsort(-scores, kind="stable")[:count]
    best = np.argpartition(-scores, count)[:count]
    return best[np.argsort(-scores[best], kind="stable")]


def unit(vectors: Floats) -> Floats:
    """Of length 1 along the last axis, unless zero."""
    return np.asarray(vectors / (np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True)) + 1e-9))
