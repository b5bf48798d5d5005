"""The candidates of several lists as padded arrays, which features and reasons are made from."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from intently.engine.gathering import gather
from intently.engine.model import Model
from intently.engine.padding import PaddedSteps
from intently.engine.pending import PendingList
from intently.engine.sources.base import Candidates
from intently.util.arrays import Floats, Ints


class Batch(NamedTuple):
    """B lists, each with up to C candidates and K intents of length D."""

    lists: Sequence[PendingList]
    steps: PaddedSteps
    candidates: Sequence[Candidates]
    rows: Ints
    """[B, C] Padded on the right with -1."""
    embeddings: Floats
    """[B, C, D]"""
    by_intent: Floats
    """[B, K, C] The retriever's logit for each intent."""
    logits: Floats
    """[B, C] The highest of those."""

    @classmethod
    def of(cls, model: Model, lists: Sequence[PendingList]) -> Self:
        """Encode the lists' histories, and gather their candidates."""
        intents, steps = model.encode([pending.steps for pending in lists])
        candidates = gather(model, lists, list(intents))
        width = max(1, *(len(found.rows) for found in candidates))
        padded = (chain(found.rows, [-1] * (width - len(found.rows))) for found in candidates)
        rows = np.fromiter(chain(*padded), np.intp, len(lists) * width).reshape(-1, width)
        embeddings = model.vectors.embeddings(rows)
        by_intent = intents @ embeddings.swapaxes(1, 2)
        return cls(lists, steps, candidates, rows, embeddings, by_intent, by_intent.max(axis=1))

    def at(self, places: Ints) -> Self:
        """The batch with only the candidates at `places`, [B, n] or [1, n]."""
        lists = np.arange(len(self.rows))[:, None]
        return self._replace(
            rows=self.rows[lists, places],
            embeddings=self.embeddings[lists, places],
            by_intent=self.by_intent[lists, :, places].swapaxes(1, 2),
            logits=self.logits[lists, places],
        )
