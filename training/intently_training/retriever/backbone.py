"""A causal transformer over item vectors (SASRec), with a learned bias for each step's age."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, silu

from intently.bundle.steps import GAP_CLASSES, MOST_EVENT_TYPES
from intently.config.training import ModelConfig
from intently_training.papers.difsr.attention import SideScores
from intently_training.retriever.layers import Dropout, by_head, offsets


class Backbone(nn.Module):
    """Adds event type and time-gap embeddings to the item vectors, and runs the blocks."""

    def __init__(self, config: ModelConfig, attributes: int) -> None:
        """With `attributes` fields, attention is DIF-SR's: they and positions score separately."""
        super().__init__()
        self.widths = [config.width, *[config.attribute_width] * attributes]
        if attributes:
            self.positions = nn.Parameter(0.3 * torch.randn(config.window, config.attribute_width))
        self.kinds, self.gaps = (
            offsets(MOST_EVENT_TYPES, config.width),
            offsets(GAP_CLASSES, config.width),
        )
        self.entry = nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(Block(config, attributes) for _ in range(config.blocks))
        self.exit = nn.LayerNorm(config.width)

    def forward(
        self, items: Tensor, context: Tensor, age: Tensor, attention_mask: Tensor
    ) -> Tensor:
        """Item vectors [B, L, W] -> hidden states [B, L, D]; W is D plus any attribute embeddings.

        `context` [B, L, 2] has event type ids and time-gap buckets, `age` [L, L] the distances
        between steps, and `attention_mask` [B, L, L] is added to the attention logits.
        """
        side_inputs = []
        if len(self.widths) > 1:
            items, *side_inputs = items.split(self.widths, dim=-1)
            side_inputs.append(self.positions[-items.shape[1] :].expand_as(side_inputs[0]))
        x = self.entry(items) + self.kinds(context[..., 0]) + self.gaps(context[..., 1])
        x = self.dropout(x)
        for block in self.blocks:
            x = block(x, age, attention_mask, side_inputs)
        hidden: Tensor = self.exit(x)
        return hidden


class Block(nn.Module):
    """A pre-norm transformer block with a relative position bias. With `config.gated`, the
    attention output is gated and the feed-forward layer is SwiGLU."""

    def __init__(self, config: ModelConfig, attributes: int = 0) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.scale = (width / config.heads) ** -0.5
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.side_scores = SideScores(config, attributes) if attributes else None
        self.age_bias = nn.Parameter(torch.zeros(config.heads, config.window))
        self.join = nn.Linear(width, width)
        self.gate = nn.Linear(width, width) if config.gated else None
        self.widen = nn.Linear(width, (4 if config.gated else 2) * width)
        self.narrow = nn.Linear(2 * width, width)
        self.dropout = Dropout(config.dropout)

    def forward(
        self, x: Tensor, age: Tensor, attention_mask: Tensor, side_inputs: Sequence[Tensor] = ()
    ) -> Tensor:
        normed = self.attention_norm(x)
        query, key, value = by_head(self.project(normed), self.heads, parts=3)
        scores = query @ key.transpose(2, 3)  # [B, H, L, L]
        if self.side_scores:
            scores = self.side_scores(scores, side_inputs, attention_mask)
        weights = (scores * self.scale + self.age_bias[:, age] + attention_mask[:, None]).softmax(
            -1
        )
        attended = (weights @ value).transpose(1, 2).reshape_as(x)
        if self.gate:
            attended = attended * silu(self.gate(normed)) * 2
        x = torch.add(x, self.dropout(self.join(attended)))
        wide = self.widen(self.feed_norm(x))
        if self.gate:
            gate, linear = wide.split(self.narrow.in_features, dim=-1)
            inner = silu(gate) * linear
        else:
            inner = gelu(wide)
        return torch.add(x, self.dropout(self.narrow(inner)))


def block_matrices(model: nn.Module) -> list[Tensor]:
    """The weights of the linear layers in all of a model's transformer blocks."""
    blocks = (module for module in model.modules() if isinstance(module, Block))
    layers = (layer for block in blocks for layer in block.children())
    return [layer.weight for layer in layers if isinstance(layer, nn.Linear)]
