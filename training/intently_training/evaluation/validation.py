"""A quick score of the PyTorch model on held-out cases, for early stopping."""

from typing import Final

import numpy as np
import torch

from intently_training.data.sequences import Sequences
from intently_training.evaluation.metrics import Evaluator
from intently_training.retriever.model import Retriever

# Bounds on memory, and on the time of one validation. Chosen by judgement.
_LOGITS_AT_ONCE: Final = 2**22
_MOST_LOGITS: Final = 2**29


class Validation:
    """Ranks each case's target, or a line of its order, among all items by the retriever alone."""

    def __init__(self, model: Retriever, evaluator: Evaluator) -> None:
        vocabulary = model.vocabulary
        usable = [case for case in evaluator.cases if case.item_ids[0] in vocabulary.rows]
        usable = usable[: max(_MOST_LOGITS // len(vocabulary.item_ids), 500)]
        usable.sort(key=lambda case: len(case.events))
        self._model, self._exclude_seen = model, evaluator.exclude_seen
        self._sequences = Sequences.of((case.events for case in usable), vocabulary)
        self._targets = np.array([vocabulary.rows[case.item_ids[0]] for case in usable])

    @torch.no_grad()
    def __call__(self) -> float:
        """The model's mean NDCG@50, which is steadier from epoch to epoch than NDCG@10."""
        model, sequences = self._model, self._sequences
        item_embeddings, spans = (
            model.for_all_items(model.item_embeddings),
            sequences.newest(model.config.window),
        )
        total, at_once = 0.0, int(np.clip(_LOGITS_AT_ONCE // len(item_embeddings), 16, 128))
        for first in range(0, len(spans), at_once):
            users = np.arange(first, min(first + at_once, len(spans)))
            intents = model.encoder(*model.inputs(sequences.batch(spans[users], model.device)))
            logits = (intents @ item_embeddings.T).amax(1)
            if self._exclude_seen:
                logits[sequences.items_of(users)] = -torch.inf
            target_logits = logits[users - first, self._targets[users]]
            rank = (logits >= target_logits[:, None]).sum(1).clamp(min=1)
            total += float(((rank <= 50) / (rank + 1).log2()).sum())
        return total / max(len(spans), 1)
