"""Features of how often, and how regularly, a user buys each candidate."""

from typing import Final

import numpy as np

from intently.bundle.steps import ROW, SALE, TIME
from intently.domain.events import DAY
from intently.engine.features.base import Inputs, feature
from intently.engine.linking import linked
from intently.stats.statistics import BUYERS, SALES
from intently.util.arrays import Floats, Ints

_HALF_LIVES: Final = np.array([1, 3, 10, 30, np.inf])
"""In orders."""
_MOST_OVERDUE: Final = 2.0
"""Bounds the log of the time since a purchase over the usual interval."""


@feature("candidate", len(_HALF_LIVES) + 9)
def reorders(out: Floats, inputs: Inputs) -> None:
    """The candidate's log sales, and the share of them that were repeats; the user's number of
    orders; and if they have bought it, the rest."""
    counts, rows = inputs.model.counts, inputs.batch.rows
    items = counts.statistics.items[counts.counted_rows(rows)]
    sales = items[..., SALES].clip(0)
    out[:, 0], out[:, 1] = np.log1p(sales), 3 * (sales - items[..., BUYERS]) / (sales + 5)
    for user, pending in enumerate(inputs.batch.lists):
        table = pending.steps.table
        if len(bought := table[table[:, SALE] > 0]):
            out[user, 2] = np.log(bought[-1, SALE])
            known, now = len(inputs.model.vocabulary.item_ids), counts.statistics.clock.time
            _, _, steps, places = linked(bought[None, None, :, ROW], rows[user, None], known, -1)
            if len(places):
                _write_habits(out[user, 3:], bought[steps], places, bought[-1], now)


def _write_habits(out: Floats, sales: Ints, places: Ints, newest: Ints, now: int) -> None:
    """From a user's `sales` of the candidates at `places`, oldest first."""
    order = places.argsort(kind="stable")
    sales, places = sales[order], places[order]
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    lasts = np.append(firsts[1:], len(places)) - 1
    ages, orders = newest[SALE] - sales[:, SALE], np.arange(newest[SALE])
    decayed = np.add.reduceat(np.exp2(-ages / _HALF_LIVES[:, None]), firsts, axis=1)
    shares = decayed / (np.exp2(-orders / _HALF_LIVES[:, None]).sum(axis=1, keepdims=True) + 1)
    is_timed, times = sales[firsts, TIME] >= 0, sales[:, TIME] / DAY
    days_since = (max(now, newest[TIME]) / DAY - times[lasts]).clip(0) * is_timed
    interval = (times[lasts] - times[firsts]).clip(0) / (lasts - firsts).clip(1) * is_timed
    overdue = np.log((days_since + 0.5) / (interval + 0.5)).clip(-_MOST_OVERDUE, _MOST_OVERDUE)
    overdue *= interval > 0
    out[:, places[firsts]] = np.vstack(
        [
            np.log1p(100 * shares),
            np.log(2 + lasts - firsts),
            np.log1p(ages[lasts]),
            np.log1p(days_since),
            np.log1p(interval),
            overdue,
            np.abs(overdue),
        ]
    )
