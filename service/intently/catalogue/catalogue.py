"""The items as they are now. It knows no model, so any number of models can share it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, Protocol
from weakref import WeakSet

import numpy as np

from intently.catalogue.columns import Column
from intently.domain.filters import Filter, Test, key
from intently.domain.items import GROUP, Change, Items, flattened, values_of
from intently.util.arrays import Bools, Ints
from intently.util.slices import pause, pausing


class Watcher(Protocol):
    def refresh(self, item_ids: Collection[str]) -> None:
        """Called once these items have changed."""


class Catalogue:
    """Each item has a row, which is its place in the arrays that filters scan."""

    def __init__(self, items: Items) -> None:
        """`items` becomes the catalogue's: change it through `apply`."""
        self.items = items
        self.available = np.zeros(0, np.bool_)
        self.columns: dict[str, Column] = {}
        self.watchers: WeakSet[Watcher] = WeakSet()
        self._item_ids: list[str] = []
        self._rows: dict[str, int] = {}
        self._variants: dict[str, set[str]] = defaultdict(set)
        self.rows_of(items.listed)
        for item_id, item in items.listed.items():
            if GROUP in item:
                self._add_variant(item_id)

    def apply(self, changes: Collection[Change]) -> None:
        for change in changes:
            self._remove_variant(change.item_id)
            self.items.apply(change)
            if change.item_id in self.items.listed:
                self._add_variant(change.item_id)
        item_ids = dict.fromkeys(change.item_id for change in changes)
        rows = self.rows_of(item_ids)
        self.available[rows] = list(map(self.items.is_available, item_ids))
        for column in self.columns.values():
            column.mark_stale(rows.tolist())
        for watcher in self.watchers:
            watcher.refresh(item_ids)

    def rows_of(self, item_ids: Collection[str]) -> Ints:
        """The rows of distinct items. One that has none yet, as only events name it, gets one."""
        if new := [item_id for item_id in item_ids if item_id not in self._rows]:
            self._rows.update(zip(new, range(len(self._rows), 2**63), strict=False))
            self._item_ids += new
            self.available = np.append(self.available, list(map(self.items.is_available, new)))
        return np.fromiter(map(self._rows.__getitem__, item_ids), np.intp, len(item_ids))

    def item(self, item_id: str) -> dict[str, Any] | None:
        """The item's fields, with its id and availability. None if it is not in the catalogue."""
        fields = self.items.get(item_id) if item_id in self._rows else None
        return None if fields is None else {"item_id": item_id, "available": True} | fields

    def value(self, item_id: str, field: str) -> Any:
        """One field of an item, or a dotted path into one. None if the item lacks it."""
        if field in {"item_id", "available"}:
            return item_id if field == "item_id" else self.items.is_available(item_id)
        item = self.items.listed.get(item_id) or self.items.deleted.get(item_id, {})
        return (flattened(item) if "." in field else item).get(field)

    def keys(self, item_id: str, field: str) -> list[str]:
        """Each of a field's values, spelt as filters compare them."""
        return [key(field, value) for value in values_of(self.value(item_id, field))]

    def has(self, field: str) -> bool:
        return self.items.field_names[field] > 0 or field in {"item_id", "available"}

    def once_had(self, field: str) -> bool:
        return field in self.items.field_names or self.has(field)

    def with_variants(self, item_ids: Iterable[str]) -> Iterable[str]:
        """The items, and all that share a `group_id` with one of them."""
        if not self._variants:
            return item_ids
        distinct = set(item_ids)
        groups = {group for item_id in pausing(distinct) for group in self.keys(item_id, GROUP)}
        return distinct.union(*(self._variants.get(group, ()) for group in groups))

    def passing(self, conditions: Filter, count: int) -> Bools:
        """[count] Which of the first rows pass a filter."""
        passing = np.ones(count, np.bool_)
        for condition in conditions:
            if isinstance(condition, Test) and not self.once_had(condition.field):
                passing &= condition.passes_without_field
            elif isinstance(condition, Test):
                passing &= self.column(condition.field).passing(condition, count)
                pause()
            else:
                passing &= np.any([self.passing(part, count) for part in condition.choices], axis=0)
        return passing

    def column(self, field: str) -> Column:
        """A column is built when a filter first needs it, and updated whenever one does."""
        column = self.columns.get(field) or self.columns.setdefault(field, Column(field))
        column.refresh(self.value, self._item_ids)
        return column

    def _add_variant(self, item_id: str) -> None:
        for group in self.keys(item_id, GROUP):
            self._variants[group].add(item_id)

    def _remove_variant(self, item_id: str) -> None:
        for group in self.keys(item_id, GROUP):
            self._variants[group].discard(item_id)
            if not self._variants[group]:
                del self._variants[group]
