"""Random alterations of histories that should not change what they mean."""

import torch
from torch import Tensor

from intently_training.retriever.model import Steps


def crop(steps: Steps) -> Steps:
    """Keep a run of a fifth of the steps."""
    position, start, size = _run(steps.real, (steps.real.sum(1, keepdim=True) // 5).clamp(min=1))
    moved = position + start + size - steps.real.shape[1]
    return steps.at(moved.clamp(min=0), moved >= start)


def blank(steps: Steps) -> Steps:
    """Hide which item was at seven tenths of the steps."""
    order = (_chance(steps.real) - 1.0 * steps.real).argsort(1).argsort(1)  # Real steps first.
    shown = order >= steps.real.sum(1, keepdim=True) * 7 // 10
    return steps._replace(items=steps.items * shown[..., None])


def reorder(steps: Steps) -> Steps:
    """Shuffle a run of a fifth of the steps."""
    position, start, size = _run(steps.real, steps.real.sum(1, keepdim=True) // 5)
    inside = (position >= start) & (position < start + size)
    places = torch.where(inside, start + _chance(steps.real) * (size - 1), position)
    return steps.at(places.argsort(1), steps.real)


def any_view(steps: Steps) -> Steps:
    """For each history, one of ICLRec's three alterations."""
    rows = torch.arange(len(steps.real), device=steps.real.device)
    choice = torch.randint_like(rows, 3)
    views = zip(crop(steps), blank(steps), reorder(steps), strict=True)
    return Steps(*(torch.stack(parts)[choice, rows] for parts in views))


def drop(steps: Steps, share: float) -> Steps:
    """Remove steps, always keeping one."""
    luck = _chance(steps.real) * steps.real
    kept = (luck >= share) | (luck == luck.amax(1, keepdim=True))
    order = kept.byte().argsort(dim=1, stable=True)
    return steps.at(order, kept.gather(1, order))


def _chance(like: Tensor) -> Tensor:
    return torch.rand(like.shape, device=like.device)


def _run(real: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Positions [L], and the start [B, 1] and `size` of a random run of real steps."""
    length, count = real.shape[1], real.sum(1, keepdim=True)
    start = length - count + (_chance(count) * (count - size + 1)).long()
    return torch.arange(length, device=real.device), start, size
