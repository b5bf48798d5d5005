"""What a training run found. It is printed, and kept in the bundle's manifest."""

from typing import Self

import polars as pl
from pydantic import BaseModel

from intently.contract.log import IS_ITEM_INTEREST
from intently_training.metrics import CUTOFF, Scores


class Counts(BaseModel, frozen=True):
    events: int
    users: int
    items: int
    """Those that users showed interest in."""
    not_in_feed: int = 0
    without_events: int = 0

    @classmethod
    def of(cls, log: pl.DataFrame, feed: pl.DataFrame | None) -> Self:
        items = log.filter(IS_ITEM_INTEREST).select("item_id").unique()
        listed = items if feed is None else feed
        return cls(
            events=log.height,
            users=log["user_id"].n_unique(),
            items=items.height,
            not_in_feed=items.join(listed, on="item_id", how="anti").height,
            without_events=listed.join(items, on="item_id", how="anti").height,
        )


class Report(BaseModel, frozen=True):
    counts: Counts
    cases: int
    exclude_seen: bool
    model: Scores
    popularity: Scores
    curve: list[float]
    """The early-stopping score after each epoch."""
    device: str

    def __str__(self) -> str:
        counts = self.counts
        lines = [f"{counts.events:,} events, {counts.users:,} users, {counts.items:,} items."]
        if counts.not_in_feed:
            lines.append(
                f"Items in the log but not in the item file: {counts.not_in_feed:,}. "
                "They inform histories and are not recommended."
            )
        if counts.without_events:
            lines.append(
                f"Items in the item file with no events: {counts.without_events:,}. "
                "They are recommended by their text and attributes."
            )
        seen = "removed" if self.exclude_seen else "left in, as users often return to them"
        lines += [
            f"Held out: the last item of {self.cases:,} users, ranked against the whole catalogue "
            f"with seen items {seen}.",
            "",
            f"  {'':<12}{f'HR@{CUTOFF}':>8}{f'NDCG@{CUTOFF}':>10}{'coverage':>10}",
            *(
                f"  {name:<12}{scores.hit_rate:>8.4f}{scores.ndcg:>10.4f}{scores.coverage:>10.1%}"
                for name, scores in (("intently", self.model), ("popularity", self.popularity))
            ),
            "",
        ]
        return "\n".join(lines)
