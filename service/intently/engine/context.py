"""How much more an item is wanted in a context than elsewhere, by the live statistics."""

from typing import Final

import numpy as np

from intently.engine.linking import linked
from intently.engine.model import Model
from intently.stats.statistics import CONTEXT_COUNTS, RATES
from intently.util.arrays import Floats, Ints

# Round values, chosen by judgement.
_PRIOR_EVENTS: Final = 20
"""A value's shares are smoothed towards everyone's by this many events."""
_BLEND: Final = np.array([0, 1, 1 / 8], np.float32)
"""The weight of each half-life's count in `by_context`."""


def counts_in(model: Model, values: Ints, rows: Ints) -> tuple[Floats, Floats, Floats]:
    """For context `values` [B, V] and candidates [B, C], at each of n half-lives: the candidates'
    counts [B, V, n, C], the values' totals [B, V, n, 1], and the candidates' shares among everyone
    [B, 1, n, C]."""
    statistics, counted = model.counts.statistics, model.counts.counted_rows(rows)
    table, clock = statistics.by_context, statistics.clock
    lists, places, cells, found = linked(table.neighbours[values], counted, len(statistics.items))
    counts = np.zeros((*values.shape, len(table.rates), rows.shape[1]), np.float32)
    stored = table.counts[values[lists, places], cells]
    counts[lists, places, :, found] = clock.decayed(stored, table.rates)
    rates = RATES[CONTEXT_COUNTS]
    overall = clock.decayed(statistics.items[counted[..., None], CONTEXT_COUNTS], rates)
    shares = overall / (clock.decayed(statistics.totals[CONTEXT_COUNTS], rates) + 1e-9)
    totals = clock.decayed(table.totals[values], table.rates)
    return counts, totals[..., None], shares.swapaxes(1, 2)[:, None]


def by_context(
    model: Model, values: tuple[int, ...], power: float, rows: Ints, scores: Floats
) -> Floats:
    """An adjustment by a power of the lift: an item's mean share among the users of the context's
    values, over its share among all. One user of a value makes no lift."""
    counts, totals, _ = counts_in(model, np.array([values]), rows[None])
    overall = model.counts.trending(rows)
    others = (_BLEND @ counts[0] - _BLEND.sum()).clip(0)
    shares = (others + _PRIOR_EVENTS * overall) / (_BLEND @ totals[0] + _PRIOR_EVENTS)
    lifted = scores * (shares.mean(axis=0) / overall) ** power
    return np.asarray(lifted / (1 - scores + lifted))  # It is the odds that are multiplied.
