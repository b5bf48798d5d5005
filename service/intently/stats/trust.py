"""How far each event is trusted to come from a person. Posted events pass no gate, so this is all
that keeps a bot out of the statistics.

The limits are round values, chosen by judgement.
"""

from typing import Final

import numpy as np

from intently.domain.events import DAY, SECOND
from intently.stats.recent import Events, grouped, hashed, sieved
from intently.util.arrays import Bools, Floats, Ints

_MOST_ACTIONS: Final = {10 * SECOND: 8, 60 * SECOND: 24}
"""How many actions a person takes at most in each span. Events of one time are one action: an
order, or a day of a log that has only dates."""
_POSTED_TOGETHER: Final = 5
"""So many events of one millisecond are one action. The lines of an order that is posted without
times get the server's, a microsecond apart."""
_MOST_IN_AN_HOUR: Final = 300
"""How many events a person has at most in an hour, whatever their times."""
_PATH_ITEMS: Final = 6
_MOST_COPIES: Final = 3
"""So many people may walk the same path of `_PATH_ITEMS` items in one day."""


def paths_of(events: Events, is_first: Bools) -> Ints:
    """The hash of the path that each event ends, or 0. A path has only the items that were new to
    its user. `events` has each user's events together, and in order."""
    steps, paths = np.flatnonzero(is_first & (events.time >= 0)), np.zeros_like(events.path)
    if len(steps) >= _PATH_ITEMS:
        windows = np.lib.stride_tricks.sliding_window_view(steps, _PATH_ITEMS)
        windows = windows[events.user[windows[:, 0]] == events.user[windows[:, -1]]]
        ends = windows[:, -1]
        paths[ends] = hashed(events.time[ends] // DAY, *events.row[windows.T]) | 1
    return paths


def trust_of(events: Events, all_paths: Ints) -> Floats:
    """Each event's trust, from 0 to 1. `all_paths` are those of all users, these included."""
    trust = _haste(events) ** -4 * _copying(events, all_paths) ** -2
    return np.where(events.time >= 0, trust, 1).astype(np.float32)


def _haste(events: Events) -> Floats:
    """How many times faster than a person each event's user was, and at least 1."""

    def within(span: int, weights: Floats | None = None) -> Floats:
        """The number of the user's events in each event's span, or their weight."""
        spans = grouped(events.user, events.time // span)
        return np.asarray(np.bincount(spans, weights)[spans], float)

    share_of_action = 1 / np.maximum(within(1), within(SECOND // 1000).clip(max=_POSTED_TOGETHER))
    paces = [within(span, share_of_action) / most for span, most in _MOST_ACTIONS.items()]
    return np.asarray(np.max([*paces, within(3600 * SECOND) / _MOST_IN_AN_HOUR], axis=0).clip(1))


def _copying(events: Events, all_paths: Ints) -> Floats:
    """How many times too often a path of each event's user and day was walked, and at least 1."""
    ends = np.flatnonzero(events.path)
    paths, copies = np.unique(all_paths[sieved(all_paths, events.path[ends])], return_counts=True)
    days = grouped(events.user, events.time // DAY)
    most_copies = np.full(len(days), _MOST_COPIES)
    np.maximum.at(most_copies, days[ends], copies[paths.searchsorted(events.path[ends])])
    return np.asarray(most_copies[days] / _MOST_COPIES)
