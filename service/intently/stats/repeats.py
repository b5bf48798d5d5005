"""Counting distinct users: a repeat only makes up for what has decayed since the user's last."""

from typing import NamedTuple, Self

import numpy as np

from intently.stats.recent import Events, hashed
from intently.util.arrays import Floats


class Repeats(NamedTuple):
    """What each event's user had had of its item before."""

    weight: Floats
    """The highest weight of those events, or 0 if there were none."""
    since: Floats
    """How long before this event the newest of them was."""

    @classmethod
    def of(cls, events: Events) -> Self:
        keys = hashed(events.user, events.row)
        order = keys.argsort(kind="stable")
        is_repeat = keys[order[1:]] == keys[order[:-1]]
        repeats, groups = order[1:][is_repeat], np.cumsum(np.append(False, ~is_repeat))

        def earlier_maximum(values: Floats) -> Floats:
            lift = groups * (1 + 2 * float(np.abs(values).max()))  # Each group is above the last.
            return np.asarray((np.maximum.accumulate(values[order] + lift) - lift)[:-1][is_repeat])

        weight, since = np.zeros((2, len(keys)))
        weight[repeats] = earlier_maximum(events.weight)
        since[repeats] = (events.moment[repeats] - earlier_maximum(events.moment)).clip(0)
        return cls(weight, since)

    def novelty(self, weight: Floats, rate: float) -> Floats:
        """What each event, of this `weight`, adds to a count that halves at this rate."""
        return np.asarray(weight - self.weight * np.exp2(-rate * self.since)).clip(0)
