"""The intent heads: from a history's hidden states to K vectors, one for each interest."""

import torch
from torch import Tensor, nn

from intently.config.training import ModelConfig
from intently_training.papers.dssrec.head import PrototypeIntents
from intently_training.retriever.layers import pool, unit

_SHARPNESS = 8.0
"""The inverse temperature with which an intent pools the steps like its anchor. Chosen by
judgement."""
_AGE_COST = 0.02
"""A small penalty, so that of two equally novel steps the newer becomes the anchor. Chosen by
judgement."""


class AnchoredIntents(nn.Module):
    """The default multi-interest head: each intent attends to the steps that resemble one anchor
    step, and anchors are far apart.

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

    def forward(
        self, hidden: Tensor, items: Tensor, age: Tensor, attention_mask: Tensor, after: slice
    ) -> Tensor:
        """Intents [B, Q, K, D] of length at most 1, for the Q positions that `after` selects.

        `age` [Q, L] has those positions' distances to each step, and `attention_mask` [B, Q, L] is
        added to the logits.
        """
        directions = unit(items.detach())
        similarity = self._anchor_similarity(
            directions @ directions.transpose(1, 2), age, attention_mask, after
        )
        logits = (
            _SHARPNESS * similarity
            + self.age_bias.T[age].transpose(1, 2)
            + attention_mask[:, :, None]
        )
        pooled = pool(logits.softmax(-1), hidden)
        change = self.from_pooled(pooled) + self.from_last(hidden[:, after, None])
        correction, gate = change.split([self.from_last.in_features, 1], dim=-1)
        return unit(pooled + correction) * torch.sigmoid(gate + 2)

    def _anchor_similarity(
        self, cosines: Tensor, age: Tensor, attention_mask: Tensor, after: slice
    ) -> Tensor:
        """[B, L, L] -> [B, Q, K, L] Every step's cosine with each anchor. Anchors are chosen by
        farthest-point sampling, starting from the newest step."""
        cost = _AGE_COST * age.float().log1p() - attention_mask
        similarity = [covered := cosines[:, after]]
        for _ in range(1, self.count):
            anchor = (covered + cost).argmin(-1, keepdim=True)
            similarity.append(cosines.gather(1, anchor.expand_as(cost)))
            covered = torch.maximum(covered, similarity[-1])
        return torch.stack(similarity, dim=2)


class LastState(nn.Module):
    """SASRec's head: the only intent is the last hidden state."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def forward(
        self, hidden: Tensor, items: Tensor, age: Tensor, attention_mask: Tensor, after: slice
    ) -> Tensor:
        return unit(hidden[:, after, None])


HEADS = {"anchored": AnchoredIntents, "prototypes": PrototypeIntents, "last": LastState}
