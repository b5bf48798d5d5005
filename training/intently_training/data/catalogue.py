"""Numbering a log's items and event types, and what is known of each item before training."""

import random
from functools import cached_property
from typing import Final

import numpy as np
import polars as pl

from intently.contract.arrays import Floats, Ints
from intently.contract.errors import InputError
from intently.contract.events import DAY, VIEW
from intently.contract.history import KINDS, Vocabulary
from intently.contract.items import content
from intently.contract.log import IS_ITEM_INTEREST, TIME
from intently_training.data.attributes import attribute_ids, item_groups
from intently_training.data.text import Content, content_of, lexicon_of
from intently_training.data.text_encoder import encode_texts

_TRENDING_DAYS: Final = 7


class Catalogue:
    """Everything here is in the order of the vocabulary's rows, and is worked out when asked."""

    def __init__(self, log: pl.DataFrame, feed: pl.DataFrame | None, searches: bool = True) -> None:
        """With an item file, only its available items are offered; without, all in the log."""
        items = log.filter(IS_ITEM_INTEREST).select("item_id").unique()
        if feed is None:
            items = items.with_columns(available=True)
        else:
            items = feed.join(items, on="item_id", how="full", coalesce=True)
        self._items = items = items.sort(~pl.col("available").fill_null(False), "item_id")
        if not items["available"].any():
            raise InputError("No item in the item file is available, so none can be recommended.")
        common = log.group_by("type").len().sort(["len", "type"], descending=True)["type"]
        self.vocabulary = Vocabulary(
            items["item_id"].to_list(),
            int(items["available"].sum()),
            common.head(KINDS).to_list() or [VIEW],
            lexicon_of(items if searches else items.select("item_id")),
        )

    def __len__(self) -> int:
        return self._items.height

    @cached_property
    def content(self) -> Content | None:
        return content_of(self._items)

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

    def encoded(self, encoder: str, dropping_words: float = 0) -> Floats:
        """[items, T] Each item's text through a pretrained encoder; zero if it has none."""
        rng, texts = random.Random(0), []
        for item in self._items.iter_rows(named=True):
            words = ", ".join(value for _, value in content(item)).split()
            texts.append(" ".join([w for w in words if rng.random() >= dropping_words] or words))
        if not any(character.isalpha() for text in texts for character in text):
            raise InputError(
                "This model needs item text. Give --items a file with a title column, "
                "or choose another preset."
            )
        vectors = encode_texts(texts, encoder)
        vectors[[not text for text in texts]] = 0
        return vectors

    def interest(self, log: pl.DataFrame, half_life_days: float) -> Floats:
        """[items] How many users each item had, the recent counting more."""
        latest = log.filter(IS_ITEM_INTEREST).group_by("item_id", "user_id").agg(time=TIME.max())
        # "Now" is a high quantile, not the maximum, so one wrong clock cannot age all the rest.
        age = (pl.col("time").quantile(0.995) - pl.col("time")).clip(0) / DAY
        weights = latest.select("item_id", weight=0.5 ** (age / half_life_days))
        totals = weights.group_by("item_id").agg(pl.col("weight").sum())
        own = self._items.select("item_id").join(totals, "item_id", "left", maintain_order="left")
        return own["weight"].fill_null(0).cast(pl.Float32).to_numpy()

    def trending(self, log: pl.DataFrame) -> Floats:
        """[offered] Shares of recent interest. Items with none follow in all-time order."""
        weights = self.interest(log, _TRENDING_DAYS) + 1e-3 * self.interest(log, np.inf) + 1e-4
        offered = weights[: self.vocabulary.offered]
        return np.asarray(offered / offered.sum(), np.float32)
