"""UniSRec's pre-training losses, whose negatives are the rest of a batch that mixes domains."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from intently.util.arrays import Floats
from intently_training.papers.augmentations import drop
from intently_training.retriever.objective import Objective, Pass

WORDS_DROPPED = 0.15
_STEPS_CHANGED = 0.2
_ITEM_DROP_CHANCE = 0.9


class InBatch(Objective):
    """Sequence against next item."""

    def forward(self, run: Pass) -> Tensor:
        known = run.batch.targets >= 0
        targets = run.batch.targets[known]
        return contrast(run.intents[known][:, 0], run.model.keys(targets), targets)


class DropContrast(Objective):
    """Sequence against itself with some items, or some items' words, dropped."""

    shortened: Tensor

    def __init__(self, shortened: Floats) -> None:
        """`shortened` [items, T] encodes each item's text without WORDS_DROPPED of its words."""
        super().__init__()
        self.register_buffer("shortened", torch.from_numpy(shortened), persistent=False)

    def forward(self, run: Pass) -> Tensor:
        if torch.rand(()) < _ITEM_DROP_CHANCE:
            view = drop(run.steps, _STEPS_CHANGED)
        else:
            rows = run.batch.rows[..., 0]
            changed = torch.rand(rows.shape, device=rows.device) < _STEPS_CHANGED
            shorter = run.model.tower(rows[changed], self.shortened[rows[changed]])
            view = run.steps._replace(items=run.steps.items.index_put((changed,), shorter))
        altered = normalize(run.model.encoder(*view)[:, 0], dim=-1)
        return contrast(run.intents[:, -1, 0], altered, run.batch.targets[:, -1])


def contrast(queries: Tensor, answers: Tensor, targets: Tensor) -> Tensor:
    """Each query must pick its own answer. Rows with the same next item are not negatives."""
    rows = torch.arange(len(targets), device=targets.device)
    twins = (targets[:, None] == targets) & (rows[:, None] != rows)
    logits = (queries @ answers.T).masked_fill(twins, -torch.inf)
    return cross_entropy(logits, rows, reduction="sum") / max(len(rows), 1)
