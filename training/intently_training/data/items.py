"""The items that a model is trained on: their rows, content features and popularity."""

from collections.abc import Sequence
from functools import cached_property
from typing import Final

import numpy as np
import polars as pl

from intently.bundle.steps import MOST_EVENT_TYPES
from intently.bundle.vocabulary import Vocabulary
from intently.domain.events import DAY, VIEW
from intently.domain.items import Items, content
from intently.domain.log import NEWEST, TIME, by_type, is_item_interest
from intently.errors import InputError
from intently.util.arrays import Floats, Ints
from intently_training.data.attributes import attribute_ids, item_groups
from intently_training.data.text import Content, content_of, index_terms
from intently_training.data.usable import is_interest

_TRENDING_HALF_LIFE_DAYS: Final = 7
"""The half-life of the trending list's counts. Chosen by judgement."""


class TrainingItems:
    """The items of the log and the item file. Arrays are in the order of the vocabulary's rows, in
    which available items come first."""

    def __init__(self, log: pl.DataFrame, items: Items | None, searches: bool = True) -> None:
        items = items or Items()
        all_ids = {*log.filter(is_item_interest())["item_id"].unique(), *items.listed}
        item_ids = sorted(all_ids, key=lambda item_id: (not items.is_available(item_id), item_id))
        if not (offered := sum(map(items.is_available, item_ids))) and item_ids:
            raise InputError("No item in the catalogue is available, so none can be recommended.")
        self._items = [items.listed.get(item_id, {}) for item_id in item_ids]
        inverted_index, self._terms = index_terms(self._items)
        type_counts = log.filter(is_interest()).group_by("type").len()
        commonest = type_counts.sort(["len", "type"], descending=True).head(MOST_EVENT_TYPES)
        types = commonest["type"].to_list() or [VIEW]
        self.vocabulary = Vocabulary(item_ids, offered, types, inverted_index, searches)

    def __len__(self) -> int:
        return len(self._items)

    @cached_property
    def content(self) -> Content | None:
        """The items' TF-IDF and LSA vectors, or None if no two items share a term."""
        return content_of(self._terms)

    @cached_property
    def attributes(self) -> list[Ints]:
        """One table [items, values] of value ids for each categorical field; 0 is padding."""
        if tables := attribute_ids(self._items):
            return tables
        raise InputError(
            "This model needs attributes that items share. Give --items a file with a column such "
            "as categories or brand, or choose another preset."
        )

    def groups(self) -> Ints:
        """[items, G] Group ids by title prefix and by attribute; 0 if an item is alone."""
        return item_groups(self._items)

    def texts(self) -> list[str]:
        """Each item's text and attribute values as one string, which is empty if it has none."""
        return [", ".join(value for _, value in content(item)) for item in self._items]

    def decayed_counts(self, log: pl.DataFrame, half_lives_days: Sequence[float]) -> list[Floats]:
        """For each half-life, [items] time-decayed counts of distinct users, weighted by event
        type."""
        rows = pl.col("item_id").cast(pl.Enum(self.vocabulary.item_ids)).to_physical()
        weight = by_type(lambda event_type: event_type.weight)
        row, time, weights = (
            log.lazy()
            .filter(is_item_interest())
            .group_by(row=rows, user=pl.col("user_id").hash())
            .agg(time=TIME.max(), weight=weight.max())
            .select("row", "time", "weight")
            .collect()
        )
        age = (np.quantile(time, NEWEST) - time.to_numpy()).clip(0) / DAY
        decayed = (weights.to_numpy() * 0.5 ** (age / days) for days in half_lives_days)
        return [
            np.bincount(row, row_weights, len(self)).astype(np.float32) for row_weights in decayed
        ]

    def trending(self, log: pl.DataFrame) -> Floats:
        """[items] Each item's share of recent popularity. Two small terms keep every share
        positive, and put items with no recent events in all-time order."""
        recent, ever = self.decayed_counts(log, (_TRENDING_HALF_LIFE_DAYS, np.inf))
        weights = recent + 1e-3 * ever + 1e-4
        return np.asarray(weights / weights.sum(), np.float32)
