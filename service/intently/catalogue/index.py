"""The catalogue in one model's rows, with what that model needs of each new or reworded item."""

import time
from collections.abc import Collection, Iterable
from typing import Final

import numpy as np

from intently.bundle.bundle import Bundle
from intently.catalogue.catalogue import Catalogue
from intently.catalogue.eligible import EligibleSet
from intently.catalogue.vectors import ItemVectors
from intently.domain.filters import Filter, dated, filter_size
from intently.domain.items import Change, Item, Items
from intently.search.text import item_terms, wording_mark
from intently.util.arrays import Bools, Floats, Ints
from intently.util.caching import SizedCache

_CACHE_BYTES: Final = 2**26
"""Room for the eligible sets of 3,000 narrow filters on 12,000 items."""
_CACHE_BYTES_PER_ITEM: Final = 128
"""More room on a large catalogue: enough for 100 narrow filters, or 25 that pass every item."""

_CacheKey = tuple[Filter, bool, Filter | None]


class CatalogueIndex:
    """It follows the catalogue's changes. A new item gets the next row of the vocabulary."""

    def __init__(self, bundle: Bundle, catalogue: Catalogue | None) -> None:
        """Without a catalogue, what was available at training is, and no item has fields."""
        self.vocabulary = vocabulary = bundle.vocabulary.copy()
        self.vectors = ItemVectors(bundle)
        unavailable = (Change(name, "retire") for name in vocabulary.item_ids[vocabulary.offered :])
        self.catalogue = catalogue or Catalogue(Items(unavailable))
        self._trained = len(vocabulary.item_ids)
        self._catalogue_rows = self.catalogue.rows_of(vocabulary.item_ids)
        self._undescribed: set[int] = set()
        """The rows of new items whose text resembles no trained item's."""
        self._marks = vocabulary.text_index.postings.marks.astype(np.int64)
        self._eligible = SizedCache(_CACHE_BYTES + _CACHE_BYTES_PER_ITEM * self._trained, _size)
        self.catalogue.watchers.add(self)
        if catalogue:
            self.refresh(dict.fromkeys([*vocabulary.item_ids, *catalogue.items.listed]))

    def refresh(self, item_ids: Collection[str]) -> None:
        """Take in items that are new or have changed."""
        vocabulary, listed = self.vocabulary, self.catalogue.items.listed
        if new := [item_id for item_id in item_ids if item_id not in vocabulary.rows]:
            for item_id in new:
                vocabulary.rows[item_id] = len(vocabulary.item_ids)
                vocabulary.item_ids.append(item_id)
            self._catalogue_rows = np.append(self._catalogue_rows, self.catalogue.rows_of(new))
            self._marks = np.pad(self._marks, (0, len(new)), constant_values=-1)
        for item_id in item_ids:
            self._index_text(vocabulary.rows[item_id], listed.get(item_id, {}))
        self._eligible.clear()

    def borrow(self, rows: Ints, lenders: Ints, shares: Floats) -> None:
        """Give new items that have had events the mean vectors of `lenders` [N, n], unless their
        text has given them some."""
        needy = np.array([row in self._undescribed for row in rows.tolist()])
        self.vectors.blend(rows[needy], lenders[needy], shares[needy])
        self.vocabulary.uninformative.difference_update(rows.tolist())

    def rows_with_variants(self, item_ids: Iterable[str]) -> set[int]:
        """The rows of the items and their variants, as far as the model has them."""
        rows = self.vocabulary.rows
        known = filter(rows.__contains__, self.catalogue.with_variants(item_ids))
        return set(map(rows.__getitem__, known))

    def is_available(self, rows: Ints) -> Bools:
        return self.catalogue.available[self._catalogue_rows[rows]]

    def passing(self, conditions: Filter) -> Bools:
        """Which of the rows that exist now pass a filter."""
        catalogue_rows, count = self._catalogue_rows, len(self.catalogue.available)
        return self.catalogue.passing(conditions, count).take(catalogue_rows)

    def eligible(
        self, conditions: Filter, only_available: bool, unless: Filter | None = None
    ) -> EligibleSet:
        """The rows that exist now and pass `conditions`, but not `unless`."""
        if conditions or unless:
            now = int(time.time())  # In whole seconds, so that lists can share the result.
            conditions, unless = dated(conditions, now), unless and dated(unless, now)
        return self._eligible.get((conditions, only_available, unless), self._select)

    def _select(self, wanted: _CacheKey) -> EligibleSet:
        conditions, only_available, unless = wanted
        mask = self.passing(conditions)
        if only_available:
            mask &= self.catalogue.available.take(self._catalogue_rows[: len(mask)])
        if unless is not None:
            mask &= ~self.passing(unless)[: len(mask)]
        return EligibleSet(mask, self.vocabulary.offered)

    def _index_text(self, row: int, item: Item) -> None:
        """Make a reworded item searchable, and give a new one the vectors of its nearest items."""
        mark, text_index = wording_mark(item), self.vocabulary.text_index
        is_reworded, is_new = mark != self._marks[row], row >= self._trained
        if not is_reworded and not is_new:
            return
        weights = text_index.weights(item_terms(item))
        if is_reworded:
            self._marks[row] = mark
            text_index.replace(row, weights)
        if not is_new:
            return
        if len((nearest := text_index.nearest(weights)).rows) or row not in self._undescribed:
            self.vectors.add(row, nearest)
            for rows in self._undescribed, self.vocabulary.uninformative:
                (rows.discard if len(nearest.rows) else rows.add)(row)


def _size(wanted: _CacheKey, eligible: EligibleSet) -> int:
    conditions, _, unless = wanted
    return filter_size(conditions + (unless or ())) + eligible.size
