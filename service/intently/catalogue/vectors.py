"""What the model reads of each item, including those that it never met."""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from intently.bundle.bundle import Bundle
from intently.search.index import Blend
from intently.util.arrays import BYTE_SCALE, Floats, Ints, as_bytes, unit
from intently.util.slices import pausing

_ROWS_AT_ONCE: Final = 2**16
"""Scoring this many for one user takes a few milliseconds."""


class Table:
    """An array with a row for each item, which grows while the bundle's part stays mapped."""

    def __init__(self, trained: NDArray[Any]) -> None:
        self.trained, self._added = trained, trained[:0].copy()

    def __call__(self, rows: Ints) -> NDArray[Any]:
        """The values of `rows`. A negative row gives the first, for the caller to mask."""
        taken: NDArray[Any] = self.trained.take(rows, axis=0, mode="clip")
        if len(self._added) and (is_new := rows >= len(self.trained)).any():
            taken[is_new] = self._added[rows[is_new] - len(self.trained)]
        return taken

    def __setitem__(self, rows: Ints, values: Any) -> None:
        places = rows - len(self.trained)
        if (last := places.max(initial=-1)) >= len(self._added):
            self._added = np.resize(self._added, (2 * last + 1, *self.trained.shape[1:]))
        self._added[places] = values

    def best_products(self, intents: Floats, rows: Ints) -> Floats:
        """[B, K, D], rising [N] -> [B, N] Each row's largest inner product with an intent."""

        def best(vectors: Floats) -> Floats:
            products = intents.reshape(-1, intents.shape[-1]) @ vectors.T
            return np.asarray(products.reshape(*intents.shape[:2], len(vectors)).max(axis=1))

        def in_parts(vectors: Floats) -> Floats:
            if len(vectors) <= _ROWS_AT_ONCE:
                return best(vectors)
            starts = pausing(range(0, len(vectors), _ROWS_AT_ONCE))
            return np.hstack([best(vectors[first : first + _ROWS_AT_ONCE]) for first in starts])

        if 3 * len(rows) < len(self.trained):
            return in_parts(self(rows))
        old = np.searchsorted(rows, len(self.trained))  # Copying this many rows would cost more.
        return np.hstack([in_parts(self.trained).take(rows[:old], axis=1), best(self(rows[old:]))])


class ItemVectors:
    """The bundle's arrays with a row for each item. `Bundle` and `Ranking` describe them."""

    def __init__(self, bundle: Bundle) -> None:
        ranking, nothing = bundle.ranking, np.empty((len(bundle.vectors), 0), np.int8)
        self.inputs, self.embeddings = Table(bundle.inputs), Table(bundle.vectors)
        self.text = Table(ranking.text if ranking else nothing)
        self.counts = Table(ranking.counts if ranking else nothing)
        self.proxies = Table(np.arange(len(nothing), dtype=np.int32))
        """The row whose groups and neighbours an item has: its own, unless it is new."""
        self._least_popular = int(bundle.trending.argmin())

    def similarity_vectors(self, rows: Ints) -> Floats:
        """Each item's unit embedding, followed by its text's unit vector."""
        text = self.text(rows) / np.float32(BYTE_SCALE)
        return np.concatenate([self.embeddings(rows), text], axis=-1)

    def blend(self, rows: Ints, sources: Ints, shares: Floats) -> None:
        """Give each new item the weighted mean of some trained ones: its `sources` [N, n]."""

        def mean(table: Table) -> Floats:
            return np.asarray(shares[:, None] @ table(sources))[:, 0]

        self.inputs[rows], self.counts[rows] = mean(self.inputs), mean(self.counts)
        self.embeddings[rows] = unit(mean(self.embeddings))
        self.text[rows] = as_bytes(unit(mean(self.text)))

    def add(self, row: int, nearest: Blend) -> None:
        """Give a new item the mean of the items with the most similar text."""
        rows = np.array([row])
        self.blend(rows, nearest.rows[None], nearest.shares[None])
        self.proxies[rows] = nearest.rows[0] if len(nearest.rows) else self._least_popular
