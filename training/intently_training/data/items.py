"""Numbering a log's items and event types, and what is known of each item before training."""

from collections.abc import Sequence
from functools import cached_property
from typing import Final

import numpy as np
import polars as pl

from intently.bundle.vocabulary import KINDS, Vocabulary
from intently.domain.events import DAY, VIEW
from intently.domain.items import Items, content
from intently.domain.log import NEWEST, TIME, by_type, is_item_interest
from intently.errors import InputError
from intently.util.arrays import Floats, Ints
from intently_training.data.attributes import attribute_ids, item_groups
from intently_training.data.text import Content, content_of, index_terms
from intently_training.data.usable import is_interest

_TRENDING_DAYS: Final = 7


class Catalogue:
    """Everything here is in the order of the vocabulary's rows, and is worked out when asked."""

    def __init__(self, log: pl.DataFrame, items: Items | None, searches: bool = True) -> None:
        items = items or Items()
        named = {*log.filter(is_item_interest())["item_id"].unique(), *items.listed}
        item_ids = sorted(named, key=lambda item_id: (not items.is_available(item_id), item_id))
        if not (offered := sum(map(items.is_available, item_ids))) and item_ids:
            raise InputError("No item in the catalogue is available, so none can be recommended.")
        self._items = [items.listed.get(item_id, {}) for item_id in item_ids]
        lexicon, self._terms = index_terms(self._items)
        type_counts = log.filter(is_interest()).group_by("type").len()
        commonest = type_counts.sort(["len", "type"], descending=True).head(KINDS)
        types = commonest["type"].to_list() or [VIEW]
        self.vocabulary = Vocabulary(item_ids, offered, types, lexicon, searches)

    def __len__(self) -> int:
        return len(self._items)

    @cached_property
    def content(self) -> Content | None:
        return content_of(self._terms)

    @cached_property
    def attributes(self) -> list[Ints]:
        if tables := attribute_ids(self._items):
            return tables
        raise InputError(
            "This model needs attributes that items share. Give --items a file with a column such "
            "as categories or brand, or choose another preset."
        )

    def groups(self) -> Ints:
        return item_groups(self._items)

    def texts(self) -> list[str]:
        """Each item's text and attribute values as one string, which is empty if it has none."""
        return [", ".join(value for _, value in content(item)) for item in self._items]

    def interest(self, log: pl.DataFrame, half_lives_days: Sequence[float]) -> list[Floats]:
        """For each half-life, [items] how many users each item had, the recent counting more."""
        rows = pl.col("item_id").cast(pl.Enum(self.vocabulary.item_ids)).to_physical()
        weight = by_type(lambda own: own.weight)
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
        return [np.bincount(row, own, len(self)).astype(np.float32) for own in decayed]

    def trending(self, log: pl.DataFrame) -> Floats:
        """[items] Shares of recent interest. Items with none follow in all-time order."""
        recent, ever = self.interest(log, (_TRENDING_DAYS, np.inf))
        weights = recent + 1e-3 * ever + 1e-4
        return np.asarray(weights / weights.sum(), np.float32)
