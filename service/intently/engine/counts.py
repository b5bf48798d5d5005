"""The live statistics in one model's rows."""

from typing import Final

import numpy as np

from intently.catalogue.index import CatalogueIndex
from intently.domain.events import DAY
from intently.domain.history import matching_types
from intently.stats.ledger import ANY_TYPE
from intently.stats.statistics import AFFINITY, EVER, TRENDING, USERS, Statistics
from intently.util.arrays import Floats, Ints, best_first
from intently.util.caching import SizedCache
from intently.util.slices import pause, pausing

_SEVERAL_USERS: Final = 2.5
"""An item that only events name gets a row with its third user, so that nobody can plant one."""
_BEST_KEPT: Final = 512
"""A round number that outlasts the filters and exclusions of most lists."""
_EVER_WEIGHT: Final = 1e-3
"""An item's all-time count adds this much to its trend, which orders those with no recent one."""
_TREND_WEIGHT: Final = 1e-3
"""An item's trending share adds this much to its users in a span, which orders equal ones."""
_FAVOURITES: Final = 128
_CACHE_BYTES: Final = 2**25
_LENDERS: Final = 8
"""How many neighbours lend their vectors to an item that the model never met."""
_ITEMS_AT_ONCE: Final = 200
"""Giving this many items a row or vectors takes a few milliseconds."""

_Span = tuple[str | None, float | None]
"""An event type, and a number of days."""


class Shares:
    """Each row's share of some count. All are above 0."""

    def __init__(self, counts: Floats) -> None:
        self._shares = (counts / counts.sum()).astype(np.float32)
        pause()
        self.best_rows = best_first(self._shares, _BEST_KEPT)
        """The rows with the highest shares, in falling order."""
        self.size = self._shares.nbytes + self.best_rows.nbytes

    def __call__(self, rows: Ints) -> Floats:
        shares = self._shares.take(rows, mode="clip")
        if rows.max(initial=0) >= len(self._shares):
            shares[rows >= len(self._shares)] = self._shares.min()
        return shares


class CountsIndex:
    """It follows the statistics' updates. A counted row is one of the statistics, not the model."""

    def __init__(self, statistics: Statistics, index: CatalogueIndex, prior: Floats) -> None:
        """`prior` has each trained item's share of interest, and counts as one event in all."""
        self.statistics, self._index, self._prior = statistics, index, prior
        self._counted_rows, self._model_rows = np.zeros(0, np.int32), np.full(1, -1, np.int32)
        self.trending = Shares(prior)
        """The shares of recent interest."""
        self._popular = SizedCache[_Span, Shares](_CACHE_BYTES, lambda _, shares: shares.size)
        self._favourites = SizedCache[tuple[int, ...], list[int]](
            _CACHE_BYTES, lambda _, rows: 40 * len(rows)
        )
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
        trends = statistics.counts(counted, TRENDING)
        pause()
        trends += _EVER_WEIGHT * statistics.counts(counted, EVER)
        pause()
        trends += np.pad(self._prior, (0, len(trends) - len(self._prior)), "minimum")
        self.trending = Shares(trends)
        self._popular.clear()
        self._favourites.clear()

    def popular(self, event_type: str | None, days: float | None) -> Shares:
        """The shares of the users who had events of a type, in so many days or else lately."""
        if event_type is None and days is None:
            return self.trending
        return self._popular.get((event_type, days), self._popular_in)

    def favourites(self, values: tuple[int, ...]) -> list[int]:
        """The rows that are trending in some context values: each one's best in turn."""
        return self._favourites.get(values, self._favourites_of)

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
        return self.model_rows(
            self.statistics.links.strongest(self.counted_rows(rows), count, link)
        )

    def _popular_in(self, span: _Span) -> Shares:
        (event_type, days), statistics = span, self.statistics
        known, clock = statistics.labels.types, statistics.clock
        types = (
            [known[n] for n in matching_types([event_type], known)] if event_type else [ANY_TYPE]
        )
        users = statistics.ledger.users(types, clock, days and days * DAY)
        rows = np.arange(len(self._index.vocabulary.item_ids))
        counted = self.counted_rows(rows)
        users = users.take(counted, mode="clip") * (counted < len(users))
        return Shares(users + _TREND_WEIGHT * min(users.max() or 1, 1) * self.trending(rows))

    def _favourites_of(self, values: tuple[int, ...]) -> list[int]:
        best = self.statistics.by_context.strongest(np.array(values), _FAVOURITES, column=1)
        return list(self.model_rows(best.T.ravel()).tolist())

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
        rows = self.model_rows(statistics.links.neighbours[counted])
        is_trained = (rows >= 0) & (rows < len(self._prior))
        affinity = np.where(is_trained, statistics.links.counts[counted, :, AFFINITY], -np.inf)
        best = (-affinity).argsort()[:, :_LENDERS]
        rows, affinity = np.take_along_axis(rows, best, 1), np.take_along_axis(affinity, best, 1)
        weights = np.exp2(affinity - np.nan_to_num(affinity[:, :1], neginf=0))
        return rows, weights / weights.sum(axis=1, keepdims=True).clip(1)


def _chunks(rows: Ints) -> list[Ints]:
    return [rows[first : first + _ITEMS_AT_ONCE] for first in range(0, len(rows), _ITEMS_AT_ONCE)]
