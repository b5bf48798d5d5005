"""Features from the live statistics. They are shares where they can be, so that they mean the same
when traffic grows."""

from typing import Final

import numpy as np

from intently.bundle.steps import TIME
from intently.domain.events import SECOND
from intently.engine.context import counts_in
from intently.engine.features.base import Inputs, feature
from intently.engine.linking import linked
from intently.stats.statistics import (
    AFFINITY,
    CONTEXT_COUNTS,
    COUNTS,
    EVER,
    FIRST,
    FOLLOWED_LATELY,
    LAST,
    LINK_RATES,
    NEAR,
    NEAR_LATELY,
    RATES,
    TRENDING,
)
from intently.util.arrays import Floats

_AGE_BOUNDS: Final = 1 / 256, 64
"""In half-lives."""
_PRIOR_EVENTS: Final = 20
"""A share is smoothed towards the all-time one by this many events, and a hundredth of all."""


@feature("candidate", len(RATES) + 2)
def trend(out: Floats, inputs: Inputs) -> None:
    """The candidate's log share of the events at each half-life, its age, and how long it has had
    no event."""
    statistics = inputs.model.counts.statistics
    items = statistics.items.take(inputs.model.counts.counted_rows(inputs.batch.rows), axis=0)
    now, totals = statistics.clock.now, statistics.clock.decayed(statistics.totals, RATES)[:, None]
    prior = _PRIOR_EVENTS + totals / 100
    # Each step works in place, in single precision and along the candidates.
    counts, ages, items = out[:, COUNTS], out[:, -2:], items.swapaxes(1, 2)
    np.subtract(items[:, COUNTS], now * RATES[:, None], out=counts)
    np.subtract(now, items[:, FIRST : LAST + 1], out=ages)
    np.exp2(counts, out=counts)
    counts += (counts[:, EVER, None] + 1) * (prior / (totals[EVER] + 1)).astype(np.float32)
    counts /= (totals + prior).astype(np.float32)
    ages.clip(*_AGE_BOUNDS, out=ages)
    np.log(out, out=out)


@feature("candidate", 2)
def untrained(out: Floats, inputs: Inputs) -> None:
    """Whether the retriever never met the candidate, and the newest step's item."""
    trained = len(inputs.model.vectors.embeddings.trained)
    out[:, 0], out[:, 1] = inputs.batch.rows >= trained, inputs.steps.rows[:, -1:] >= trained


@feature("candidate")
def absence(out: Floats, inputs: Inputs) -> None:
    """The log of the seconds from the user's newest step to the statistics' clock."""
    times = np.array([pending.steps.table[-1:, TIME] for pending in inputs.batch.lists])
    seconds = (inputs.model.counts.statistics.clock.time - times).clip(0) / SECOND
    out[:, 0] = np.log1p(seconds * (times >= 0))


@feature("candidate", len(CONTEXT_COUNTS) + 2)
def context_lift(out: Floats, inputs: Inputs) -> None:
    """The log of how much more the candidate is wanted in the visit's context values than among
    all: summed at each half-life, and the highest and lowest."""
    contexts = [pending.context for pending in inputs.batch.lists]
    if not (most := max(map(len, contexts))):
        return
    values = np.array([context + (0,) * (most - len(context)) for context in contexts])
    counts, totals, shares = counts_in(inputs.model, values, inputs.batch.rows)
    lifts = np.log((counts + 2) / (totals * shares + 2))
    out[:, :-2] = lifts.sum(axis=1)
    out[:, -2], out[:, -1] = (
        lifts[:, :, 1].max(axis=1, initial=0),
        lifts[:, :, 1].min(axis=1, initial=0),
    )


@feature("pair", AFFINITY + 3)
def co_occurrence(out: Floats, inputs: Inputs) -> None:
    """How often the candidate came after, before and near a step's item: as log counts, as a share
    of what followed it lately, and as cosines."""
    counts = inputs.model.counts
    statistics = counts.statistics
    rows, candidates = (
        counts.counted_rows(inputs.steps.rows),
        counts.counted_rows(inputs.batch.rows),
    )
    neighbours = statistics.links.neighbours.take(rows, axis=0)
    users, steps, cells, places = linked(neighbours, candidates, len(statistics.item_ids))
    items = np.array([rows[users, steps], candidates[users, places]])  # [2, hits]
    values = np.empty((out.shape[2], len(cells)), np.float32)
    links, shares = values[:AFFINITY], values[AFFINITY:]
    links[:] = statistics.links.by_cell.take(items[0] * statistics.links.width + cells, 0).T[:-1]
    links[:] = statistics.clock.decayed(links, LINK_RATES[:AFFINITY, None])
    lately, ever = (1 + statistics.counts(items, column) for column in (TRENDING, EVER))
    shares[0] = links[FOLLOWED_LATELY] / lately[0]
    shares[1] = links[NEAR_LATELY] / np.sqrt(lately[0] * lately[1])
    shares[2] = links[NEAR] / np.sqrt(ever[0] * ever[1])
    np.sqrt(shares, out=shares)
    np.log1p(links, out=links)
    out[users, steps, :, places] = values.T
