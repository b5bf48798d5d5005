"""Small layers and tensor functions that several models share."""

from typing import Final

import torch
from torch import Tensor, nn

MASKED: Final = -1e4
"""Added to a logit to remove it from a softmax. A whole row of -inf would give NaN."""


class Dropout(nn.Module):
    """Dropout from one random byte an element.

    On a CPU, torch's own draws 64 bits an element on one thread, which was a third of an epoch.
    """

    def __init__(self, share: float) -> None:
        super().__init__()
        self.dropped_bytes = min(round(share * 256), 255)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.dropped_bytes:
            return x
        bits = x.new_empty(x.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        kept = bits.view(torch.uint8)[: x.numel()].view(x.shape) >= self.dropped_bytes
        return x * kept.to(x.dtype).mul_(256 / (256 - self.dropped_bytes))


def causal_layout(mask: Tensor) -> tuple[Tensor, Tensor]:
    """The distance from step i back to step j [L, L], and the additive causal mask [B, L, L].

    `mask` [B, L] is False at padding. Padding sees itself, so no row is wholly masked, which
    PyTorch and ONNX would treat differently.
    """
    position = torch.arange(mask.shape[1], device=mask.device)
    age = position[:, None] - position
    visible = ((age > 0) & mask[:, None, :]) | (age == 0)
    return age.clamp(min=0), torch.where(visible, 0.0, MASKED)


def by_head(x: Tensor, heads: int, parts: int) -> list[Tensor]:
    """Split projections by attention head: [B, L, parts * D] -> `parts` times [B, H, L, D / H]."""
    split = x.reshape(x.shape[0], x.shape[1], parts * heads, -1).transpose(1, 2)
    return list(split.split([heads] * parts, dim=1))


def unit(x: Tensor) -> Tensor:
    """L2-normalise the last axis. `normalize` exports as two more ONNX nodes, and each costs a
    single request 1 µs."""
    return torch.div(x, x.norm(dim=-1, keepdim=True).clamp(min=1e-12))


def offsets(count: int, width: int) -> nn.Embedding:
    """An embedding table that starts at zero, so id 0 and any id unseen in training add nothing."""
    table = nn.Embedding(count, width, padding_idx=0)
    nn.init.zeros_(table.weight)
    return table


def pool(weights: Tensor, hidden: Tensor) -> Tensor:
    """Weighted sums of hidden states: [B, Q, K, L], [B, L, D] -> [B, Q, K, D]."""
    return torch.einsum("bqkl,bld->bqkd", weights, hidden)


def masked_mean(states: Tensor, kept: Tensor) -> Tensor:
    """The mean [B, D] of `states` [B, L, D] where `kept` [B, L] is True; zero if none is."""
    return (states * kept[..., None]).sum(1) / kept.sum(1, keepdim=True).clamp(min=1)


def masked_softmax(logits: Tensor, kept: Tensor) -> Tensor:
    """A softmax over the last axis where `kept` is True; all zero if none is."""
    return torch.where(kept, logits, MASKED).softmax(-1) * kept
