"""The catalogue as it is now, in one model's rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, Final

import numpy as np

from intently.bundle.bundle import Bundle
from intently.domain.filters import Filter, Test, filter_size, key
from intently.domain.items import GROUP, Change, Items, values_of
from intently.engine.columns import Column
from intently.engine.pool import Pool
from intently.engine.vectors import Vectors
from intently.search.text import item_terms, wording_mark
from intently.util.arrays import Bools
from intently.util.caching import SizedCache
from intently.util.slices import pause, pausing

_POOL_BYTES: Final = 2**26
"""Room for 3,000 narrow filters on 12,000 items."""
_POOL_BYTES_PER_ITEM: Final = 128
"""More room on a large catalogue: enough for 100 narrow filters, or 25 that pass every item."""

_PoolKey = tuple[Filter, bool, Filter | None]


class Stock:
    def __init__(self, bundle: Bundle, items: Items | None) -> None:
        """Without `items`, what was available at training is, and no item has fields."""
        self.items, self.vocabulary = items or Items(), bundle.vocabulary.copy()
        self._trained = count = len(self.vocabulary.item_ids)
        self.vectors = Vectors(bundle)
        self._marks = self.vocabulary.lexicon.postings.marks.astype(np.int64)
        self.columns: dict[str, Column] = {}
        self._groups: dict[str, set[int]] = defaultdict(set)
        self.available = np.arange(count) < self.vocabulary.offered
        self._pools = SizedCache(_POOL_BYTES + _POOL_BYTES_PER_ITEM * count, _pool_size)
        if items:
            self._refresh(dict.fromkeys([*self.vocabulary.item_ids, *items.listed]))

    def apply(self, changes: Collection[Change]) -> None:
        for change in changes:
            if (row := self.vocabulary.rows.get(change.item_id)) is not None:
                self._ungroup(row)
            self.items.apply(change)
        self._refresh(dict.fromkeys(change.item_id for change in changes))

    def item(self, item_id: str) -> dict[str, Any] | None:
        """With its id and availability. None if it is not in the catalogue."""
        fields = self.items.get(item_id) if item_id in self.vocabulary.rows else None
        return None if fields is None else {"item_id": item_id, "available": True} | fields

    def cell(self, row: int, field: str) -> Any:
        item_id = self.vocabulary.item_ids[row]
        if field in {"item_id", "available"}:
            return item_id if field == "item_id" else bool(self.available[row])
        return (self.items.listed.get(item_id) or self.items.deleted.get(item_id, {})).get(field)

    def keys(self, row: int, field: str) -> list[str]:
        return [key(field, value) for value in values_of(self.cell(row, field))]

    def has(self, field: str) -> bool:
        return self.items.field_names[field] > 0 or field in {"item_id", "available"}

    def once_had(self, field: str) -> bool:
        return field in self.items.field_names or self.has(field)

    def with_variants(self, item_ids: Iterable[str]) -> set[int]:
        known = self.vocabulary.rows
        rows = set(map(known.__getitem__, filter(known.__contains__, item_ids)))
        if not self._groups:
            return rows
        groups = {group for row in pausing(rows) for group in self.keys(row, GROUP)}
        return rows.union(*(self._groups.get(group, ()) for group in groups))

    def pool(self, conditions: Filter, only_available: bool, unless: Filter | None = None) -> Pool:
        """It covers the rows that exist when it is asked for."""
        return self._pools.get((conditions, only_available, unless), self._pool)

    def passing(self, conditions: Filter, count: int) -> Bools:
        """[count] Which of the first rows pass."""
        passing = np.ones(count, np.bool_)
        for condition in conditions:
            if isinstance(condition, Test):
                passing &= self.column(condition.field).passing(condition, count)
                pause()
            else:
                passing &= np.any([self.passing(c, count) for c in condition.choices], axis=0)
        return passing

    def column(self, field: str) -> Column:
        """Built when a filter first needs it, and brought up to date whenever one does."""
        column = self.columns.get(field) or self.columns.setdefault(field, Column(field))
        column.refresh(self.cell, self.vocabulary.item_ids)
        return column

    def _pool(self, wanted: _PoolKey) -> Pool:
        (conditions, only_available, unless), count = wanted, len(self.available)
        mask = self.passing(conditions, count)
        if only_available:
            mask &= self.available[:count]
        if unless is not None:
            mask &= ~self.passing(unless, count)
        return Pool(mask, self.vocabulary.offered)

    def _ungroup(self, row: int) -> None:
        for group in self.keys(row, GROUP):
            self._groups[group].discard(row)
            if not self._groups[group]:
                del self._groups[group]

    def _refresh(self, item_ids: Collection[str]) -> None:
        vocabulary = self.vocabulary
        for item_id in item_ids:
            if item_id not in vocabulary.rows:
                vocabulary.rows[item_id] = len(vocabulary.item_ids)
                vocabulary.item_ids.append(item_id)
        rows = [vocabulary.rows[item_id] for item_id in item_ids]
        if new := len(vocabulary.item_ids) - len(self.available):
            self.available = np.pad(self.available, (0, new))
            self._marks = np.pad(self._marks, (0, new), constant_values=-1)
        self.available[rows] = [self.items.is_available(item_id) for item_id in item_ids]
        for row, item_id in zip(rows, item_ids, strict=True):
            self._describe(row, self.items.listed.get(item_id, {}))
        for column in self.columns.values():
            column.mark_stale(rows)
        self._pools.clear()

    def _describe(self, row: int, item: dict[str, Any]) -> None:
        if GROUP in item:
            for group in self.keys(row, GROUP):
                self._groups[group].add(row)
        mark, lexicon = wording_mark(item), self.vocabulary.lexicon
        is_reworded, is_new = mark != self._marks[row], row >= self._trained
        if not is_reworded and not is_new:
            return
        weights = lexicon.weights(item_terms(item))
        if is_reworded:
            self._marks[row] = mark
            lexicon.replace(row, weights)
        if is_new:
            nearest = lexicon.nearest(weights)
            self.vectors.add(row, nearest)
            blank = self.vocabulary.blank
            (blank.discard if len(nearest.rows) else blank.add)(row)


def _pool_size(wanted: _PoolKey, pool: Pool) -> int:
    conditions, _, unless = wanted
    return filter_size(conditions + (unless or ())) + pool.size
