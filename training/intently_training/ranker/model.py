"""The second stage: scores each candidate from how it relates to the history's newest steps."""

from collections.abc import Mapping
from typing import Final

import torch
from torch import Tensor, nn

from intently.bundle.steps import GAP_CLASSES, MOST_EVENT_TYPES
from intently.config.training import RankerConfig
from intently_training.papers.sesrec.interests import EncodedHistories, Interests
from intently_training.retriever.layers import Dropout, offsets

_POOLS: Final = 4
"""The number of learned weightings that pool pair features over the steps. Chosen by judgement."""
_LEAST_DEVIATION: Final = 0.3
"""A feature that hardly varies is not magnified beyond this. Chosen by judgement."""
_MATCH_WEIGHT: Final = 3.0
"""What matching the newest search adds to a logit, until a log with searches says otherwise. Chosen
by judgement."""


class Ranker(nn.Module):
    """A one-layer MLP whose output corrects the retriever's logit. Its initial weights and decays
    are round values chosen by judgement."""

    match_prior: Tensor
    ranges: Tensor
    """[4, F, 1] Each candidate feature's lowest value in training, highest, mean and deviation."""

    def __init__(self, config: RankerConfig, example: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.config = config
        # Each pool is a weighting of the steps. They start as the last, the one before, the
        # recent and all, and learn how much each type of event and each time gap should count.
        age = torch.arange(config.steps - 1, -1, -1.0)
        pools = [age == 0, age == 1, 0.4 * 0.7**age, torch.full_like(age, 0.1)]
        self.by_age = nn.Parameter(torch.stack(pools, dim=1))
        self.by_kind, self.by_gap = offsets(MOST_EVENT_TYPES, _POOLS), offsets(GAP_CLASSES, _POOLS)
        self.last_kind = offsets(MOST_EVENT_TYPES, config.width)
        self.from_candidate = nn.Linear(example["own"].shape[1], config.width)
        self.register_buffer("ranges", torch.ones(4, example["own"].shape[1], 1))
        self.match_by_gap = offsets(GAP_CLASSES, 1)
        self.match_by_age = nn.Parameter(torch.zeros(config.steps, 1))
        self.register_buffer("match_prior", _MATCH_WEIGHT * 0.7 ** age[:, None], persistent=False)
        self.from_pairs = nn.Linear(
            example["pairs"].shape[2] * (_POOLS + 1), config.width, bias=False
        )
        self.interests = Interests(config, example["items"].shape[-1]) if config.interests else None
        if self.interests:
            self.dropout = Dropout(0.5)
            self.from_interests = nn.Linear(self.interests.width, config.width)
            nn.init.zeros_(self.from_interests.weight)
        self.score = nn.Linear(config.width, 1, bias=False)
        self.retriever_weight = nn.Parameter(torch.tensor(0.7))
        """The learned weight of the retriever's logit in the ranker's."""

    def standardise(self, features: Tensor) -> None:
        """Scale the candidate features as suits these, [N, F]. Live counts can go where they never
        were in training, so each feature is also held to the range that it has here."""
        deviation = features.std(0).clamp(min=_LEAST_DEVIATION)
        self.ranges = torch.stack([*features.aminmax(dim=0), features.mean(0), deviation])[
            ..., None
        ]

    def forward(self, *inputs: Tensor) -> Tensor:
        """The served graph: logits [B, C]."""
        return self.logits(*inputs)[0]

    def logits(
        self,
        logits: Tensor,
        candidate_features: Tensor,
        pairs: Tensor,
        matches: Tensor,
        context: Tensor,
        mask: Tensor,
        *rest: Tensor,
    ) -> tuple[Tensor, EncodedHistories | None]:
        """Logits [B, C] for C candidates, and SESRec's encoding of the history if that is on.

        The inputs are the serving engine's features: the retriever's `logits` [B, C],
        `candidate_features` [B, F, C], step-candidate `pairs` [B, L, P, C], query `matches` [B, L,
        C], each step's event type and time gap in `context` [B, L, 2], and `mask` [B, L], False at
        padding. `rest` is SESRec's step vectors, query words and candidate vectors.
        """
        kinds, gaps, newest = context[..., 0], context[..., 1], slice(-context.shape[1], None)
        logits = self.retriever_weight * logits
        if self.config.searches:
            by_age = self.match_prior * (3 * self.match_by_age).exp()
            match_weights = by_age[newest] * self.match_by_gap(gaps).exp()
            logits = logits + (match_weights.transpose(1, 2) @ (matches * matches))[:, 0]
        # Candidates stay on the last axis, which spares the graph a copy of every feature.
        lowest, highest, mean, deviation = self.ranges.unbind()
        weight = self.from_candidate.weight / deviation.T
        bias = self.from_candidate.bias - (weight @ mean)[:, 0] + self.last_kind(kinds[:, -1])
        hidden = (
            weight @ candidate_features.clamp(lowest, highest) + bias[..., None]
        )  # [B, width, C]
        encoded = None
        if self.interests:
            items, words, candidates = rest
            encoded = self.interests.read(items, words, mask)
            interest_features = self.from_interests(
                self.dropout(self.interests(encoded, candidates))
            )
            hidden = hidden + interest_features.transpose(1, 2)
        if self.config.pairs:
            weights = self.by_age[newest] * (self.by_kind(kinds) + self.by_gap(gaps)).exp()
            flat = pairs.flatten(2)  # [B, L, P * C], zero at padding
            pooled = torch.cat([weights.transpose(1, 2) @ flat, flat.amax(1, True).relu()], dim=1)
            features = pooled.reshape(pooled.shape[0], self.from_pairs.in_features, -1)
            hidden = hidden + self.from_pairs.weight @ features
        return logits + (self.score.weight @ hidden.relu())[:, 0], encoded
