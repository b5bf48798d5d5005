"""Dividing a log by what training does with each part."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from intently.bundle.bundle import Bundle
from intently.config.training import DataConfig
from intently.domain.items import Items
from intently_training.data.bursts import Audience
from intently_training.data.counts import Counts
from intently_training.data.crawlers import crawler_ids
from intently_training.data.splits import Case
from intently_training.data.usable import is_interest, usable
from intently_training.data.withheld import withhold


@dataclass(frozen=True)
class TrainingData:
    """Ignored events, floods and crawlers are in no part."""

    log: pl.DataFrame
    """What is learnt, counted and validated on."""
    bursts: pl.DataFrame
    """What the retriever learns as well, in case it is people. It is in no trend and no case."""
    withheld: pl.DataFrame
    """What only the gate reads."""
    gate_cases: list[Case]
    counts: Counts

    @classmethod
    def of(
        cls, whole_log: pl.DataFrame, items: Items | None, config: DataConfig, live: Bundle | None
    ) -> Self:
        log, nobody = usable(whole_log), whole_log["user_id"].clear()
        crawlers = crawler_ids(log) if config.drop_crawlers else nobody
        _, log = _parted(log, crawlers)
        audience = Audience.of(log) if config.limit_bursts else Audience(None, nobody)
        bursts, log = _parted(log, audience.burst_ids)
        given, gate_cases = withhold(log, live, audience.returning_ids)
        withheld = log.join(given, on="arrival", how="anti", maintain_order="left")
        counts = Counts.of(
            whole_log, items, crawler_ids=len(crawlers), burst_ids=len(audience.burst_ids)
        )
        return cls(given, bursts, withheld.filter(is_interest()), gate_cases, counts)


def _parted(log: pl.DataFrame, user_ids: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """These users' events, and the others'. The log is not copied if there are no such users."""
    is_theirs = pl.col("user_id").is_in(user_ids.implode())
    return log.filter(is_theirs), log.remove(is_theirs) if len(user_ids) else log
