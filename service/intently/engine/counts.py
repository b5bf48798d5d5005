"""The live statistics in one model's rows."""

from typing import Final

import numpy as np

from intently.catalogue.index import CatalogueIndex
from intently.stats.statistics import AFFINITY, EVER, TRENDING, USERS, Statistics
from intently.util.arrays import Floats, Ints, best_first
from intently.util.slices import pausing

_SEVERAL_USERS: Final = 2.5
"""An item that only events name gets a row with its third user, so that nobody can plant one."""
_TRENDING_KEPT: Final = 512
"""A round number that outlasts the filters and exclusions of most lists."""
_EVER_WEIGHT: Final = 1e-3
"""An item's all-time count adds this much to its trend, which orders those with no recent one."""
_LENDERS: Final = 8
"""How many neighbours lend their vectors to an item that the model never met."""
_ITEMS_AT_ONCE: Final = 200
"""Giving this many items a row or vectors takes a few milliseconds."""


class CountsIndex:
    """It follows the statistics' updates. A counted row is one of the statistics, not the model."""

    def __init__(self, statistics: Statistics, index: CatalogueIndex, prior: Floats) -> None:
        """`prior` has each trained item's share of interest, and counts as one event in all."""
        self.statistics, self._index, self._prior = statistics, index, prior
        self._counted_rows, self._model_rows = np.zeros(0, np.int32), np.full(1, -1, np.int32)
        self._shares = prior
        self.trending_rows: Ints = np.zeros(0, np.intp)
        """The rows with the highest shares, in falling order."""
        statistics.watchers.add(self)
        self.refresh(np.arange(1, len(statistics.item_ids)))

    def refresh(self, rows: Ints) -> None:
        """Take in counted rows that have changed."""
        statistics, index = self.statistics, self._index
        is_new = (self.model_rows(rows) < 0) & (statistics.items[rows, USERS] > _SEVERAL_USERS)
        for chunk in pausing(_chunks(rows[is_new])):
            index.refresh([statistics.item_ids[row] for row in chunk])
        for chunk in pausing(_chunks(rows[self.model_rows(rows) >= len(self._prior)])):
            index.borrow(self.model_rows(chunk), *self._lenders(chunk))
        counted = self.counted_rows(np.arange(len(index.vocabulary.item_ids)))
        trends = statistics.counts(counted, TRENDING) + _EVER_WEIGHT * statistics.counts(
            counted, EVER
        )
        trends += np.pad(self._prior, (0, len(trends) - len(self._prior)), "minimum")
        self._shares = (trends / trends.sum()).astype(np.float32)
        self.trending_rows = best_first(self._shares, _TRENDING_KEPT)

    def trending(self, rows: Ints) -> Floats:
        """Each row's share of recent interest, which is above 0."""
        shares = self._shares.take(rows, mode="clip")
        if (is_newer := rows >= len(self._shares)).any():
            shares[is_newer] = self._shares.min()
        return shares

    def counted_rows(self, rows: Ints) -> Ints:
        """The counted row of each of the model's. It is 0 for a negative one."""
        self._match()
        return np.asarray(self._counted_rows.take(rows, mode="clip") * (rows >= 0))

    def model_rows(self, counted: Ints) -> Ints:
        """The model's row of each counted one, or -1."""
        self._match()
        return self._model_rows.take(counted)

    def neighbours(self, rows: Ints, count: int, link: int = AFFINITY) -> Ints:
        """[..., count] The rows' strongest neighbours by one of a link's counts, or -1."""
        counted = self.counted_rows(rows)
        strengths = self.statistics.links[counted, :, link]
        neighbours = self.statistics.neighbours[counted] * (strengths > -np.inf)
        strongest = (-strengths).argsort()[..., :count]
        return self.model_rows(np.take_along_axis(neighbours, strongest, axis=-1))

    def _match(self) -> None:
        """Pair up the rows that either side has gained."""
        statistics, vocabulary = self.statistics, self._index.vocabulary
        known, counted = len(self._counted_rows), len(self._model_rows)
        if known == len(vocabulary.item_ids) and counted == len(statistics.item_ids):
            return
        to_counted = [statistics.rows.get(item_id, 0) for item_id in vocabulary.item_ids[known:]]
        to_model = [vocabulary.rows.get(item_id, -1) for item_id in statistics.item_ids[counted:]]
        self._counted_rows = np.append(self._counted_rows, np.array(to_counted, np.int32))
        self._model_rows = np.append(self._model_rows, np.array(to_model, np.int32))
        rows = np.r_[known : len(self._counted_rows), self._model_rows[counted:]]
        matches = np.r_[self._counted_rows[known:], counted : len(self._model_rows)]
        is_pair = (rows >= 0) & (matches > 0)
        self._counted_rows[rows[is_pair]] = matches[is_pair]
        self._model_rows[matches[is_pair]] = rows[is_pair]

    def _lenders(self, counted: Ints) -> tuple[Ints, Floats]:
        """[N, _LENDERS] Each item's strongest trained neighbours, and their shares."""
        statistics = self.statistics
        rows = self.model_rows(statistics.neighbours[counted])
        is_trained = (rows >= 0) & (rows < len(self._prior))
        affinity = np.where(is_trained, statistics.links[counted, :, AFFINITY], -np.inf)
        best = (-affinity).argsort()[:, :_LENDERS]
        rows, affinity = np.take_along_axis(rows, best, 1), np.take_along_axis(affinity, best, 1)
        weights = np.exp2(affinity - np.nan_to_num(affinity[:, :1], neginf=0))
        return rows, weights / weights.sum(axis=1, keepdims=True).clip(1)


def _chunks(rows: Ints) -> list[Ints]:
    return [rows[first : first + _ITEMS_AT_ONCE] for first in range(0, len(rows), _ITEMS_AT_ONCE)]
