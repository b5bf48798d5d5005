"""UniSRec's pre-training losses, whose negatives are the rest of a batch that mixes domains."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from intently.util.arrays import Floats
from intently_training.papers.augmentations import drop
from intently_training.retriever.objective import ForwardPass, Objective

# The augmentation rates of the authors' code.
WORDS_DROPPED = 0.15
_STEPS_CHANGED = 0.2
_ITEM_DROP_CHANCE = 0.9


class InBatch(Objective):
    """The sequence-item contrastive loss: a history against its next item."""

    def forward(self, run: ForwardPass) -> Tensor:
        known = run.batch.targets >= 0
        targets = run.batch.targets[known]
        return contrast(run.intents[known][:, 0], run.model.item_embeddings(targets), targets)


class DropContrast(Objective):
    """The sequence-sequence contrastive loss: a history against itself after item drop or word
    drop."""

    word_dropped: Tensor

    def __init__(self, word_dropped: Floats) -> None:
        """`word_dropped` [items, T] encodes each item's text without WORDS_DROPPED of its words."""
        super().__init__()
        self.register_buffer("word_dropped", torch.from_numpy(word_dropped), persistent=False)

    def forward(self, run: ForwardPass) -> Tensor:
        if torch.rand(()) < _ITEM_DROP_CHANCE:
            view = drop(run.steps, _STEPS_CHANGED)
        else:
            rows = run.batch.rows[..., 0]
            changed = torch.rand(rows.shape, device=rows.device) < _STEPS_CHANGED
            changed_items = run.model.tower(rows[changed], self.word_dropped[rows[changed]])
            view = run.steps._replace(items=run.steps.items.index_put((changed,), changed_items))
        altered = normalize(run.model.encoder(*view)[:, 0], dim=-1)
        return contrast(run.intents[:, -1, 0], altered, run.batch.targets[:, -1])


def contrast(queries: Tensor, positives: Tensor, targets: Tensor) -> Tensor:
    """InfoNCE with in-batch negatives, except for rows that have the same next item."""
    rows = torch.arange(len(targets), device=targets.device)
    same_target = (targets[:, None] == targets) & (rows[:, None] != rows)
    logits = (queries @ positives.T).masked_fill(same_target, -torch.inf)
    return cross_entropy(logits, rows, reduction="sum") / max(len(rows), 1)
