"""Which intent found an item, and which steps of the history did most for its score.

Scoring the history again without each step would take a model call for each. Similarity and recency
pick nearly the same steps: `benchmarks/reasons.py` measures how nearly.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Final

import numpy as np

from intently.engine.batch import Batch
from intently.engine.model import Model
from intently.engine.request import ScoredItem
from intently.util.arrays import Floats, Ints
from intently.util.slices import pause

_MOST_REASONS: Final = 3
_RECENCY_WEIGHT: Final = 1 / 8
"""A step's credit is its cosine with the item, less this times the log of its age in steps. A step
is named if its credit is within the same amount of the highest."""


class Reasons:
    """Explains the candidates of one batch."""

    def __init__(self, model: Model, batch: Batch) -> None:
        self._model, self._batch = model, batch

    @cached_property
    def _tables(self) -> tuple[Floats, Ints]:
        """[B, C, L] Each step's credit, negated; and [B, C] each candidate's intent."""
        batch = self._batch
        steps = batch.steps.vectors(self._model.vectors.embeddings)
        ageing = _RECENCY_WEIGHT * np.log(np.arange(steps.shape[1], 0, -1, dtype=np.float32))
        return ageing - batch.embeddings @ steps.swapaxes(1, 2), batch.by_intent.argmax(axis=1)

    def add(self, number: int, positions: Ints, items: Sequence[ScoredItem]) -> None:
        """Give reasons to the items at `positions` among the candidates of list `number`."""
        (deficits, intents), steps = self._tables, self._batch.lists[number].steps
        rows, item_ids = steps.newest_rows(deficits.shape[2]), self._model.vocabulary.item_ids
        deficits = deficits[number].take(positions, axis=0)[:, -len(rows) :]
        strongest = deficits.argsort()[:, :_MOST_REASONS].tolist()
        deficits.sort()
        found_by, lowest = intents[number].take(positions).tolist(), deficits[:, :_MOST_REASONS]
        pause()
        for item, intent, gaps, places in zip(
            items, found_by, lowest.tolist(), strongest, strict=True
        ):
            item.intent, weakest = intent, gaps[0] + _RECENCY_WEIGHT
            for place, gap in zip(places, gaps, strict=True):
                if gap > weakest:
                    break
                if (row := rows[place]) < 0:
                    item.because_query = item.because_query or steps.query(row)
                elif item_ids[row] not in item.because:
                    item.because += (item_ids[row],)
