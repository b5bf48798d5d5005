"""The Muon optimiser (Jordan et al., 2024), which steps equally far in a matrix's directions.

PyTorch's own works in bfloat16, which takes 140 ms a step on a CPU without it; this takes 4.
"""

from collections.abc import Sequence
from typing import Final

import torch
from torch import Tensor

_MOMENTUM: Final = 0.95
_QUINTIC: Final = (3.4445, -4.775, 2.0315)
"""The coefficients of the Newton-Schulz iteration. They and the momentum are Jordan et al.'s."""


class Muon:
    def __init__(self, matrices: Sequence[Tensor], weight_decay: float) -> None:
        self._momenta = {matrix: torch.zeros_like(matrix) for matrix in matrices}
        self._weight_decay = weight_decay

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Update each matrix. The factor 0.2 sqrt(size) scales a step to the size of AdamW's, so
        the two can share a learning rate."""
        for matrix, momentum in self._momenta.items():
            if matrix.grad is not None:
                momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
                update = orthogonal(matrix.grad.lerp(momentum, _MOMENTUM))
                matrix.mul_(1 - rate * self._weight_decay)
                matrix.sub_(update, alpha=0.2 * rate * max(matrix.shape) ** 0.5)


def orthogonal(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonal(matrix.T).T
    a, b, c = _QUINTIC
    x: Tensor = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
