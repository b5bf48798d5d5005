"""A causal transformer over item vectors (SASRec), with a learned bias for each step's age."""

import torch
from torch import Tensor, nn

from intently.contract.history import GAP_CLASSES
from intently_training.config import ModelConfig
from intently_training.model.layers import Dropout


class Backbone(nn.Module):
    def __init__(self, config: ModelConfig, kinds: int) -> None:
        super().__init__()
        self.kinds, self.gaps = _offsets(kinds, config.width), _offsets(GAP_CLASSES, config.width)
        self.entry = nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))
        self.exit = nn.LayerNorm(config.width)

    def forward(self, items: Tensor, context: Tensor, age: Tensor, mask: Tensor) -> Tensor:
        """[B, L, D] -> [B, L, D]; `age` and `mask` come from `ages`."""
        x = self.entry(items) + self.kinds(context[..., 0]) + self.gaps(context[..., 1])
        x = self.dropout(x)
        for block in self.blocks:
            x = block(x, age, mask)
        hidden: Tensor = self.exit(x)
        return hidden


class Block(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.age_bias = nn.Parameter(torch.zeros(config.heads, config.window))
        self.join = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.dropout = Dropout(config.dropout)
        # A block starts by changing nothing. From random weights, a second block drowned the item
        # in noise, and an ids-only model spent most of its epochs learning popularity alone.
        for parameter in *self.join.parameters(), *self.feed[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor, age: Tensor, mask: Tensor) -> Tensor:
        projected = self.project(self.attention_norm(x)).unflatten(-1, (3 * self.heads, -1))
        query, key, value = projected.transpose(1, 2).chunk(3, dim=1)  # [B, H, L, D / H] each
        scores = (
            query @ key.transpose(2, 3) * query.shape[-1] ** -0.5
            + self.age_bias[:, age]
            + mask[:, None]
        )
        attended = (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)
        x = torch.add(x, self.dropout(self.join(attended)))
        return torch.add(x, self.dropout(self.feed(self.feed_norm(x))))


def _offsets(count: int, width: int) -> nn.Embedding:
    """Class 0, and any class that training never meets, adds nothing."""
    table = nn.Embedding(count, width, padding_idx=0)
    nn.init.zeros_(table.weight)
    return table
