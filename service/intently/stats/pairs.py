"""Counting which items occur together: near each other in a history, or in one basket.

The windows, decays and blends are round values, chosen by judgement.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Final, NamedTuple

import numpy as np

from intently.domain.events import SECOND
from intently.stats.links import Pairs
from intently.stats.recent import Events, hashed
from intently.stats.repeats import Repeats
from intently.stats.statistics import (
    AFFINITY,
    BASKET_RATES,
    BUYERS,
    EVER,
    LINK_RATES,
    SALES,
    Statistics,
)
from intently.util.arrays import Floats, Ints

_FOLLOWS: Final = np.r_[np.zeros(8), 0.6 ** np.arange(8)]
"""What a pair adds, by how far the neighbour is from the item: from 8 steps before to 8 after."""
_PRECEDES, _NEAR = _FOLLOWS[::-1], np.ones_like(_FOLLOWS)
_LINK_WEIGHTS: Final = np.array(
    [_FOLLOWS, _FOLLOWS, _PRECEDES, _NEAR, _NEAR, _FOLLOWS + 0.5 * _PRECEDES + 0.2], np.float32
)
_BASKET_WEIGHTS: Final = np.ones((len(BASKET_RATES), 2 * 48), np.float32)
"""In a basket of over 49 items, each is paired with a sample of the others."""
_POPULARITY_POWER: Final = -0.25
"""Affinity is scaled by this power of the neighbour's count, as popular items occur with all."""
_SMALL_BASKET: Final = 4
"""A basket of n times this many items counts 1 / sqrt(n), as it says less about any one pair."""
_BUYING_RATE: Final = 16
"""Buying an item again counts in full after a few 16ths of a half-life."""
_LONGEST_PAUSE: Final = 30 * 60 * SECOND
"""A longer pause ends a visit."""
_PAIRS_AT_ONCE: Final = 320_000
"""Bounds the memory."""


class _Steps(NamedTuple):
    """Events in runs, such as a user's or a basket's. Only those of one run make pairs."""

    run: Ints
    row: Ints
    age: Floats
    counted: Floats
    trust: Floats
    novelty: Floats

    @classmethod
    def of(cls, runs: Ints, events: Events, now: float, trust: Floats, novelty: Floats) -> _Steps:
        """An item that comes twice in a row is one step."""
        is_step = (np.diff(runs, prepend=0) != 0) | (np.diff(events.row, prepend=0) != 0)
        ages = (events.moment - now).astype(np.float32)
        steps = cls(runs, events.row, ages, events.counted, trust, novelty)
        return cls._make(column[is_step] for column in steps)


def add_links(statistics: Statistics, events: Events, trust: Floats, novelty: Floats) -> None:
    """Count the pairs of events whose `trust` is not the counted one. `events` has each user's
    events together, and in order."""
    steps = _Steps.of(events.user, events, statistics.clock.now, trust, novelty)
    for pairs in _pairs(steps, _LINK_WEIGHTS, LINK_RATES):
        popularity = 1 + statistics.counts(pairs.neighbours, EVER)
        pairs.gains[:, AFFINITY] *= popularity**_POPULARITY_POWER
        statistics.links.add(statistics.clock, pairs)


def add_baskets(statistics: Statistics, events: Events, trust: Floats) -> None:
    """Count sales, and the pairs of each basket: an order, or else what one visit bought or put in
    the cart."""
    is_in_basket = (events.commitment > 0) & (events.row > 0)
    if not (trust != events.counted)[is_in_basket].any():
        return
    events, trust = events.at(is_in_basket), trust[is_in_basket]
    repeats = Repeats.of(events._replace(weight=events.commitment))
    novelty = repeats.novelty(events.commitment, _BUYING_RATE)
    sales = (trust - events.counted) * novelty * (events.commitment == 1)
    np.add.at(statistics.items[:, SALES], events.row, sales)
    np.add.at(statistics.items[:, BUYERS], events.row, sales * (repeats.weight < 1))

    _, baskets, sizes = np.unique(_baskets(events), return_inverse=True, return_counts=True)
    novelty *= np.sqrt(_SMALL_BASKET / sizes[baskets].clip(_SMALL_BASKET))
    order, clock = baskets.argsort(kind="stable"), statistics.clock
    steps = _Steps.of(1 + baskets[order], events.at(order), clock.now, trust[order], novelty[order])
    gain = (steps.trust - steps.counted) * steps.novelty
    gains = [(gain * np.exp2(steps.age * rate))[gain != 0] for rate in BASKET_RATES]
    statistics.baskets.add_totals(clock, steps.row[gain != 0], gains)
    for pairs in _pairs(steps, _BASKET_WEIGHTS, BASKET_RATES):
        statistics.baskets.add(clock, pairs)


def _baskets(events: Events) -> Ints:
    """A hash of each event's order, or else of its visit."""
    visits = np.cumsum(np.diff(events.time.clip(0), prepend=0) > _LONGEST_PAUSE)
    return hashed(events.user, np.where(events.order != 0, events.order, visits))


def _pairs(steps: _Steps, weights: Floats, rates: Floats) -> Iterator[Pairs]:
    """What the pairs gain, for one range of rows at a time. `weights` is [counts, distances]."""
    window = weights.shape[1] // 2
    distances = np.r_[-window:0, 1 : window + 1]
    runs, rows, ages, counted, trust, novelty = (np.pad(column, window + 1) for column in steps)
    is_near_change = np.convolve(trust != counted, np.ones(2 * window + 1), "same") > 0
    positions = np.flatnonzero(is_near_change & (rows > 0))
    positions = positions[rows[positions].argsort(kind="stable")]
    firsts = positions[:: _PAIRS_AT_ONCE // len(distances)]
    cuts = np.unique(np.searchsorted(rows[positions], rows[firsts]))
    for first, last in pairwise([*cuts, len(positions)]):
        these = positions[first:last, None]
        others = these + distances
        step_number, offsets = (runs[others] == runs[these]).nonzero()
        one, other = these[step_number, 0], others[step_number, offsets]
        gain = np.minimum(trust[one], trust[other]) - np.minimum(counted[one], counted[other])
        gain *= np.maximum(novelty[one], novelty[other])  # A user who repeats a pair adds little.
        is_pair = (gain != 0) & (rows[other] != rows[one]) & (rows[other] > 0)
        one, other, offsets, gain = (part[is_pair] for part in (one, other, offsets, gain))
        age = np.maximum(ages[one], ages[other])
        gains = [
            gain * by_distance[offsets] * np.exp2(age * rate)
            for by_distance, rate in zip(weights, rates, strict=True)
        ]
        yield Pairs.summed(rows[one], rows[other], gains)
