"""Dividing a log into the training set, bursts of traffic, and the gate's test set."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from intently.bundle.bundle import Bundle
from intently.config.training import DataConfig
from intently.domain.items import Items
from intently_training.data.bursts import Audience
from intently_training.data.cases import Case
from intently_training.data.counts import Counts
from intently_training.data.crawlers import crawler_ids
from intently_training.data.orders import as_steps, lacks_next_orders
from intently_training.data.spikes import Spikes
from intently_training.data.usable import is_interest, usable
from intently_training.data.withheld import withhold


@dataclass(frozen=True)
class TrainingData:
    """The parts of a log. Ignored events, crawlers and a user's events over the cap are in none."""

    log: pl.DataFrame
    """The events that are trained, counted and validated on."""
    bursts: pl.DataFrame
    """Events from bursts of one-day ids, and from spike days. The retriever trains on them, in case
    they are people, but they are never a ranker's example or a test case."""
    spike_sample: pl.DataFrame
    """The only part of `bursts` that counts towards trends: a usual day's worth of each spike."""
    withheld: pl.DataFrame
    """The events that no part of the model trains on, so that the gate can test on them."""
    gate_cases: list[Case]
    counts: Counts

    @property
    def counted(self) -> pl.DataFrame:
        """The events that the statistics count."""
        return pl.concat([self.log, self.spike_sample, self.withheld])

    @classmethod
    def of(
        cls, whole_log: pl.DataFrame, items: Items | None, config: DataConfig, live: Bundle | None
    ) -> Self:
        log, nobody = usable(whole_log), whole_log["user_id"].clear()
        if only_first_orders := lacks_next_orders(log):
            log = as_steps(log)
        crawlers = crawler_ids(log) if config.drop_crawlers else nobody
        _, log = _partition(log, crawlers)
        audience = Audience.of(log) if config.limit_bursts else Audience(None, nobody)
        bursts, log = _partition(log, audience.burst_ids)
        spikes = Spikes.of(log) if config.limit_bursts else Spikes.none(log)
        if spikes.days:
            log = log.join(spikes.events, on="arrival", how="anti", maintain_order="left")
            bursts = pl.concat([bursts, spikes.events])
        training_set, gate_cases = withhold(log, live, audience.returning_ids)
        withheld = log.join(training_set, on="arrival", how="anti", maintain_order="left")
        counts = Counts.of(
            whole_log,
            items,
            crawler_ids=len(crawlers),
            burst_ids=len(audience.burst_ids),
            spike_days=spikes.days,
            single_orders=log["user_id"].n_unique() * only_first_orders,
        )
        return cls(
            training_set, bursts, spikes.sample, withheld.filter(is_interest()), gate_cases, counts
        )


def _partition(log: pl.DataFrame, user_ids: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Split the log into these users' events and the rest. With no such users, it is not copied."""
    is_theirs = pl.col("user_id").is_in(user_ids.implode())
    return log.filter(is_theirs), log.remove(is_theirs) if len(user_ids) else log
