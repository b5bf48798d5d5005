"""DIF-SR's auxiliary attribute predictor: a hidden state must predict the next item's
attributes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from intently.util.arrays import Ints
from intently_training.retriever.objective import ForwardPass, Objective


class PredictAttribute(Objective):
    """Multi-label prediction of one field. `values` [items, n] has its value ids, padded with 0."""

    values: Tensor

    def __init__(self, values: Ints, width: int) -> None:
        super().__init__()
        self.register_buffer("values", torch.from_numpy(values), persistent=False)
        self.predict = nn.Linear(width, int(values.max()))
        nn.init.constant_(self.predict.bias, -4)  # An item has few of a field's values.

    def forward(self, run: ForwardPass) -> Tensor:
        known = run.batch.targets >= 0
        return attribute_loss(
            self.predict(run.hidden[known]), self.values[run.batch.targets[known]]
        )


def attribute_loss(logits: Tensor, values: Tensor) -> Tensor:
    """Binary cross-entropy of `logits` [T, V] for the value ids 1 to V. Items whose `values` [T, n]
    are all padding are skipped."""
    truth = logits.new_zeros(len(logits), logits.shape[1] + 1).scatter_(1, values, 1.0)[:, 1:]
    losses = binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(1)
    has_any = values.any(1)
    return (losses * has_any).sum() / has_any.sum().clamp(min=1)
