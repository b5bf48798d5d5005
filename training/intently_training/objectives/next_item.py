"""Sampled softmax over the next item, at every step, with items scored as they are served."""

from typing import Any

import torch
from torch import Tensor

from intently_training.data.negatives import Negatives
from intently_training.data.sequences import Batch
from intently_training.model.layers import MASKED
from intently_training.model.retriever import Retriever


def next_item_loss(model: Retriever, batch: Batch, negatives: Negatives) -> Tensor:
    known = batch.targets >= 0
    intents = model.encoder.at_every_step(*model.inputs(batch))[known]  # [T, K, D]
    targets, (rows, log_chance) = batch.targets[known], negatives
    target_keys, keys = model.keys(torch.cat([targets, rows])).split([len(targets), len(rows)])
    positive = (intents * target_keys[:, None]).sum(-1).amax(-1) - log_chance[targets]
    offsets = torch.where(targets[:, None] == rows, MASKED, -log_chance[rows])
    rivals = _Rivals.apply(intents, keys, offsets)  # type: ignore[no-untyped-call]
    losses: Tensor = torch.logaddexp(positive, rivals) - positive
    return losses.sum() / max(len(targets), 1)


class _Rivals(torch.autograd.Function):
    """logsumexp of (maximum over intents + offset): [T, K, D], [N, D], [T, N] -> [T].

    Written out because autograd's version makes several more passes over the [T, K, N] logits,
    which are most of an epoch.
    """

    @staticmethod
    def forward(ctx: Any, intents: Tensor, keys: Tensor, offsets: Tensor) -> Tensor:
        logits = intents @ keys.T
        best = logits.amax(1, keepdim=True)
        wins = torch.eq(logits, best, out=logits)
        best += offsets[:, None]
        top = best.amax(-1, keepdim=True)
        odds = best.sub_(top).exp_()
        total = odds.sum(-1, keepdim=True)
        # Intents that share an anchor can tie exactly; they then share the item's gradient.
        shares = wins.mul_(odds.div_(wins.sum(1, keepdim=True)))
        ctx.save_for_backward(intents, keys, shares, total)
        return (top + total.log()).flatten()

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, Tensor, None]:
        intents, keys, shares, total = ctx.saved_tensors
        scale = grad_outputs[0][:, None, None] / total
        to_keys = (intents * scale).flatten(0, 1).T @ shares.flatten(0, 1)
        return shares @ keys * scale, to_keys.T, None
