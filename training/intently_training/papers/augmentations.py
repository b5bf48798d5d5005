"""Sequence augmentations for contrastive learning. Crop, mask and reorder have the rates of
ICLRec's code, and item drop is UniSRec's."""

import torch
from torch import Tensor

from intently_training.retriever.model import Steps


def crop(steps: Steps) -> Steps:
    """Keep a run of a fifth of the steps."""
    position, start, size = _random_run(
        steps.mask, (steps.mask.sum(1, keepdim=True) // 5).clamp(min=1)
    )
    moved = position + start + size - steps.mask.shape[1]
    return steps.at(moved.clamp(min=0), moved >= start)


def blank(steps: Steps) -> Steps:
    """ICLRec's mask: zero the item vectors of seven tenths of the steps."""
    order = (_uniform(steps.mask) - 1.0 * steps.mask).argsort(1).argsort(1)  # Padding last.
    shown = order >= steps.mask.sum(1, keepdim=True) * 7 // 10
    return steps._replace(items=steps.items * shown[..., None])


def reorder(steps: Steps) -> Steps:
    """Shuffle a run of a fifth of the steps."""
    position, start, size = _random_run(steps.mask, steps.mask.sum(1, keepdim=True) // 5)
    inside = (position >= start) & (position < start + size)
    places = torch.where(inside, start + _uniform(steps.mask) * (size - 1), position)
    return steps.at(places.argsort(1), steps.mask)


def any_view(steps: Steps) -> Steps:
    """Apply crop, mask or reorder to each history, chosen at random."""
    rows = torch.arange(len(steps.mask), device=steps.mask.device)
    choice = torch.randint_like(rows, 3)
    views = zip(crop(steps), blank(steps), reorder(steps), strict=True)
    return Steps(*(torch.stack(parts)[choice, rows] for parts in views))


def drop(steps: Steps, share: float) -> Steps:
    """Remove each step with probability `share`, always keeping one."""
    draws = _uniform(steps.mask) * steps.mask
    kept = (draws >= share) | (draws == draws.amax(1, keepdim=True))
    order = kept.byte().argsort(dim=1, stable=True)
    return steps.at(order, kept.gather(1, order))


def _uniform(like: Tensor) -> Tensor:
    return torch.rand(like.shape, device=like.device)


def _random_run(mask: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Positions [L], and the start [B, 1] and `size` of a random run of unpadded steps."""
    length, count = mask.shape[1], mask.sum(1, keepdim=True)
    start = length - count + (_uniform(count) * (count - size + 1)).long()
    return torch.arange(length, device=mask.device), start, size
