"""The inputs of the ranker's graph. Training calls this too, so they are defined once.

For B lists, L steps padded on the left, and C candidates:

    logits      [B, C]        the retriever's
    own         [B, F, C]     the features of candidates, each in its slice of F
    pairs       [B, L, P, C]  the features of pairs, each in its slice of P
    matches     [B, L, C]     how much of each step's query the candidate's words cover
    context     [B, L, 2]     each step's event type, and the longest pause since it
    real        [B, L]        False at padding

A ranker with SESRec's interests also gets:

    items       [B, L, D]     each step's embedding
    words       [B, L, WORDS] a query's words, hashed to classes from 1
    candidates  [B, C, D]     each candidate's embedding
"""

import zlib
from typing import Any, Final

import numpy as np

from intently.bundle.bundle import Ranking
from intently.engine.batch import Batch
from intently.engine.features import FEATURES
from intently.engine.features.base import Inputs
from intently.engine.model import Model
from intently.search.text import words

WORD_CLASSES: Final = 4096
WORDS: Final = 6


class RankerInputs:
    """Builds exactly the features that a ranker's plan names."""

    def __init__(self, model: Model, ranking: Ranking) -> None:
        self._model, self._ranking = model, ranking
        self._widths = {"candidate": 0, "pair": 0}
        self.slices: dict[str, slice] = {}
        """Where each feature is among those of its level."""
        for name in ranking.plan.features:
            level, first = FEATURES[name].level, self._widths[FEATURES[name].level]
            self._widths[level] += FEATURES[name].width(ranking)
            self.slices[name] = slice(first, self._widths[level])
        self._features = [(FEATURES[name], span) for name, span in self.slices.items()]

    def __call__(self, batch: Batch) -> dict[str, Any]:
        model, steps = self._model, batch.steps.newest(self._ranking.plan.steps)
        inputs = Inputs(model, self._ranking, batch, steps, steps.vectors(model.vectors.embeddings))
        (lists, length), width = steps.rows.shape, batch.rows.shape[1]
        buffers = {
            "candidate": np.zeros((lists, self._widths["candidate"], width), np.float32),
            "pair": np.zeros((lists, length, self._widths["pair"], width), np.float32),
        }
        for feature, span in self._features:
            feature.write(buffers[feature.level][..., span, :], inputs)

        context = steps.context.copy()
        context[:, -1, 1] = 0
        context[:, -2::-1, 1] = np.maximum.accumulate(steps.context[:, :0:-1, 1], axis=1)
        matches = np.zeros((lists, length, width), np.float32)
        for place, (query, _) in steps.queries.items():
            found = model.vocabulary.text_index.search(query)
            matches[place] = found.coverage_of(batch.rows[place[0]])
        return {
            "logits": batch.logits,
            "own": buffers["candidate"],
            "pairs": buffers["pair"],
            "matches": matches,
            "context": context,
            "real": steps.mask,
            **(_sesrec_inputs(inputs) if self._ranking.plan.interests else {}),
        }


def _sesrec_inputs(inputs: Inputs) -> dict[str, Any]:
    classes = np.zeros((*inputs.steps.rows.shape, WORDS), np.int64)
    for place, (query, _) in inputs.steps.queries.items():
        hashes = [zlib.crc32(word.encode()) for word in words(query)[:WORDS]]
        classes[place][: len(hashes)] = [1 + number % (WORD_CLASSES - 1) for number in hashes]
    return {
        "items": inputs.step_embeddings,
        "words": classes,
        "candidates": inputs.batch.embeddings,
    }
