"""What a training run found. It is printed, and kept in the bundle's manifest."""

from typing import Self

import polars as pl
from pydantic import BaseModel

from intently.contract.items import Items
from intently.contract.log import is_item_interest
from intently_training.metrics import Scores
from intently_training.tables import protocol, score_table


class Counts(BaseModel, frozen=True):
    events: int
    users: int
    items: int
    """Those that users showed interest in."""
    not_in_feed: int = 0
    without_events: int = 0

    @classmethod
    def of(cls, log: pl.DataFrame, items: Items | None) -> Self:
        named, items = set(log.filter(is_item_interest())["item_id"].unique()), items or Items()
        return cls(
            events=log.height,
            users=log["user_id"].n_unique(),
            items=len(named),
            not_in_feed=len(named - items.listed.keys()) if items.has_feed else 0,
            without_events=len(items.listed.keys() - named),
        )


class Report(BaseModel, frozen=True):
    counts: Counts
    cases: int
    exclude_seen: bool
    scores: dict[str, Scores]
    served: str
    """Which of the scores is the published model's."""
    searches_unread: bool
    intent_overlap: float | None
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
        if self.searches_unread:
            lines.append("No search matches any item's words. Give --items a file with titles.")
        if counts.without_events:
            lines.append(
                f"Items in the item file with no events: {counts.without_events:,}. "
                "They are recommended by their text and attributes."
            )
        lines += [f"Held out: {self.cases:,} of the newest events, {protocol(self.exclude_seen)}."]
        lines += ["", score_table(self.scores), ""]
        ours, theirs = (self.scores[name].hit_rate for name in (self.served, "popularity"))
        lines.append(
            f"The next item was in the model's top ten {ours:.1%} of the time, and in the ten "
            f"most popular {theirs:.1%}."
        )
        if self.served == "retriever" and "with ranker" in self.scores:
            lines.append("The ranker gained nothing, so the retriever serves alone.")
        if self.intent_overlap is not None:
            lines.append(f"Two intents of a user share {self.intent_overlap:.0%} of their top ten.")
        return "\n".join(lines)
