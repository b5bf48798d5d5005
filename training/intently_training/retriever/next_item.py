"""Sampled softmax over the next item, at every step, with items scored as they are served."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from intently.config.training import LossConfig
from intently.domain.events import meaning
from intently_training.data.sequences import Batch, Sequences
from intently_training.retriever.layers import MASKED
from intently_training.retriever.model import Retriever
from intently_training.retriever.objective import ForwardPass, Objective


class NextItem(Objective):
    """Sampled softmax with logQ correction, over negatives that the whole batch shares.

    Negatives are drawn by popularity to the power 0.75, as in word2vec, because popular items hold
    more of the softmax. Accidental hits are masked, and optionally so are items that the user has
    seen.
    """

    def __init__(self, config: LossConfig, rng: np.random.Generator) -> None:
        super().__init__()
        self._config, self.draws, self._rng = config, config.negatives, rng

    def begin_epoch(self, model: Retriever, sequences: Sequences) -> None:
        weights = (sequences.counts(len(model.vocabulary.item_ids)) + 1.0) ** 0.75
        shares = weights / weights.sum()
        self._is_full_softmax, self._cumulative = len(shares) <= self.draws, np.cumsum(shares)[:-1]
        q = np.ones(len(shares)) if self._is_full_softmax else 1 - (1 - shares) ** self.draws
        self._log_q = torch.tensor(np.log(q), dtype=torch.float32, device=model.device)
        by_kind = [meaning(name).weight for name in model.vocabulary.types]
        self._weights = torch.tensor(by_kind, dtype=torch.float32, device=model.device)

    def forward(self, run: ForwardPass) -> Tensor:
        following = _sometimes_later(run.batch.targets, self._config.lookahead)
        known, rows = following >= 0, self._negatives(run.model)
        intents, targets = run.intents[known], following[known]  # [T, K, D], [T]
        embeddings = run.model.item_embeddings(torch.cat([targets, rows]))
        positives, negatives = embeddings.split([len(targets), len(rows)])
        positive_logits = (intents * positives[:, None]).sum(-1) - self._log_q[targets, None]
        masked = targets[:, None] == rows
        if self._config.spare_seen:
            masked |= _seen(run.batch, rows)[known]
        offsets = torch.where(masked, MASKED, -self._log_q[rows])
        losses = softmax_losses(
            positive_logits, intents, negatives, offsets, self._config.over_intents
        )
        return losses @ self._weights[run.batch.target_kinds[known]] / max(len(targets), 1)

    def _negatives(self, model: Retriever) -> Tensor:
        """Sample the batch's negatives, as distinct item rows in rising order."""
        if self._is_full_softmax:
            return model.all_rows()
        drawn = np.searchsorted(self._cumulative, self._rng.random(self.draws))
        return torch.from_numpy(np.unique(drawn)).to(model.device)


def softmax_losses(
    positive_logits: Tensor, intents: Tensor, negatives: Tensor, offsets: Tensor, over: str
) -> Tensor:
    """[T] Cross-entropy of `positive_logits` [T, K] against the embeddings `negatives` [N, D].

    `offsets` [T, N] is added to the negatives' logits. If `over` is "max", an item's logit is its
    maximum over the K intents; otherwise every intent enters the denominator, as in DSSRec.
    """
    if over == "max":
        negative_mass = _MaxLogSumExp.apply(intents, negatives, offsets)  # type: ignore[no-untyped-call]
        return torch.logaddexp(positive_logits.amax(1), negative_mass) - positive_logits.amax(1)
    negative_mass = (intents @ negatives.T).add_(offsets[:, None]).flatten(1).logsumexp(1)
    return torch.logaddexp(positive_logits.logsumexp(1), negative_mass) - positive_logits.amax(1)


def _sometimes_later(targets: Tensor, chance: float) -> Tensor:
    """With probability `chance`, replace each target [B, L] with one of the next four."""
    jumps = torch.randint_like(targets, 1, 5) * (
        torch.rand_like(targets, dtype=torch.float) < chance
    )
    position = torch.arange(targets.shape[1], device=targets.device) + jumps
    later = targets.gather(1, position.clamp(max=targets.shape[1] - 1))
    return torch.where((targets >= 0) & (later >= 0), later, targets)


def _seen(batch: Batch, rows: Tensor) -> Tensor:
    """[B, L, N] Whether the user has had each of the sorted item `rows` by each position."""
    steps, length = batch.rows[..., 0].contiguous(), batch.mask.shape[1]
    place = torch.searchsorted(rows, steps).clamp(max=len(rows) - 1)
    position = torch.arange(length, device=rows.device, dtype=torch.int16)
    is_step = (rows[place] == steps) & batch.mask & (batch.shares[..., 0] == 1)
    first = position.new_full((len(steps), len(rows)), length)
    first.scatter_reduce_(1, place, torch.where(is_step, position, length), "amin")
    batch_rows, earlier = batch.earlier
    place = torch.searchsorted(rows, earlier).clamp(max=len(rows) - 1)
    is_drawn = rows[place] == earlier
    first[batch_rows[is_drawn], place[is_drawn]] = 0
    return first[:, None] <= position[:, None]


class _MaxLogSumExp(torch.autograd.Function):
    """logsumexp of (maximum over intents + offset): [T, K, D], [N, D], [T, N] -> [T].

    Written out because autograd's version makes several more passes over the [T, K, N] logits,
    which are most of an epoch.
    """

    @staticmethod
    def forward(ctx: Any, intents: Tensor, negatives: Tensor, offsets: Tensor) -> Tensor:
        logits = intents @ negatives.T
        best = logits.amax(1, keepdim=True)
        wins = torch.eq(logits, best, out=logits)
        best += offsets[:, None]
        top = best.amax(-1, keepdim=True)
        odds = best.sub_(top).exp_()
        total = odds.sum(-1, keepdim=True)
        # Intents that share an anchor can tie exactly; they then share the item's gradient.
        shares = wins.mul_(odds.div_(wins.sum(1, keepdim=True)))
        ctx.save_for_backward(intents, negatives, shares, total)
        return (top + total.log()).flatten()

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, Tensor, None]:
        intents, negatives, shares, total = ctx.saved_tensors
        scale = grad_outputs[0][:, None, None] / total
        to_negatives = (intents * scale).flatten(0, 1).T @ shares.flatten(0, 1)
        return shares @ negatives * scale, to_negatives.T, None
