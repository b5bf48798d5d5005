"""The statistics' clock, which follows the events' own times and not the wall clock."""

from typing import Final, NamedTuple, Self

import numpy as np
import polars as pl

from intently.domain.events import DAY
from intently.domain.log import TIME, is_item_interest
from intently.util.arrays import Floats, Ints

USUAL_HALF_LIFE: Final = 7 * DAY
"""The half-life of a log without times, and of a bundle that names none."""
_HALF_LIFE_BOUNDS: Final = DAY // 48, 28 * DAY
_HALF_LIVES_OF_AGE: Final = 8
"""The median event's item is this many half-lives old."""
_LONGEST_GAP: Final = 2.0
"""A silence counts as this many half-lives at most, so that old counts outlast it."""
_FEWEST_RETURNS, _LONGEST_VISIT = 0.01, 10
"""The share of a clickstream's events that return to an item, and its median run of one user."""


class Clock(NamedTuple):
    """A moment is a time in half-lives from the first count, with long silences cut short."""

    half_life: int = USUAL_HALF_LIFE
    """The half-life of trending, in microseconds."""
    time: int = -1
    """The newest time that several users have reached. Negative before any timed event."""
    now: float = 0
    """The moment of `time`."""

    def advanced(self, times: Ints, newest: int) -> tuple[Self, Floats]:
        """The clock at `newest`, and the moments of sorted `times`. None is after the clock's."""
        start = self.time if self.time >= 0 else times.min(initial=newest)
        newest = max(newest, int(start))
        knots = np.r_[start, times.clip(start, newest), newest]
        steps = (np.diff(knots, prepend=start) / self.half_life).clip(max=_LONGEST_GAP)
        elapsed = self.now + steps.cumsum()
        moments = np.interp(times, knots, elapsed) + (times - start).clip(max=0) / self.half_life
        return self._replace(time=newest, now=float(elapsed[-1])), moments

    def decayed(self, stored: Floats | float, rates: Floats | float) -> Floats:
        """Stored counts as they are now."""
        return np.asarray(np.exp2(stored - self.now * rates))

    def plus(self, stored: Floats | float, gains: Floats, rates: Floats) -> Floats:
        """Stored counts with `gains` added now. One that a correction takes below zero is zero."""
        counts = (self.decayed(stored, rates) + gains).clip(0)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log2(counts) + self.now * rates)


def half_life_of(log: pl.DataFrame) -> int:
    """A half-life that suits how fast a log's items come and go. It follows from the age of an item
    at its events, in the newer half of the log."""
    timed = log.filter(is_item_interest(), TIME >= 0).select("item_id", time=TIME)
    time = pl.col("time")
    age = timed.select((time - time.min().over("item_id")).filter(time >= time.median()).median())
    if age.item() is None:
        return USUAL_HALF_LIFE
    return int(np.clip(age.item() / _HALF_LIVES_OF_AGE, *_HALF_LIFE_BOUNDS))


def is_clickstream(users: pl.Series, item_ids: pl.Series) -> bool:
    """Whether events without times were logged as they came, so that later rows are newer. In such
    a log users come for short runs, and return to items. One that is sorted by user has long runs,
    or no returns, as ratings and reviews have none."""
    returns = 1 - pl.DataFrame([users, item_ids]).n_unique() / max(len(users), 1)
    runs = users.rle_id().unique_counts().to_numpy()
    return bool(len(users) and returns >= _FEWEST_RETURNS and np.median(runs) <= _LONGEST_VISIT)
