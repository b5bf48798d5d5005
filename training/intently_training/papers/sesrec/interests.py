"""SESRec: browsing and searching are encoded apart, and each is split into what resembles the
other and what does not. A candidate then attends to every part."""

from typing import Final, NamedTuple

import torch
from torch import Tensor, nn

from intently.config.training import ModelConfig, RankerConfig
from intently.engine.features.inputs import WORD_CLASSES
from intently_training.retriever.backbone import Block
from intently_training.retriever.layers import MASKED, masked_softmax, offsets

WIDTH: Final = 32
"""The hidden width, as in the authors' code for Kindle."""


class EncodedHistory(NamedTuple):
    """The encoded browsing or search history. Both share one axis of steps, and each is masked at
    the other's."""

    states: Tensor
    """[B, L, D] Hidden states, zero where the mask is False."""
    mask: Tensor
    weights: Tensor
    """[B, L] Co-attention weights: how much each step resembles the other history. They sum to
    1."""

    def split(self) -> tuple[Tensor, Tensor]:
        """Masks of the similar steps, whose weight is at least the mean, and of the dissimilar. An
        empty part becomes the whole."""
        above = self.weights * self.mask.sum(1, keepdim=True) >= 1 - 1e-4
        similar, other = self.mask & above, self.mask & ~above
        return self._or_all(similar), self._or_all(other)

    def _or_all(self, part: Tensor) -> Tensor:
        return part | (self.mask & (part.sum(1, keepdim=True) == 0))


class EncodedHistories(NamedTuple):
    """Both encoded histories, and the query-click pairs that the alignment loss needs."""

    browsing: EncodedHistory
    searching: EncodedHistory
    queries: Tensor
    """[B, L, D] The query embedding at each search step."""
    clicks: Tensor
    """[B, L, D] The item that came straight after each query."""
    clicked: Tensor
    """[B, L] True at the queries that an item followed."""


class Interests(nn.Module):
    """SESRec's two encoders, co-attention and multi-interest extraction."""

    def __init__(self, config: RankerConfig, item_width: int) -> None:
        super().__init__()
        self.config = config
        self.item = nn.Sequential(nn.Linear(item_width, WIDTH), nn.LayerNorm(WIDTH))
        self.words, self.query = offsets(WORD_CLASSES, WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.positions = nn.Parameter(0.02 * torch.randn(2, config.steps, WIDTH))
        block = ModelConfig(width=WIDTH, window=config.steps, dropout=0.1)
        self.encoders = nn.ModuleList(Block(block) for _ in range(2))
        self.co_attention = CoAttention(WIDTH)
        self.attend = nn.ModuleList(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(2))
        self.parts = 3 if config.split else 1
        self.width = (2 * self.parts + 1) * WIDTH

    def read(self, items: Tensor, words: Tensor, mask: Tensor) -> EncodedHistories:
        """Encode both histories. At a search, `items` [B, L, D] has the weighted sum of its matches
        and `words` its hashed words; `words` is 0 at other steps."""
        has_word = words > 0
        is_query = has_word.sum(-1) > 0
        browsed = mask & ~is_query
        searched = mask & is_query if self.config.searches else torch.zeros_like(mask)
        vectors = self.item(items)
        wording = self.words(words).sum(-2) / has_word.sum(-1, keepdim=True).clamp(min=1)
        queries = self.query(torch.cat([vectors, wording], dim=-1))
        clicked = searched & torch.cat([browsed[:, 1:], torch.zeros_like(mask[:, :1])], dim=1)
        clicks = vectors.roll(-1, dims=1) * clicked[..., None]
        browsing = self._encode(0, vectors, browsed)
        searching = self._encode(1, queries + clicks, searched)
        weights = self.co_attention(browsing, browsed, searching, searched)
        sides = (
            EncodedHistory(browsing, browsed, weights[0]),
            EncodedHistory(searching, searched, weights[1]),
        )
        return EncodedHistories(*sides, queries, clicks, clicked)

    def forward(self, encoded: EncodedHistories, candidates: Tensor) -> Tensor:
        """Target attention of candidates [B, C, D] over each part -> features [B, C,
        self.width]."""
        vectors = self.item(candidates)
        features = [vectors]
        for attend, side in zip(self.attend, encoded[:2], strict=True):
            logits = vectors @ attend(side.states).transpose(1, 2) / WIDTH**0.5  # [B, C, L]
            for part in (side.mask, *side.split())[: self.parts]:
                # Times the candidate, as an MLP learns inner products slowly from few cases.
                features += [(masked_softmax(logits, part[:, None]) @ side.states) * vectors]
        return torch.cat(features, dim=-1)

    def _encode(self, side: int, x: Tensor, mask: Tensor) -> Tensor:
        position = torch.arange(x.shape[1], device=x.device)
        distance, attention_mask = (
            (position[:, None] - position).abs(),
            torch.where(mask, 0.0, MASKED),
        )
        placed = x + self.positions[side, -x.shape[1] :]
        states: Tensor = self.encoders[side](placed, distance, attention_mask[:, None])
        return states * mask[..., None]


class CoAttention(nn.Module):
    """Weights each history's steps by their affinity with the other history."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.link = nn.Parameter(torch.eye(width) / width)
        self.rate = nn.Parameter(torch.randn(2, width, 1) / width)

    def forward(
        self, browsing: Tensor, browsed: Tensor, searching: Tensor, searched: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The states are zero at padding, and so are their rows and columns of the affinity."""
        affinity = (searching @ self.link @ browsing.transpose(1, 2)).tanh()  # [B, Ls, Lr]
        of_browsing = (affinity.transpose(1, 2) @ (searching @ self.rate[1]))[..., 0]
        of_searching = (affinity @ (browsing @ self.rate[0]))[..., 0]
        return masked_softmax(of_browsing, browsed), masked_softmax(of_searching, searched)
