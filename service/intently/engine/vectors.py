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
        """A negative row gives the first, for the caller to mask."""
        taken = self.trained.take(rows, axis=0, mode="clip")
        if len(self._added) and (is_new := rows >= len(self.trained)).any():
            taken[is_new] = self._added[rows[is_new] - len(self.trained)]
        return taken

    def __setitem__(self, row: int, value: Any) -> None:
        place = row - len(self.trained)
        if place >= len(self._added):
            self._added = np.resize(self._added, (2 * place + 1, *self.trained.shape[1:]))
        self._added[place] = value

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


class Vectors:
    """The bundle's arrays, which describe each; `keys` are its `vectors`."""

    def __init__(self, bundle: Bundle) -> None:
        ranking, nothing = bundle.ranking, np.empty((len(bundle.vectors), 0), np.int8)
        self.inputs, self.keys = Table(bundle.inputs), Table(bundle.vectors)
        self.text = Table(ranking.text if ranking else nothing)
        self.counts = Table(ranking.counts if ranking else nothing)
        self.trending, self._obscure = Table(bundle.trending), int(bundle.trending.argmin())
        self.twins = Table(np.arange(len(nothing), dtype=np.int32))
        """The row whose groups and neighbours an item has: its own, unless it is new."""

    def traits(self, rows: Ints) -> Floats:
        """The learned unit vector, then the text's."""
        return np.concatenate([self.keys(rows), self.text(rows) / np.float32(BYTE_SCALE)], axis=-1)

    def add(self, row: int, nearest: Blend) -> None:
        """A new item takes after those with the most similar text and attributes."""
        rows, shares = nearest
        self.inputs[row], self.counts[row] = shares @ self.inputs(rows), shares @ self.counts(rows)
        self.keys[row] = unit(shares @ self.keys(rows))
        self.text[row] = as_bytes(unit(shares @ self.text(rows)))
        self.trending[row] = self.trending.trained[self._obscure]
        self.twins[row] = rows[0] if len(rows) else self._obscure
