"""What the model reads of each item, including those that it never met."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from intently.contract.arrays import Floats, Ints, unit
from intently.contract.bundle import Bundle
from intently.contract.lexicon import Blend


class Table:
    """An array with a row for each item, which grows while the bundle's part stays mapped."""

    def __init__(self, trained: NDArray[Any]) -> None:
        self.trained, self._added = trained, trained[:0].copy()

    def __getitem__(self, rows: Ints) -> NDArray[Any]:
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

    def best_products(self, queries: Floats, rows: Ints) -> Floats:
        """[K, D], rising [N] -> [N] Each row's largest inner product with a query."""
        if 3 * len(rows) < len(self.trained):
            return np.asarray((queries @ self[rows].T).max(axis=0))
        old = np.searchsorted(rows, len(self.trained))  # Copying this many rows would cost more.
        products = (queries @ self.trained.T).max(axis=0)[rows[:old]]
        return np.append(products, (queries @ self[rows[old:]].T).max(axis=0))


class Vectors:
    """The bundle's arrays, which describe each; `keys` are its `vectors`."""

    def __init__(self, bundle: Bundle) -> None:
        ranking, count = bundle.ranking, len(bundle.vectors)
        self.inputs, self.keys = Table(bundle.inputs), Table(bundle.vectors)
        self.traits = Table(ranking.traits if ranking else bundle.vectors)
        self.counts = Table(ranking.counts if ranking else np.empty((count, 0)))
        self.trending, self._obscure = Table(bundle.trending), int(bundle.trending.argmin())
        self.twins = Table(np.arange(count))
        """The row whose groups and neighbours an item has: its own, unless it is new."""

    def add(self, row: int, nearest: Blend) -> None:
        """A new item takes after those with the most similar text and attributes."""
        rows, shares = nearest
        self.inputs[row], self.counts[row] = shares @ self.inputs[rows], shares @ self.counts[rows]
        self.keys[row] = key = unit(shares @ self.keys[rows])
        self.traits[row] = np.append(key, unit(shares @ self.traits[rows][:, len(key) :]))
        self.trending[row] = self.trending.trained[self._obscure]
        self.twins[row] = rows[0] if len(rows) else self._obscure
