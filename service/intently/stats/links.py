"""Counting which items occur together, and keeping each item's strongest neighbours.

The window, decay and blend are round values, chosen by judgement.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from intently.stats.recent import Events
from intently.stats.statistics import AFFINITY, EVER, LINK_RATES, NEAR_LATELY, Statistics
from intently.util.arrays import Floats, Ints

_WINDOW: Final = 8
"""Two items occur together if they are at most this many steps apart."""
_OFFSETS: Final = np.r_[-_WINDOW:0, 1 : _WINDOW + 1]
_FOLLOWS: Final = np.float32(0.6) ** (np.abs(_OFFSETS) - 1) * (_OFFSETS > 0)
_PRECEDES, _NEAR = _FOLLOWS[::-1], np.ones_like(_FOLLOWS)
_WEIGHTS: Final = np.array(
    [_FOLLOWS, _FOLLOWS, _PRECEDES, _NEAR, _NEAR, _FOLLOWS + 0.5 * _PRECEDES + 0.2], np.float32
)
"""[link counts, offsets] What one occurrence adds."""
_POPULARITY_POWER: Final = -0.25
"""Affinity is scaled by this power of the neighbour's count, as popular items occur with all."""
_ON_TRIAL: Final = 1 / 8
"""This share of an item's links, the weakest, gives way to any more recent one. So a new pair can
build up its count, however strong the old ones are."""
_STEPS_AT_ONCE: Final = 20_000
"""Bounds the pairs in memory."""


class _Pairs(NamedTuple):
    """Distinct pairs of items, sorted by row."""

    rows: Ints
    neighbours: Ints
    gains: Floats
    """[pairs, link counts]"""


def add_links(statistics: Statistics, events: Events, trust: Floats, novelty: Floats) -> Ints:
    """Count the pairs of events whose `trust` is not the counted one, and return the cells that
    changed. `events` has each user's events together, and in order."""
    cells = [_merge(statistics, pairs) for pairs in _pairs(statistics, events, trust, novelty)]
    return np.concatenate([np.empty(0, np.intp), *cells])


def _pairs(
    statistics: Statistics, events: Events, trust: Floats, novelty: Floats
) -> Iterator[_Pairs]:
    """What the pairs gain, for one range of rows at a time."""
    is_step = (np.diff(events.user, prepend=0) != 0) | (np.diff(events.row, prepend=0) != 0)
    ages: NDArray[Any] = (events.moment - statistics.clock.now).astype(np.float32)
    columns: list[NDArray[Any]] = [events.user, events.row, ages, events.counted, trust, novelty]
    users, rows, ages, counted, trust, novelty = (
        np.pad(column[is_step], _WINDOW + 1) for column in columns
    )
    is_near_change = np.convolve(trust != counted, np.ones(2 * _WINDOW + 1), "same") > 0
    positions = np.flatnonzero(is_near_change & (rows > 0))
    positions = positions[rows[positions].argsort(kind="stable")]
    cuts = np.unique(np.searchsorted(rows[positions], rows[positions[::_STEPS_AT_ONCE]]))
    for first, last in pairwise([*cuts, len(positions)]):
        these = positions[first:last, None]
        others = these + _OFFSETS
        is_pair = (
            (users[others] == users[these]) & (rows[others] != rows[these]) & (rows[others] > 0)
        )
        step_number, offsets = is_pair.nonzero()
        one, other = these[step_number, 0], others[is_pair]
        gain = np.minimum(trust[one], trust[other]) - np.minimum(counted[one], counted[other])
        gain *= np.maximum(novelty[one], novelty[other])  # A user who repeats a pair adds little.
        one, other, offsets, gain = (part[gain != 0] for part in (one, other, offsets, gain))
        age = np.maximum(ages[one], ages[other])
        codes, pair = np.unique(
            (rows[one].astype(np.int64) << 32) + rows[other], return_inverse=True
        )
        gains = np.column_stack([
            np.bincount(pair, gain * weights[offsets] * np.exp2(age * rate), len(codes))
            for weights, rate in zip(_WEIGHTS, LINK_RATES, strict=True)
        ]).astype(np.float32)  # fmt: skip
        pairs = _Pairs(codes >> 32, codes.astype(np.int32), gains)
        gains[:, AFFINITY] *= (1 + statistics.counts(pairs.neighbours, EVER)) ** _POPULARITY_POWER
        yield pairs


def _merge(statistics: Statistics, pairs: _Pairs) -> Ints:
    """Add the gains to the links that exist, and let the other pairs compete for cells."""
    links, width = statistics.links.reshape(-1, len(LINK_RATES)), statistics.width
    rows, neighbours, gains = pairs
    is_known = np.zeros(len(rows), np.bool_)
    searched = np.flatnonzero(statistics.neighbours[rows, 0])  # A row fills from its first cell.
    found, places = (statistics.neighbours[rows[searched]] == neighbours[searched, None]).nonzero()
    is_known[known := searched[found]] = True
    cells = rows[known] * width + places
    links[cells] = statistics.plus(links[cells], gains[known], LINK_RATES)

    new = np.flatnonzero(~is_known & (gains[:, AFFINITY] > 0))
    weakness = -gains[new, AFFINITY].view(np.int32)  # Positive floats sort as their bits do.
    new = new[((rows[new] << 32) + weakness).argsort(kind="stable")]
    rank = np.arange(len(new)) - np.searchsorted(rows[new], rows[new])
    new, rank = new[rank < width], rank[rank < width]
    rivals = _eviction_order(statistics, rows[new][rank == 0])[np.cumsum(rank == 0) - 1, rank]
    rivals += rows[new] * width
    entering = statistics.plus(-np.inf, gains[new], LINK_RATES)
    is_stronger = entering > links[rivals]
    wins = is_stronger[:, AFFINITY] | (is_stronger[:, NEAR_LATELY] & (rank < _ON_TRIAL * width))
    links[rivals[wins]] = entering[wins]
    statistics.neighbours.reshape(-1)[rivals[wins]] = neighbours[new[wins]]
    return np.concatenate([cells, rivals[wins]])


def _eviction_order(statistics: Statistics, rows: Ints) -> Ints:
    """[rows, width] Each row's cells: those on trial, the least recent first, and then the others,
    the weakest first."""
    order = statistics.links[rows, :, AFFINITY].argsort(kind="stable")
    on_trial = order[:, : int(_ON_TRIAL * statistics.width)]
    by_recency = statistics.links[rows[:, None], on_trial, NEAR_LATELY].argsort(kind="stable")
    on_trial[:] = np.take_along_axis(on_trial, by_recency, axis=1)
    return order
