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
from intently_training.retriever.objective import Objective, Pass


class NextItem(Objective):
    """A batch shares its negatives. Popular items are drawn more often, because they hold more of
    the softmax; each logit is lowered by its log-chance of being drawn, which undoes the bias."""

    def __init__(self, config: LossConfig, rng: np.random.Generator) -> None:
        super().__init__()
        self._config, self.draws, self._rng = config, config.negatives, rng

    def begin_epoch(self, model: Retriever, sequences: Sequences) -> None:
        weights = (sequences.counts(len(model.vocabulary.item_ids)) + 1.0) ** 0.75
        shares = weights / weights.sum()
        self._takes_all, self._ends = len(shares) <= self.draws, np.cumsum(shares)[:-1]
        chance = np.ones(len(shares)) if self._takes_all else 1 - (1 - shares) ** self.draws
        self._log_chance = torch.tensor(np.log(chance), dtype=torch.float32, device=model.device)
        by_kind = [meaning(name).weight for name in model.vocabulary.types]
        self._weights = torch.tensor(by_kind, dtype=torch.float32, device=model.device)

    def forward(self, run: Pass) -> Tensor:
        following = _sometimes_later(run.batch.targets, self._config.lookahead)
        known, rows = following >= 0, self._negatives(run.model)
        intents, targets = run.intents[known], following[known]  # [T, K, D], [T]
        own_keys, keys = run.model.keys(torch.cat([targets, rows])).split([len(targets), len(rows)])
        own = (intents * own_keys[:, None]).sum(-1) - self._log_chance[targets, None]
        spared = targets[:, None] == rows
        if self._config.spare_seen:
            spared |= _seen(run.batch, rows)[known]
        offsets = torch.where(spared, MASKED, -self._log_chance[rows])
        losses = softmax_losses(own, intents, keys, offsets, self._config.over_intents)
        return losses @ self._weights[run.batch.target_kinds[known]] / max(len(targets), 1)

    def _negatives(self, model: Retriever) -> Tensor:
        """Distinct rows, in order."""
        if self._takes_all:
            return model.all_rows()
        drawn = np.searchsorted(self._ends, self._rng.random(self.draws))
        return torch.from_numpy(np.unique(drawn)).to(model.device)


def softmax_losses(
    own: Tensor, intents: Tensor, keys: Tensor, offsets: Tensor, over: str
) -> Tensor:
    """[T] Each target's logits, `own` [T, K], against the negatives' `keys` [N, D]."""
    if over == "max":
        rivals = _Rivals.apply(intents, keys, offsets)  # type: ignore[no-untyped-call]
        return torch.logaddexp(own.amax(1), rivals) - own.amax(1)
    rivals = (intents @ keys.T).add_(offsets[:, None]).flatten(1).logsumexp(1)
    return torch.logaddexp(own.logsumexp(1), rivals) - own.amax(1)


def _sometimes_later(targets: Tensor, chance: float) -> Tensor:
    """Replace some of the targets [B, L] with one of the next four."""
    jumps = torch.randint_like(targets, 1, 5) * (
        torch.rand_like(targets, dtype=torch.float) < chance
    )
    position = torch.arange(targets.shape[1], device=targets.device) + jumps
    later = targets.gather(1, position.clamp(max=targets.shape[1] - 1))
    return torch.where((targets >= 0) & (later >= 0), later, targets)


def _seen(batch: Batch, rows: Tensor) -> Tensor:
    """[B, L, N] Whether each of the sorted `rows` has been a step of the history yet."""
    steps, length = batch.rows[..., 0].contiguous(), batch.real.shape[1]
    place = torch.searchsorted(rows, steps).clamp(max=len(rows) - 1)
    position = torch.arange(length, device=rows.device, dtype=torch.int16)
    is_step = (rows[place] == steps) & batch.real & (batch.shares[..., 0] == 1)
    first = position.new_full((len(steps), len(rows)), length)
    first.scatter_reduce_(1, place, torch.where(is_step, position, length), "amin")
    owners, earlier = batch.earlier
    place = torch.searchsorted(rows, earlier).clamp(max=len(rows) - 1)
    is_drawn = rows[place] == earlier
    first[owners[is_drawn], place[is_drawn]] = 0
    return first[:, None] <= position[:, None]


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
