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

_MOST: Final = 3
_FOCUS: Final = 8.0
_WORTH_NAMING: Final = 1.0
"""A step's credit, a logarithm, may be this far below the strongest's."""


class Reasons:
    """For the candidates of a batch."""

    def __init__(self, item_ids: Sequence[str], reading: Reading, lists: Shortlists) -> None:
        self._item_ids, self._histories = item_ids, lists.histories
        newest_first = unit(reading.steps[:, ::-1, : lists.keys.shape[-1]]) * _FOCUS
        self._cost = np.log(np.arange(1, newest_first.shape[1] + 1, dtype=np.float32))
        self._likeness = lists.keys @ newest_first.swapaxes(1, 2)  # [B, C, L]
        self._intents = lists.by_intent.argmax(axis=1).tolist()

    def add(self, user: int, positions: Sequence[int], picks: Sequence[Pick]) -> None:
        """`picks` are at `positions` among the candidates of the batch's `user`."""
        steps = self._histories[user]
        deficits = (self._cost - self._likeness[user].take(positions, axis=0))[:, : len(steps)]
        orders = deficits.argsort()[:, :_MOST].tolist()
        for pick, position, own, ages in zip(
            picks, positions, deficits.tolist(), orders, strict=True
        ):
            pick.intent = self._intents[user][position]
            for age in ages:
                if own[age] > own[ages[0]] + _WORTH_NAMING:
                    break
                if (step := steps[-1 - age]).row == QUERY:
                    pick.because_query = pick.because_query or step.event.query
                elif (item_id := self._item_ids[step.row]) not in pick.because:
                    pick.because += (item_id,)
