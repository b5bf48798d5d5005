"""What a training run found. It is printed, and kept in the bundle's manifest."""

from pydantic import BaseModel

from intently.schemas.jobs import Accuracy
from intently_training.data.counts import Counts
from intently_training.evaluation.metrics import Repeats
from intently_training.evaluation.tables import protocol, repeats_table, score_table


class Report(BaseModel, frozen=True):
    """A training run's data counts and validation scores."""

    counts: Counts
    cases: int
    exclude_seen: bool = True
    scores: dict[str, Accuracy]
    """The scores of each model's default lists, on the cases that are not repeats."""
    repeats: Repeats | None = None
    served: str
    """The key in `scores` of the model that was published."""
    has_orders: bool = False
    searches_unread: bool = False
    """Whether the log has searches, but none matches any item's words."""
    intent_overlap: float | None
    curve: list[float] = []
    """The early-stopping score after each epoch."""
    device: str
    went_on_from: str = ""
    """The version of the model that this one went on from, unless it was trained afresh."""
    last_fit_undone: str = ""
    """If the final fit on all events made the model worse, by how much."""

    def __str__(self) -> str:
        counts = self.counts
        lines = [f"{counts.events:,} events, {counts.users:,} users, {counts.items:,} items."]
        if self.went_on_from:
            lines.append(
                f"This went on from model {self.went_on_from}. To start afresh, add --fresh."
            )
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
        if counts.crawler_ids:
            lines.append(
                f"Left out as a crawler: {counts.crawler_ids:,} ids that keep to a few items which "
                "others seldom want, or poll the same items all day. If they are people, use "
                "--set data.drop_crawlers=false."
            )
        if counts.burst_ids:
            lines.append(
                f"Ids beyond their day's usual number of one-day ids: {counts.burst_ids:,}. "
                "They are learnt from, but count towards no trend or score."
            )
        if counts.spike_days:
            lines.append(
                f"Days with far more events than usual: {counts.spike_days:,}. They are learnt "
                "from, but count towards no score, and towards trends only as a usual day."
            )
        if counts.single_orders:
            lines.append(
                "Too few users come back to learn a next order from, so the model learns and is "
                "scored on the rest of the same order."
            )
        actions = "orders and events" if self.has_orders else "events"
        lines += [
            f"Held out: {self.cases:,} of the newest {actions}, {protocol(self.exclude_seen)}."
        ]
        if self.has_orders:
            lines.append("An order is predicted whole, and its HR is the share that was listed.")
        lines += ["", score_table(self.scores), ""]
        model_hr, popular_hr = (self.scores[name].hit_rate for name in (self.served, "popularity"))
        lines.append(
            f"The next {'new ' if self.repeats else ''}item was in the model's top ten "
            f"{model_hr:.1%} of the time, and in the ten most popular {popular_hr:.1%}."
        )
        if self.repeats:
            lines += ["", repeats_table({self.served: self.repeats}), ""]
        if self.last_fit_undone:
            lines.append(
                f"The last fit was undone, as it made the model worse: {self.last_fit_undone}. "
                "Lower last_fit.rate_share with --set."
            )
        if self.served == "retriever" and "with ranker" in self.scores:
            lines.append("The ranker gained nothing, so the retriever serves alone.")
        if self.intent_overlap is not None:
            lines.append(f"Two intents of a user share {self.intent_overlap:.0%} of their top ten.")
        return "\n".join(lines)
