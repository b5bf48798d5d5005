"""SESRec: browsing and searching are encoded apart, and each is split into what resembles the
other and what does not. A candidate then attends to every part."""

from typing import Final, NamedTuple

import torch
from torch import Tensor, nn

from intently.config.training import ModelConfig, RankerConfig
from intently.engine.features import WORD_CLASSES
from intently_training.retriever.backbone import Block
from intently_training.retriever.layers import MASKED, masked_softmax, offsets

WIDTH: Final = 32


class Side(NamedTuple):
    """Browsing or searching. Both lie on the one axis of steps, each masked where the other is."""

    states: Tensor
    """[B, L, D]"""
    real: Tensor
    likeness: Tensor
    """[B, L] Co-attention: how much each step resembles the other side. It sums to 1."""

    def split(self) -> tuple[Tensor, Tensor]:
        """The similar steps and the dissimilar. An empty part becomes the whole."""
        above = self.likeness * self.real.sum(1, keepdim=True) >= 1 - 1e-4
        similar, other = self.real & above, self.real & ~above
        return self._or_all(similar), self._or_all(other)

    def _or_all(self, part: Tensor) -> Tensor:
        return part | (self.real & (part.sum(1, keepdim=True) == 0))


class Reading(NamedTuple):
    browsing: Side
    searching: Side
    queries: Tensor
    """[B, L, D]"""
    clicks: Tensor
    """[B, L, D] The item that came straight after each query."""
    clicked: Tensor
    """[B, L] Where there is such a pair."""


class Interests(nn.Module):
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

    def read(self, items: Tensor, words: Tensor, real: Tensor) -> Reading:
        """`items` [B, L, D] has, at a query, the blend of its matches; `words` is 0 elsewhere."""
        has_word = words > 0
        is_query = has_word.sum(-1) > 0
        browsed = real & ~is_query
        searched = real & is_query if self.config.searches else torch.zeros_like(real)
        vectors = self.item(items)
        wording = self.words(words).sum(-2) / has_word.sum(-1, keepdim=True).clamp(min=1)
        queries = self.query(torch.cat([vectors, wording], dim=-1))
        clicked = searched & torch.cat([browsed[:, 1:], torch.zeros_like(real[:, :1])], dim=1)
        clicks = vectors.roll(-1, dims=1) * clicked[..., None]
        browsing = self._encode(0, vectors, browsed)
        searching = self._encode(1, queries + clicks, searched)
        likeness = self.co_attention(browsing, browsed, searching, searched)
        sides = Side(browsing, browsed, likeness[0]), Side(searching, searched, likeness[1])
        return Reading(*sides, queries, clicks, clicked)

    def forward(self, reading: Reading, candidates: Tensor) -> Tensor:
        """[B, C, D] -> [B, C, self.width]: what each candidate finds in each part, and itself."""
        vectors = self.item(candidates)
        found = [vectors]
        for attend, side in zip(self.attend, reading[:2], strict=True):
            logits = vectors @ attend(side.states).transpose(1, 2) / WIDTH**0.5  # [B, C, L]
            for part in (side.real, *side.split())[: self.parts]:
                # Times the candidate, as an MLP learns inner products slowly from few cases.
                found += [(masked_softmax(logits, part[:, None]) @ side.states) * vectors]
        return torch.cat(found, dim=-1)

    def _encode(self, side: int, x: Tensor, real: Tensor) -> Tensor:
        position = torch.arange(x.shape[1], device=x.device)
        distance, mask = (position[:, None] - position).abs(), torch.where(real, 0.0, MASKED)
        placed = x + self.positions[side, -x.shape[1] :]
        states: Tensor = self.encoders[side](placed, distance, mask[:, None])
        return states * real[..., None]


class CoAttention(nn.Module):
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
