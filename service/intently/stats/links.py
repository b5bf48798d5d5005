"""A bounded table of decayed counts, in which each row keeps only its strongest neighbours."""

from typing import Final, NamedTuple

import numpy as np

from intently.stats.clock import Clock
from intently.util.arrays import Floats, Ints, grown

_ON_TRIAL: Final = 1 / 8
"""This share of a row's links, the weakest, gives way to any more recent one. So a new pair can
build up its count, however strong the old ones are. Chosen by judgement."""


class Pairs(NamedTuple):
    """Distinct pairs of a row and a neighbour, sorted by row."""

    rows: Ints
    neighbours: Ints
    gains: Floats
    """[pairs, counts]"""

    @classmethod
    def summed(cls, rows: Ints, neighbours: Ints, gains: list[Floats]) -> Pairs:
        """Add up pairs that may repeat. `gains` has an array for each count."""
        codes, pair = np.unique((rows.astype(np.int64) << 32) + neighbours, return_inverse=True)
        sums = np.column_stack([np.bincount(pair, gain, len(codes)) for gain in gains])
        return cls(codes >> 32, codes.astype(np.int32), sums.astype(np.float32))


class Patch(NamedTuple):
    """New values for some rows' totals and some cells."""

    rows: Ints
    totals: Floats
    cells: Ints
    """Positions in the flattened table of neighbours."""
    neighbours: Ints
    counts: Floats


class Links:
    """Row 0 stays blank. A link's last count is its strength, which decides what is kept."""

    def __init__(self, rates: Floats, width: int, recency: int = 0) -> None:
        """`rates` say how often each count halves in a half-life, and `recency` is the count that
        tells how recent a link is."""
        self.rates, self.width, self._recency = rates, width, recency
        self.neighbours = np.zeros((1, width), np.int32)
        """[rows, width] In no order. An empty cell has 0."""
        self.counts = np.full((1, width, len(rates)), -np.inf, np.float32)
        self.totals = np.full((1, len(rates)), -np.inf, np.float32)
        """What a row's counts are shares of."""
        self._changed_rows: list[Ints] = []
        self._changed_cells: list[Ints] = []

    @property
    def by_cell(self) -> Floats:
        """[cells, counts]"""
        return self.counts.reshape(-1, len(self.rates))

    def known(self, rows: Ints) -> Ints:
        """The rows, with 0 for those that the table has not grown to."""
        return np.asarray(rows * (rows < len(self.neighbours)))

    def reserve(self, rows: int) -> None:
        if rows > len(self.neighbours):
            self.neighbours, self.counts, self.totals = (
                grown(table, rows * 9 // 8) for table in (self.neighbours, self.counts, self.totals)
            )

    def strongest(self, rows: Ints, count: int, column: int = -1) -> Ints:
        """[..., count] The rows' strongest neighbours by one of the counts, and then 0."""
        order = (-self.counts.take(rows, axis=0)[..., column]).argsort()[..., :count]
        cells = order + self.width * rows[..., None]
        is_counted = self.by_cell.take(cells, axis=0)[..., column] > -np.inf
        return np.asarray(self.neighbours.take(cells) * is_counted)

    def add_totals(self, clock: Clock, rows: Ints, gains: list[Floats]) -> None:
        rows, _, sums = Pairs.summed(rows, 0 * rows, gains)
        self.reserve(rows.max(initial=0) + 1)
        self.totals[rows] = clock.plus(self.totals[rows], sums, self.rates)
        self._changed_rows.append(rows)

    def add(self, clock: Clock, pairs: Pairs) -> None:
        """Add the gains to the links that exist, and let the other pairs compete for cells."""
        rows, neighbours, gains = pairs
        self.reserve(rows.max(initial=0) + 1)
        counts, width = self.by_cell, self.width
        is_known = np.zeros(len(rows), np.bool_)
        searched = np.flatnonzero(self.neighbours[rows, 0])  # A row fills from its first cell.
        found, places = (self.neighbours[rows[searched]] == neighbours[searched, None]).nonzero()
        is_known[known := searched[found]] = True
        cells = rows[known] * width + places
        counts[cells] = clock.plus(counts[cells], gains[known], self.rates)

        new = np.flatnonzero(~is_known & (gains[:, -1] > 0))
        weakness = -gains[new, -1].view(np.int32)  # Positive floats sort as their bits do.
        new = new[((rows[new] << 32) + weakness).argsort(kind="stable")]
        rank = np.arange(len(new)) - np.searchsorted(rows[new], rows[new])
        new, rank = new[rank < width], rank[rank < width]
        rivals = self._eviction_order(rows[new][rank == 0])[np.cumsum(rank == 0) - 1, rank]
        rivals += rows[new] * width
        entering = clock.plus(-np.inf, gains[new], self.rates)
        is_stronger = entering > counts[rivals]
        wins = is_stronger[:, -1] | (is_stronger[:, self._recency] & (rank < _ON_TRIAL * width))
        counts[rivals[wins]] = entering[wins]
        self.neighbours.reshape(-1)[rivals[wins]] = neighbours[new[wins]]
        self._changed_cells += cells, rivals[wins]

    def take_changes(self) -> Patch:
        """What has been added to since the last call."""
        changed = self._changed_rows, self._changed_cells
        self.forget_changes()
        return self._patch(*(np.concatenate([np.empty(0, np.intp), *parts]) for parts in changed))

    def forget_changes(self) -> None:
        self._changed_rows, self._changed_cells = [], []

    def snapshot(self) -> Patch:
        rows = np.flatnonzero(self.totals[:, -1] > -np.inf)
        return self._patch(rows, np.flatnonzero(self.neighbours))

    def reserve_for(self, patch: Patch) -> None:
        self.reserve(1 + max(patch.rows.max(initial=0), patch.cells.max(initial=0) // self.width))

    def apply(self, patch: Patch) -> None:
        self.totals[patch.rows] = patch.totals
        self.neighbours.reshape(-1)[patch.cells] = patch.neighbours
        self.by_cell[patch.cells] = patch.counts

    def _patch(self, rows: Ints, cells: Ints) -> Patch:
        return Patch(
            rows.astype(np.int32),
            self.totals[rows],
            cells.astype(np.int32),
            self.neighbours.take(cells),
            self.by_cell[cells],
        )

    def _eviction_order(self, rows: Ints) -> Ints:
        """[rows, width] Each row's cells: those on trial, the least recent first, and then the
        others, the weakest first."""
        order = self.counts[rows, :, -1].argsort(kind="stable")
        on_trial = order[:, : int(_ON_TRIAL * self.width)]
        by_recency = self.counts[rows[:, None], on_trial, self._recency].argsort(kind="stable")
        on_trial[:] = np.take_along_axis(on_trial, by_recency, axis=1)
        return order
