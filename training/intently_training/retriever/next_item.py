"""Sampled softmax over the next item, at every step, with items scored as they are served."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from intently.config.training import LossConfig
from intently.domain.events import meaning
from intently_training.data.sequences import Batch, Sequences
from intently_training.data.splits import LOOKAHEAD_DECAY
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
        following = run.batch.targets
        known, rows = following >= 0, self._negatives(run.model)
        intents, targets = run.intents[known], following[known]  # [T, K, D], [T]
        later = _later(following)[known]
        wanted = torch.stack([targets, later.where(later >= 0, targets)], dim=1)  # [T, 2]
        embeddings = run.model.item_embeddings(torch.cat([wanted.flatten(), rows]))
        positives, negatives = embeddings.split([wanted.numel(), len(rows)])
        positive_logits = positives.unflatten(0, (-1, 2)) @ intents.mT - self._log_q[wanted, None]
        masked = targets[:, None] == rows
        if self._config.spare_seen:
            masked |= _seen(run.batch, rows)[known]
        offsets = torch.where(masked, MASKED, -self._log_q[rows])
        losses = softmax_losses(
            positive_logits,
            intents,
            negatives,
            offsets,
            self._config.over_intents,
            self._config.lookahead,
        )
        return losses @ self._weights[run.batch.target_kinds[known]] / max(len(targets), 1)

    def _negatives(self, model: Retriever) -> Tensor:
        """Sample the batch's negatives, as distinct item rows in rising order."""
        if self._is_full_softmax:
            return model.all_rows()
        drawn = np.searchsorted(self._cumulative, self._rng.random(self.draws))
        return torch.from_numpy(np.unique(drawn)).to(model.device)


def softmax_losses(
    positive_logits: Tensor,
    intents: Tensor,
    negatives: Tensor,
    offsets: Tensor,
    over: str,
    lookahead: float,
) -> Tensor:
    """[T] Cross-entropy against the embeddings `negatives` [N, D]. `positive_logits` [T, 2, K] are
    those of the next item, and of a later one, which has the share `lookahead` of the label.

    `offsets` [T, N] is added to the negatives' logits. If `over` is "max", an item's logit is its
    maximum over the K intents; otherwise every intent enters the denominator, as in DSSRec.
    """
    following, later = positive_logits.amax(-1).unbind(1)
    if over == "max":
        positive_mass = following
        negative_mass = _MaxLogSumExp.apply(intents, negatives, offsets)
    else:
        positive_mass = positive_logits[:, 0].logsumexp(1)
        negative_mass = (intents @ negatives.T).add_(offsets[:, None]).flatten(1).logsumexp(1)
    total = torch.logaddexp(positive_mass, negative_mass)
    # The later item may not be among the negatives, and must not gain without bound.
    return total - following.lerp(later.minimum(total), lookahead)


def _later(targets: Tensor) -> Tensor:
    """[B, L] For each target, one of those after it, the nearer the likelier. Negative if none."""
    jumps = torch.empty_like(targets).geometric_(1 - LOOKAHEAD_DECAY)
    position, length = torch.arange(targets.shape[1], device=targets.device), targets.shape[1]
    return targets.gather(1, (position + jumps).clamp(max=length - 1))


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
