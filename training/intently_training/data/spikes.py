"""Spike detection: days with far more events than the days around them, such as a campaign's.

The ranker trains on the newest events and the gate tests on them, so one such day could fill both.
"""

from typing import Final, NamedTuple, Self

import numpy as np
import polars as pl

from intently_training.data.usable import DAY_NUMBER, is_interest

_SPIKE_FACTOR: Final = 2
"""A spike has over this many times the baseline's events. Five of seven timed public logs then have
none. On the demo, days just under it cost 3% of HR@10."""
_WINDOW_DAYS: Final = 56
_BASELINE_RANK: Final = 8
"""A day's baseline is the eighth busiest day within eight weeks of it, so that neither a weekly
peak nor a rise that outlasts a week is a spike. In a short log it is the median day. Days without
events are skipped."""
_FEWEST_DAYS: Final = 7
"""A shorter log has no usual day. Chosen by judgement."""
_LEAST_BASELINE: Final = 50
"""Smaller counts double by chance. Chosen by judgement."""
_MOST_IN_SPIKES: Final = 0.75
"""Days with over this share of the log are its real traffic, and the rest a trial or wrong clocks.
Chosen by judgement."""


class Spikes(NamedTuple):
    """The events of a log's spike days."""

    events: pl.DataFrame
    sample: pl.DataFrame
    """The events of a random part of the users: about the baseline's number for each day."""
    days: int

    @classmethod
    def of(cls, log: pl.DataFrame) -> Self:
        days = log.select(day=DAY_NUMBER.filter(is_interest()).drop_nulls())["day"].value_counts()
        days = days.sort("day")
        counts = days["count"].to_numpy()
        if len(counts) < _FEWEST_DAYS:
            return cls.none(log)
        windows = (
            counts[max(day - _WINDOW_DAYS, 0) : day + _WINDOW_DAYS + 1]
            for day in range(len(counts))
        )
        rank = min(_BASELINE_RANK, (len(counts) + 1) // 2)
        baselines = np.array([np.sort(window)[-rank] for window in windows])
        baselines = baselines.clip(_LEAST_BASELINE)
        is_spike = counts > _SPIKE_FACTOR * baselines
        if not 0 < counts[is_spike].sum() <= _MOST_IN_SPIKES * counts.sum():
            return cls.none(log)
        spike_days = days["day"].filter(is_spike)
        events = log.filter(is_interest(), DAY_NUMBER.is_in(spike_days.implode()))
        share = DAY_NUMBER.replace_strict(
            spike_days, pl.Series(baselines / counts).filter(is_spike)
        )
        sample = events.filter(pl.col("user_id").hash() / 2**64 < share)
        return cls(events, sample, len(spike_days))

    @classmethod
    def none(cls, log: pl.DataFrame) -> Self:
        return cls(log.clear(), log.clear(), 0)
