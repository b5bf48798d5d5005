"""Numbering a log's items and event types, and what is known of each item before training."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from intently.contract.arrays import Floats
from intently.contract.errors import InputError
from intently.contract.events import DAY, VIEW
from intently.contract.history import Vocabulary
from intently.contract.log import IS_ITEM_INTEREST, TIME
from intently_training.data.text import lexicon_of, text_vectors

_HALF_LIFE = 7 * DAY
_MOST_TYPES = 16


@dataclass(frozen=True)
class Catalogue:
    vocabulary: Vocabulary
    text: Floats | None
    """[items, T] Each item's text and attributes as a unit vector, or zero if it has none."""

    @classmethod
    def of(cls, log: pl.DataFrame, feed: pl.DataFrame | None) -> "Catalogue":
        """With an item file, only its available items are offered; without, all in the log."""
        items = log.filter(IS_ITEM_INTEREST).select("item_id").unique()
        if feed is None:
            items = items.with_columns(available=True)
        else:
            items = feed.join(items, on="item_id", how="full", coalesce=True)
        items = items.sort(~pl.col("available").fill_null(False), "item_id")
        if not items["available"].any():
            raise InputError("No item in the item file is available, so none can be recommended.")
        common = log.group_by("type").len().sort(["len", "type"], descending=True)["type"]
        vocabulary = Vocabulary(
            items["item_id"].to_list(),
            int(items["available"].sum()),
            common.head(_MOST_TYPES).to_list() or [VIEW],
            lexicon_of(items),
        )
        return cls(vocabulary, text_vectors(items))


def trending(log: pl.DataFrame, vocabulary: Vocabulary) -> Floats:
    """Each offered item's share of interest. A user counts once an item, and half a week later."""
    latest = log.filter(IS_ITEM_INTEREST).group_by("item_id", "user_id").agg(time=TIME.max())
    # "Now" is a high quantile, not the maximum, so that one wrong clock cannot age all the rest.
    age = (pl.col("time").quantile(0.99) - pl.col("time")).clip(0)
    # The floor keeps items that nobody has touched lately in their order of all-time popularity.
    weights = latest.select("item_id", weight=0.5 ** (age / _HALF_LIFE) + 1e-3)
    totals = weights.group_by("item_id").agg(pl.col("weight").sum())
    offered = pl.DataFrame({"item_id": vocabulary.item_ids[: vocabulary.offered]})
    interest = offered.join(totals, on="item_id", how="left", maintain_order="left")["weight"]
    shares = interest.fill_null(1e-4).to_numpy()
    return np.asarray(shares / shares.sum(), np.float32)
