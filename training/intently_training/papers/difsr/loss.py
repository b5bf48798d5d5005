"""DIF-SR: a state must predict the next item's attributes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from intently.util.arrays import Ints
from intently_training.retriever.objective import Objective, Pass


class PredictAttribute(Objective):
    values: Tensor

    def __init__(self, values: Ints, width: int) -> None:
        super().__init__()
        self.register_buffer("values", torch.from_numpy(values), persistent=False)
        self.predict = nn.Linear(width, int(values.max()))
        nn.init.constant_(self.predict.bias, -4)  # An item has few of a field's values.

    def forward(self, run: Pass) -> Tensor:
        known = run.batch.targets >= 0
        return attribute_loss(
            self.predict(run.hidden[known]), self.values[run.batch.targets[known]]
        )


def attribute_loss(logits: Tensor, values: Tensor) -> Tensor:
    """`logits` [T, V] for the values 1 to V; items whose `values` [T, n] are all 0 are skipped."""
    truth = logits.new_zeros(len(logits), logits.shape[1] + 1).scatter_(1, values, 1.0)[:, 1:]
    losses = binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(1)
    has_any = values.any(1)
    return (losses * has_any).sum() / has_any.sum().clamp(min=1)
