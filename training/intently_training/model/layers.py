"""Small parts that several layers use."""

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


def ages(real: Tensor) -> tuple[Tensor, Tensor]:
    """How many steps before step i step j lies [L, L], and MASKED where i cannot see j [B, L, L].

    Padding sees itself, so no row is wholly masked, which PyTorch and ONNX would treat differently.
    """
    position = torch.arange(real.shape[1], device=real.device)
    age = position[:, None] - position
    visible = ((age > 0) & real[:, None, :]) | (age == 0)
    return age.clamp(min=0), torch.where(visible, 0.0, MASKED)
