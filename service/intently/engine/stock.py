"""The catalogue as it is now, in one model's rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Final

import numpy as np

from intently.contract.arrays import Bools
from intently.contract.bundle import Bundle
from intently.contract.errors import InputError
from intently.contract.filters import Filter, Test, key, tests
from intently.contract.items import GROUP, Change, Items, values_of
from intently.contract.text import item_terms, wording_mark
from intently.engine.columns import Column
from intently.engine.pool import Pool
from intently.engine.vectors import Vectors

_CACHED_ROWS: Final = 2**25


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
        self._cached_pool = lru_cache(_CACHED_ROWS // (count + 5_000) + 16)(self._pool)
        if items:
            self._refresh(dict.fromkeys([*self.vocabulary.item_ids, *items.listed]))

    def apply(self, changes: Collection[Change]) -> None:
        for change in changes:
            if (row := self.vocabulary.rows.get(change.item_id)) is not None:
                for group in self.keys(row, GROUP):
                    self._groups[group].discard(row)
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

    def with_variants(self, item_ids: Iterable[str]) -> set[int]:
        known = self.vocabulary.rows
        rows = set(map(known.__getitem__, filter(known.__contains__, item_ids)))
        if not self._groups:
            return rows
        return rows.union(*(self._groups[g] for row in rows for g in self.keys(row, GROUP)))

    def check(self, field: str, option: str) -> None:
        if not self.has(field):
            names = [name for name in self.items.field_names if self.has(name)]
            nearest = get_close_matches(field[:100], names, 1, 0)
            remedy = f"Did you mean {nearest[0]}?" if names else "Import or post items with fields."
            raise InputError(f"{option}: no item has the field {field[:100]}. {remedy}")

    def pool(self, conditions: Filter, only_available: bool, unless: Filter | None = None) -> Pool:
        """A filter with long lists is not cached, as it would be most of the cache's memory."""
        every = conditions + (unless or ())
        make = self._pool if every and _values_in(every) > 200 else self._cached_pool
        return make(conditions, only_available, unless)

    def _pool(self, conditions: Filter, only_available: bool, unless: Filter | None) -> Pool:
        mask = self._passing(conditions) & (self.available if only_available else True)
        if unless is not None:
            mask &= ~self._passing(unless)
        return Pool(mask, self.vocabulary.offered)

    def _passing(self, conditions: Filter) -> Bools:
        passing = np.ones(len(self.available), np.bool_)
        for condition in conditions:
            if isinstance(condition, Test):
                passing &= self.column(condition.field).passing(condition, len(passing))
            else:
                passing &= np.any([self._passing(each) for each in condition.choices], axis=0)
        return passing

    def column(self, field: str) -> Column:
        """Built when a filter first needs it, and kept current from then on."""
        if field not in self.columns:
            column = Column(field)
            column.update({row: self.cell(row, field) for row in range(len(self.available))})
            self.columns[field] = column  # Only now, as another thread may be looking for it.
        return self.columns[field]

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
        for field, column in self.columns.items():
            column.update({row: self.cell(row, field) for row in rows})
        self._cached_pool.cache_clear()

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


def _values_in(conditions: Filter) -> int:
    return sum(len(t.operand) for t in tests(conditions) if isinstance(t.operand, frozenset))
