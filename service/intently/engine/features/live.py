"""Features from the live statistics. They are shares where they can be, so that they mean the same
when traffic grows."""

from typing import Final

import numpy as np

from intently.bundle.steps import TIME
from intently.domain.events import SECOND
from intently.engine.features.base import Inputs, feature
from intently.engine.features.linking import linked
from intently.stats.statistics import (
    AFFINITY,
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
    items = statistics.items.take(inputs.model.counts.counted_rows(inputs.batch.rows).T, axis=0)
    items = items.transpose(1, 2, 0)  # [B, columns, C]
    now, totals = statistics.clock.now, statistics.decayed(statistics.totals, RATES)[:, None]
    counts = np.exp2(items[:, COUNTS] - now * RATES[:, None], dtype=np.float32)
    prior = _PRIOR_EVENTS + totals / 100
    counts += (counts[:, EVER, None] + 1) * (prior / (totals[EVER] + 1)).astype(np.float32)
    counts /= (totals + prior).astype(np.float32)
    out[:, COUNTS] = counts
    out[:, -2:] = (now - items[:, FIRST : LAST + 1]).clip(*_AGE_BOUNDS)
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
    neighbours = statistics.neighbours.take(rows, axis=0)
    users, steps, cells, places = linked(neighbours, candidates, len(statistics.item_ids), blank=0)
    rows, candidates = rows[users, steps], candidates[users, places]
    stored = statistics.links.reshape(-1, len(LINK_RATES)).take(rows * statistics.width + cells, 0)
    links = statistics.decayed(stored[:, :AFFINITY], LINK_RATES[:AFFINITY])
    lately, ever = (
        1 + statistics.counts(np.stack([rows, candidates]), n) for n in (TRENDING, EVER)
    )
    shares = (
        links[:, FOLLOWED_LATELY] / lately[0],
        links[:, NEAR_LATELY] / np.sqrt(lately[0] * lately[1]),
        links[:, NEAR] / np.sqrt(ever[0] * ever[1]),
    )
    out[users, steps, :, places] = np.column_stack([np.log1p(links), *np.sqrt(shares)])
