"""UniSRec's text adaptor."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from intently_training.retriever.layers import Dropout


class WhiteningExperts(nn.Module):
    """Parametric whitening as a mixture of experts: each expert shifts and projects the text
    embedding, and a noisy gate mixes them. The gate's noise is as in the authors' code."""

    def __init__(self, text_width: int, width: int, experts: int) -> None:
        super().__init__()
        self.shifts = nn.Parameter(torch.zeros(experts, 1, text_width))
        self.projections = nn.Parameter(0.02 * torch.randn(experts, text_width, width))
        self.gate = nn.Parameter(torch.zeros(text_width, experts))
        self.noise = nn.Parameter(torch.zeros(text_width, experts))
        self.dropout = Dropout(0.1)

    def forward(self, text: Tensor) -> Tensor:
        logits = text @ self.gate  # [N, G]
        if self.training:
            logits = logits + torch.randn_like(logits) * (softplus(text @ self.noise) + 0.01)
        projected = torch.einsum("nt,gtd->ngd", self.dropout(text), self.projections)
        whitened = projected - (self.shifts @ self.projections)[:, 0]
        return (logits.softmax(-1)[..., None] * whitened).sum(1)
