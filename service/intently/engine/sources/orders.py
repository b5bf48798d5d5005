"""Candidate sources that follow from orders. Their counts were chosen by judgement."""

from typing import Final

import numpy as np

from intently.bundle.steps import ROW, SALE
from intently.engine.model import Model
from intently.engine.sources.base import Proposal, SourceRequest, per_list
from intently.engine.together import look_alikes
from intently.util.arrays import Ints

_REORDERS: Final = 32
_HALF_LIFE_ORDERS: Final = 8
_PARTNERS, _INDIRECT = 64, 24
"""How many candidates come from a basket's own pairs, and from each other kind of evidence."""


@per_list
def reorders(model: Model, need: SourceRequest) -> Proposal:
    """What the user has bought most in their last orders."""
    table = need.pending.steps.table
    if not need.pending.may_repeat or not len(sales := table[table[:, SALE] > 0]):
        return Proposal((), 0)
    rows, item = np.unique(sales[:, ROW], return_inverse=True)
    counts = np.bincount(item, np.exp2((sales[:, SALE] - sales[-1, SALE]) / _HALF_LIFE_ORDERS))
    return Proposal(rows[(-counts).argsort(kind="stable")].tolist(), _REORDERS)


@per_list
def bought_with(model: Model, need: SourceRequest) -> Proposal:
    """What was in baskets with the list's items, or with their look-alikes; those look-alikes; and
    what was near the items in histories."""
    counts, items = model.counts, need.pending.steps.table[:, ROW]
    baskets, alike = counts.statistics.baskets, look_alikes(model, items, _INDIRECT)

    def partners(rows: Ints, count: int) -> Ints:
        strongest = baskets.strongest(baskets.known(counts.counted_rows(rows)), count)
        return counts.model_rows(strongest).T.ravel()

    direct, width = partners(items, baskets.width), max(_INDIRECT, need.pending.builder.missing)
    lent, viewed = partners(alike.T.ravel()[:8], 8), counts.neighbours(items, 2 * width).T.ravel()
    parts = direct[:_PARTNERS], alike.T.ravel()[:width], lent[:width], viewed[:width]
    rows = np.concatenate([*parts, direct[_PARTNERS:], viewed[width:]])
    return Proposal(rows[rows >= 0].tolist(), _PARTNERS + 3 * width)
