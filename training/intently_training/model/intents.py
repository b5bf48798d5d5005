"""The intent heads: from a history's hidden states to K vectors, one for each interest."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from intently.contract.config import ModelConfig

_FOCUS = 8.0
"""How strongly an intent pools the steps that resemble its anchor."""
_AGE_COST = 0.02
"""Of two equally novel steps, the newer becomes the anchor."""


class AnchoredIntents(nn.Module):
    """Each intent gathers the steps that resemble one anchor step, and anchors are far apart.

    Heads that are free to choose what each intent reads converge on K copies of one intent.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.count = config.intents
        self.age_bias = nn.Parameter(-torch.arange(config.window).log1p().repeat(self.count, 1))
        # From the pooled and the last state: a correction of D numbers, and a gate.
        self.from_pooled = nn.Linear(config.width, config.width + 1)
        self.from_last = nn.Linear(config.width, config.width + 1, bias=False)
        for layer in self.from_pooled, self.from_last:
            nn.init.normal_(layer.weight, std=0.02)
        nn.init.zeros_(self.from_pooled.bias)

    def forward(self, hidden: Tensor, items: Tensor, age: Tensor, mask: Tensor) -> Tensor:
        """Intents [B, Q, K, D], of length at most 1.

        `age` [Q, L] and `mask` [B, Q, L] are the rows of `ages` for the last Q steps.
        """
        asked = age.shape[0]
        likeness = self._to_anchors(normalize(items.detach(), dim=-1), age, mask)
        logits = _FOCUS * likeness + self.age_bias[:, age].transpose(0, 1) + mask[:, :, None]
        pooled = _pool(logits.softmax(-1), hidden)
        change = self.from_pooled(pooled) + self.from_last(hidden[:, -asked:])[:, :, None]
        correction, gate = change.split([hidden.shape[-1], 1], dim=-1)
        return normalize(pooled + correction, dim=-1) * torch.sigmoid(gate + 2)

    def _to_anchors(self, unit: Tensor, age: Tensor, mask: Tensor) -> Tensor:
        """[B, Q, K, L] Every step's likeness to each anchor: the newest step, then each time the
        one least like those chosen."""
        cost = _AGE_COST * age.float().log1p() - mask
        anchor = cost.argmin(-1, keepdim=True)
        likeness, covered = [], torch.full_like(cost, -1.0)
        for _ in range(self.count):
            likeness.append(
                unit.gather(1, anchor.expand(-1, -1, unit.shape[-1])) @ unit.transpose(1, 2)
            )
            covered = torch.maximum(covered, likeness[-1])
            anchor = (covered + cost).argmin(-1, keepdim=True)
        return torch.stack(likeness, dim=2)


class PrototypeIntents(nn.Module):
    """DSSRec's head: steps are shared out among K prototypes, and weighted by importance."""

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
        self, hidden: Tensor, items: Tensor, age: Tensor, mask: Tensor, future: bool = False
    ) -> Tensor:
        weights = self.weights(hidden, mask)
        pooled = _pool(weights, hidden)
        intents = self.norms[4](self.biases[int(future)] + pooled)
        return normalize(intents, dim=-1)

    def weights(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """p(k|i) p_i, as [B, Q, K, L]."""
        states, prototypes = self.norms[0](hidden), self.norms[1](self.prototypes)
        shares: Tensor = (prototypes @ states.transpose(1, 2) * self.scale).softmax(1)  # [B, K, L]
        placed = hidden + self.positions[-hidden.shape[1] :]
        keys = self.norms[2](placed)
        keys = keys + self.to_key(keys).relu()
        queries = self.norms[3](placed[:, -mask.shape[1] :] + self.query_bias)
        importance: Tensor = (queries @ keys.transpose(1, 2) * self.scale + mask).softmax(-1)
        return shares[:, None] * importance[:, :, None]


class LastState(nn.Module):
    """One intent, as in SASRec."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def forward(self, hidden: Tensor, items: Tensor, age: Tensor, mask: Tensor) -> Tensor:
        states = hidden[:, -age.shape[0] :, None]
        return normalize(states, dim=-1)


def _pool(weights: Tensor, hidden: Tensor) -> Tensor:
    """[B, Q, K, L], [B, L, D] -> [B, Q, K, D]"""
    return (weights.flatten(1, 2) @ hidden).reshape(*weights.shape[:3], -1)


HEADS = {"anchored": AnchoredIntents, "prototypes": PrototypeIntents, "last": LastState}
