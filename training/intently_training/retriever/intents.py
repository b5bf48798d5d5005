"""The intent heads: from a history's hidden states to K vectors, one for each interest."""

import torch
from torch import Tensor, nn

from intently.config.training import ModelConfig
from intently_training.papers.dssrec.head import PrototypeIntents
from intently_training.retriever.layers import pool, unit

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

    def forward(
        self, hidden: Tensor, items: Tensor, age: Tensor, mask: Tensor, after: slice
    ) -> Tensor:
        """Intents [B, Q, K, D] of length at most 1, `after` each of the last Q steps.

        `age` [Q, L] and `mask` [B, Q, L] are those steps' rows of `ages`.
        """
        directions = unit(items.detach())
        likeness = self._to_anchors(directions @ directions.transpose(1, 2), age, mask, after)
        logits = _FOCUS * likeness + self.age_bias.T[age].transpose(1, 2) + mask[:, :, None]
        pooled = pool(logits.softmax(-1), hidden)
        change = self.from_pooled(pooled) + self.from_last(hidden[:, after, None])
        correction, gate = change.split([self.from_last.in_features, 1], dim=-1)
        return unit(pooled + correction) * torch.sigmoid(gate + 2)

    def _to_anchors(self, cosines: Tensor, age: Tensor, mask: Tensor, after: slice) -> Tensor:
        """[B, L, L] -> [B, Q, K, L] Every step's likeness to each anchor: the newest step, then
        each time the one least like those chosen."""
        cost = _AGE_COST * age.float().log1p() - mask
        likeness = [covered := cosines[:, after]]
        for _ in range(1, self.count):
            anchor = (covered + cost).argmin(-1, keepdim=True)
            likeness.append(cosines.gather(1, anchor.expand_as(cost)))
            covered = torch.maximum(covered, likeness[-1])
        return torch.stack(likeness, dim=2)


class LastState(nn.Module):
    """One intent, as in SASRec."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def forward(
        self, hidden: Tensor, items: Tensor, age: Tensor, mask: Tensor, after: slice
    ) -> Tensor:
        return unit(hidden[:, after, None])


HEADS = {"anchored": AnchoredIntents, "prototypes": PrototypeIntents, "last": LastState}
