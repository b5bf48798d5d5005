"""DIF-SR's decoupled attention: positions and each attribute score the history by themselves."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from intently.config.training import ModelConfig
from intently_training.retriever.layers import by_head


class SideScores(nn.Module):
    """Attention logits from side information, fused with the items' logits."""

    def __init__(self, config: ModelConfig, attributes: int) -> None:
        super().__init__()
        self.heads = config.heads
        width = config.attribute_width
        self.projections = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(1 + attributes))
        self.fuse = Fusion(config.fusion, 2 + attributes, config.window)

    def forward(
        self, item_scores: Tensor, side_inputs: Sequence[Tensor], attention_mask: Tensor
    ) -> Tensor:
        """Fuse `item_scores` [B, H, L, L] with the scores of each side input [B, L, d]."""
        scores = [item_scores]
        for project, side_input in zip(self.projections, side_inputs, strict=True):
            query, key = by_head(project(side_input), self.heads, parts=2)
            scores.append(query @ key.transpose(2, 3))
        # Gate and concat read whole rows, so later steps must be blanked first, or they would leak.
        fused: Tensor = self.fuse(
            torch.stack(scores, dim=-2) * (attention_mask == 0)[:, None, :, None]
        )
        return fused


class Fusion(nn.Module):
    """Fuses S sources of attention logits by sum, concat or gate: [..., S, L] -> [..., L]. A
    history shorter than the window uses the last L weights."""

    def __init__(self, kind: str, sources: int, window: int) -> None:
        super().__init__()
        self.kind = kind
        if kind == "concat":  # Starts as the sum.
            self.mix = nn.Parameter(torch.eye(window)[:, None].repeat(1, sources, 1))
        if kind == "gate":
            self.hidden, self.rate = nn.Linear(window, window), nn.Linear(window, 1, bias=False)

    def forward(self, scores: Tensor) -> Tensor:
        length = scores.shape[-1]
        if self.kind == "concat":
            return linear(scores.flatten(-2), self.mix[-length:, :, -length:].flatten(1))
        if self.kind == "gate":
            hidden = linear(scores, self.hidden.weight[:, -length:], self.hidden.bias).relu()
            scores = scores * self.rate(hidden).softmax(-2)
        return scores.sum(-2)
