"""DSSRec's intent head."""

import torch
from torch import Tensor, nn

from intently.config.training import ModelConfig
from intently_training.retriever.layers import pool, unit


class PrototypeIntents(nn.Module):
    """Steps are softly assigned to K prototypes, weighted by importance, and pooled into
    intents."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, self.scale = config.width, config.width**-0.5
        self.prototypes = nn.Parameter(torch.randn(config.intents, width))
        self.positions = nn.Parameter(0.02 * torch.randn(config.window, width))
        self.to_key = nn.Linear(width, width)
        self.query_bias = nn.Parameter(torch.zeros(width))
        self.biases = nn.Parameter(self.scale * torch.randn(2, config.intents, width))
        """One set for histories and one for futures."""
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(5))

    def forward(
        self,
        hidden: Tensor,
        items: Tensor,
        age: Tensor,
        attention_mask: Tensor,
        after: slice,
        future: bool = False,
    ) -> Tensor:
        weights = self.weights(hidden, attention_mask)
        pooled = pool(weights, hidden)
        intents = self.norms[4](self.biases[int(future)] + pooled)
        return unit(intents)

    def weights(self, hidden: Tensor, attention_mask: Tensor) -> Tensor:
        """[B, Q, K, L] The paper's p(k|i) p_i: step i's share in intent k, times its importance."""
        states, prototypes = self.norms[0](hidden), self.norms[1](self.prototypes)
        shares: Tensor = (prototypes @ states.transpose(1, 2) * self.scale).softmax(1)  # [B, K, L]
        placed = hidden + self.positions[-hidden.shape[1] :]
        keys = self.norms[2](placed)
        keys = keys + self.to_key(keys).relu()
        queries = self.norms[3](placed[:, -attention_mask.shape[1] :] + self.query_bias)
        logits = queries @ keys.transpose(1, 2) * self.scale + attention_mask
        importance: Tensor = logits.softmax(-1)
        return shares[:, None] * importance[:, :, None]
