"""Which intent found an item, and which steps of the history did most for its score.

Scoring the history again without each step would take a model call for each. Likeness and recency
pick nearly the same steps: `benchmarks/reasons.py` measures how nearly.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from intently.contract.arrays import unit
from intently.contract.history import QUERY
from intently.engine.asks import Pick
from intently.engine.encoder import Reading
from intently.engine.shortlist import Shortlists
from intently.engine.stock import Stock

_MOST: Final = 3
_FOCUS: Final = 8.0
_WORTH_NAMING: Final = 1.0
"""A step's credit, a logarithm, may be this far below the strongest's."""


def add_reasons(
    stock: Stock,
    reading: Reading,
    lists: Shortlists,
    user: int,
    positions: Sequence[int],
    picks: Sequence[Pick],
) -> None:
    """`picks` are at `positions` among the candidates of the batch's `user`."""
    steps = lists.histories[user][: -reading.steps.shape[1] - 1 : -1]  # Newest first.
    keys, item_ids = stock.vectors.keys[lists.rows[user, positions]], stock.vocabulary.item_ids
    read = reading.steps[user, : -len(steps) - 1 : -1, : keys.shape[1]]
    credit = _FOCUS * keys @ unit(read).T - np.log(np.arange(1, len(steps) + 1))
    order = np.argsort(-credit, axis=1)[:, :_MOST]
    counts = (credit >= credit.max(axis=1, keepdims=True) - _WORTH_NAMING).sum(axis=1)
    intents = lists.by_intent[user][:, positions].argmax(axis=0)
    for pick, intent, ages, count in zip(
        picks, intents.tolist(), order.tolist(), counts.tolist(), strict=True
    ):
        pick.intent = intent
        for step in map(steps.__getitem__, ages[:count]):
            if step.row == QUERY:
                pick.because_query = pick.because_query or step.event.query
            elif item_ids[step.row] not in pick.because:
                pick.because += (item_ids[step.row],)
