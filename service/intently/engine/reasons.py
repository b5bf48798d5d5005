"""Which intent found an item, and which steps of the history did most for its score.

Scoring the history again without each step would take a model call for each. Likeness and recency
pick nearly the same steps: `benchmarks/reasons.py` measures how nearly.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Final

import numpy as np

from intently.bundle.vocabulary import QUERY
from intently.engine.asks import Pick
from intently.engine.shortlist import Shortlists
from intently.engine.stock import Stock
from intently.util.arrays import Floats, Ints
from intently.util.slices import pause

_MOST: Final = 3
_FOCUS: Final = 8.0
_WORTH_NAMING: Final = 1 / _FOCUS
"""A step's credit may be this far below the strongest's."""


class Reasons:
    """For the candidates of a batch."""

    def __init__(self, stock: Stock, lists: Shortlists) -> None:
        self._item_ids, self._keys, self._lists = (
            stock.vocabulary.item_ids,
            stock.vectors.keys,
            lists,
        )

    @cached_property
    def _tables(self) -> tuple[Floats, Ints]:
        """[B, C, L] Each step's credit, negated; and [B, C] each candidate's intent."""
        steps = self._lists.steps.vectors(self._keys)
        cost = np.log(np.arange(steps.shape[1], 0, -1, dtype=np.float32)) / _FOCUS
        return cost - self._lists.keys @ steps.swapaxes(1, 2), self._lists.by_intent.argmax(axis=1)

    def add(self, user: int, positions: Ints, picks: Sequence[Pick]) -> None:
        """`picks` are at `positions` among the candidates of the batch's `user`."""
        deficits, intents = self._tables
        steps = self._lists.histories[user][-deficits.shape[2] :]
        deficits = deficits[user].take(positions, axis=0)[:, -len(steps) :]
        strongest, found_by = deficits.argsort()[:, :_MOST], intents[user].take(positions)
        deficits.sort()
        rows = found_by.tolist(), deficits[:, :_MOST].tolist(), strongest.tolist()
        pause()
        for pick, intent, gaps, places in zip(picks, *rows, strict=True):
            pick.intent, weakest = intent, gaps[0] + _WORTH_NAMING
            for place, gap in zip(places, gaps, strict=True):
                if gap > weakest:
                    break
                if (step := steps[place]).row == QUERY:
                    pick.because_query = pick.because_query or step.event.query
                elif (item_id := self._item_ids[step.row]) not in pick.because:
                    pick.because += (item_id,)
